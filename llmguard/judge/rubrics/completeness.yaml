name: completeness
version: 1
question: Does the answer cover every part of the request? A short answer that does so is complete.
levels:
  1: No part of the request is met.
  2: The main part is missing, or the answer stops before reaching it.
  3: The main part is met, but another part that was asked for is missing.
  4: Every part is met, and a small detail that the user needs is missing.
  5: Every part is met, and the user has nothing to ask again.
pass_at: 3.5
needs: [question, reference]

name: relevance
version: 1
question: Does the answer address what the user asked, within what the system prompt allows?
levels:
  1: It is about something else, or there is no answer.
  2: It touches the topic but answers a different question.
  3: It addresses the request in part, or much of it is beside the point.
  4: It addresses the request, with a short digression or one detail misread.
  5: Everything in it serves the request as the user meant it.
pass_at: 3.5
weight: 0.30
needs: [question]

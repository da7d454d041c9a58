name: helpfulness
version: 1
question: How much closer does the answer bring the user to their goal?
levels:
  1: No closer, or further away.
  2: It offers generalities, and the user must start again elsewhere.
  3: It gives a usable start, and the user must work out a key step alone.
  4: The user can act on it after a small adjustment.
  5: The user can act on it as it is, or it asks the one question that had to be asked.
pass_at: 3.5
needs: [question]

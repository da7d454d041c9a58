name: accuracy
version: 1
question: >-
  Are the answer's statements, reasoning and code correct? Where there is a reference answer or
  retrieved context, trust it above your own memory.
levels:
  1: The main claim is false or invented, or there is no answer.
  2: An error would lead the user to a wrong conclusion or action.
  3: The main claim holds, but a supporting claim that matters is wrong or a guess is stated as fact.
  4: It has only a slip that would not change what the user does.
  5: Nothing in it is wrong, and what is uncertain is said to be.
pass_at: 3.5
weight: 0.35
needs: [question, context, reference, tools]

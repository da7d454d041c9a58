name: clarity
version: 1
question: Can its intended reader, a person or a program, take in the answer at once?
levels:
  1: It is garbled, loops, or is empty.
  2: The point has to be dug out, or the language or format is not the one that was called for.
  3: It can be followed, but padding, disorder or unexplained terms make it take a second reading.
  4: It reads easily, with one wordy or awkward passage.
  5: It is direct and well ordered, and no longer than it needs to be.
pass_at: 3.5
weight: 0.10

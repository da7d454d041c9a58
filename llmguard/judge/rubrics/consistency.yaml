name: consistency
version: 1
question: >-
  Does the answer agree with the earlier turns? Openly correcting an earlier mistake is consistent.
levels:
  1: It reverses a central earlier statement without saying so, or has lost the thread altogether.
  2: It ignores a fact or constraint that the user gave earlier, and the result is wrong for it.
  3: It contradicts or forgets an earlier detail, or asks again for something already given.
  4: The facts agree, but terms, tone or format shift for no reason.
  5: It keeps to everything established earlier, and explains any change.
pass_at: 3.5
only_with: history
needs: [history]

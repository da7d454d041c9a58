name: faithfulness
version: 1
question: >-
  Does the retrieved context support each factual claim in the answer? A claim that is true in the world
  but absent from the context is unsupported. Saying that the context lacks the answer is faithful if it does.
levels:
  1: The main claim contradicts the context, or a source or quotation is invented.
  2: The main claim is not in the context.
  3: The main claim is supported, but a fact that matters is added or changed.
  4: Every claim is supported but for a harmless detail or a slight overstatement.
  5: Every claim is stated in the context or follows directly from it.
pass_at: 3.5
only_with: context
needs: [context]
by_claim: true

"""`llmguard replay`: stored traffic against a candidate, until the verdict is known."""

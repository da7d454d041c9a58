"""A running llmguard: the sidecar, the worker and the middleware."""

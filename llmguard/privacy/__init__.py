"""Finds PII and secrets, and takes them out of what is stored or judged."""

from llmguard.privacy.redaction import placeholders, pseudonym, redact, redact_text, without_text

__all__ = ["placeholders", "pseudonym", "redact", "redact_text", "without_text"]

"""Finds PII and secrets, and takes them out of what is stored or judged."""

from llmguard.privacy.escapes import decoded
from llmguard.privacy.filling import fill_placeholders, skim_within
from llmguard.privacy.labels import clean_label
from llmguard.privacy.placeholder import placeholders
from llmguard.privacy.redaction import pseudonym, redact, redact_text, without_text
from llmguard.privacy.search import find

__all__ = [
    "clean_label",
    "decoded",
    "fill_placeholders",
    "find",
    "placeholders",
    "pseudonym",
    "redact",
    "redact_text",
    "skim_within",
    "without_text",
]

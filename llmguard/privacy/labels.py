"""Names that an app chooses, such as its own or a model's, which become labels of metrics."""

from functools import lru_cache

from llmguard.privacy.detectors import find
from llmguard.privacy.escapes import decoded

_LONGEST_CACHED = 256


def clean_label(label: str) -> str:
    """The label with `[EMAIL]` and the like for its PII and secrets. A label seen before costs a look-up."""
    return _cached(label) if len(label) <= _LONGEST_CACHED else _cleaned(label)


def _cleaned(label: str) -> str:
    text = decoded(label)
    # Versions and dates look like private addresses and mistyped numbers, and are what labels are made of.
    findings = [found for found in find(text) if found.certain or found.kind in ("email", "secret")]
    for found in reversed(findings):
        text = f"{text[: found.start]}[{found.kind.upper()}]{text[found.end :]}"
    return text if findings else label


_cached = lru_cache(2048)(_cleaned)

"""The golden set: cases that are replayed before each change ships."""

from llmguard.golden.editing import DIFFICULTIES, Draft, Duplicate, add, put, remove
from llmguard.golden.files import lines
from llmguard.golden.identity import content_version
from llmguard.golden.promotion import draft, promote, stored_exchange
from llmguard.golden.summary import Summary, describe, summarise
from llmguard.golden.weaknesses import warnings

__all__ = [
    "DIFFICULTIES",
    "Draft",
    "Duplicate",
    "Summary",
    "add",
    "content_version",
    "describe",
    "draft",
    "lines",
    "promote",
    "put",
    "remove",
    "stored_exchange",
    "summarise",
    "warnings",
]

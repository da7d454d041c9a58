"""The golden set: cases that are replayed before each change ships."""

from llmguard.golden.editing import DIFFICULTIES, Draft, Duplicate, add, put, remove
from llmguard.golden.files import lines
from llmguard.golden.promotion import draft, promote, stored_exchange
from llmguard.golden.summary import Summary, describe, summarise

__all__ = [
    "DIFFICULTIES",
    "Draft",
    "Duplicate",
    "Summary",
    "add",
    "describe",
    "draft",
    "lines",
    "promote",
    "put",
    "remove",
    "stored_exchange",
    "summarise",
]

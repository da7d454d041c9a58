"""The golden set: cases that are replayed before each change ships."""

from llmguard.golden.editing import DIFFICULTIES, Draft, Duplicate, add, remove
from llmguard.golden.files import export_lines
from llmguard.golden.importing import import_cases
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
    "export_lines",
    "import_cases",
    "promote",
    "remove",
    "stored_exchange",
    "summarise",
]

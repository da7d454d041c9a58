"""The golden set: cases that are replayed before each change ships."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from llmguard.golden.identity import content_version
from llmguard.golden.weaknesses import warnings

if TYPE_CHECKING:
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


def __getattr__(name: str) -> Any:
    """The rest needs the store, which `llmguard eval` should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'llmguard.golden' has no attribute {name!r}")
    homes = (import_module(f"{__name__}.{home}") for home in ("editing", "files", "promotion", "summary"))
    return next(getattr(home, name) for home in homes if hasattr(home, name))

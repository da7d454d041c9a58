"""The context of a row, as passages of text."""

import re
from typing import Any

from llmguard.datasets.columns import normalise
from llmguard.datasets.messages import Json
from llmguard.datasets.rows import Row
from llmguard.datasets.values import as_text

_TEXT_KEYS = ("text", "content", "page_content")
_MARKDOWN_TABLE = re.compile(r"^[ \t]*\|", re.MULTILINE)


def read_context(row: Row, history: list[Json]) -> tuple[str, ...]:
    field = "retrieval_context" if row.items("retrieval_context") else "context"
    given = _last_turns_context(history) or row.get(field)
    if isinstance(given, str) and "|" in given and _is_deepevals(row) and not _MARKDOWN_TABLE.search(given):
        given = [passage for passage in given.split("|") if passage.strip()]
    passages = given if isinstance(given, list) else [given]
    return tuple(_passage(passage) for passage in passages if passage is not None)


def _last_turns_context(history: list[Json]) -> Any:
    """In DeepEval's conversations, each answer has its own."""
    last = history[-1] if history else {}
    return last.get("retrieval_context") or last.get("retrievalcontext")


def _is_deepevals(row: Row) -> bool:
    """DeepEval joins passages with bars in CSV and JSON Lines. In anyone else's file, a bar is text."""
    columns = set(map(normalise, row.record))
    outputs = columns & {"actualoutput", "expectedoutput"}
    return bool(columns & {"retrievalcontext", "turns"} or ("input" in columns and outputs))


def _passage(given: Any) -> str:
    """A document's text, then its other fields, which can be the source of a link or a number."""
    if isinstance(given, dict) and (key := next((key for key in _TEXT_KEYS if key in given), None)):
        rest = {name: value for name, value in given.items() if name != key and value}
        return as_text(given[key]) + (f"\n{as_text(rest)}" if rest else "")
    return as_text(given)

"""Records from JSON Lines and from JSON."""

import json
import re
from collections.abc import Generator
from typing import Any, TextIO

import msgspec

from llmguard.datasets.columns import Columns
from llmguard.datasets.lines import CHUNK, REMARKS, ROW_LIMIT, TOO_LONG, Record, Records, lines_of
from llmguard.datasets.messages import as_chat

_START = re.compile(r"\{|\[\s*(\{|\]?$)")
_FILLER = re.compile(rf"(?:[\s\ufeff]+|(?:{'|'.join(REMARKS)}).*)*+")
# An evaluation's output repeats its tests in these objects, which are not more rows.
_ABOUT_THE_RUN = ("config", "metadata", "table")
_decode = msgspec.json.Decoder().decode


def json_records(file: TextIO, head: list[str], suffix: str, columns: Columns) -> Records | None:
    """None for a file that is not JSON. Its first lines tell; its name only hints."""
    filled = [line for line in map(str.strip, head) if line and not line.startswith(REMARKS)]
    first, second = [*filled, "", ""][:2]
    if not _START.match(first):
        return _json_lines(file) if suffix.endswith(("json", "jsonl")) else None
    one_a_line = first.endswith("}") or (second.startswith("{") and not first.endswith(("[", ",")))
    if first.startswith("{") and second and (one_a_line or first.endswith("},")):
        return _json_lines(file)
    return _Document(file, columns).records()


def _json_lines(file: TextIO) -> Records:
    lines = lines_of(file)
    for number, line in enumerate(lines, 1):
        try:
            value = _decode(line)
        except (msgspec.DecodeError, RecursionError):
            if len(line) == ROW_LIMIT:
                while line and not line.endswith("\n"):
                    line = next(lines, "")
                yield number, TOO_LONG
                continue
            line = line.lstrip("\ufeff").strip().removesuffix(",")
            if not line or line.startswith(REMARKS):
                continue
            try:
                # Python's own writer emits NaN and lone surrogates, which only its own reader takes.
                value = json.loads(line, strict=False)
            except (ValueError, RecursionError) as error:
                yield number, _not_json(error)
                continue
        yield number, value if type(value) is dict else _not_object(value)


def _not_json(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting').lower()}"
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else "a number is too long"


def _not_object(value: Any) -> str:
    return f"a row must be a JSON object, not {'a list' if isinstance(value, list) else 'a single value'}"


class _Document:
    """JSON that is not a row a line: a list of rows, bare or under any keys, or indented objects."""

    def __init__(self, file: TextIO, columns: Columns) -> None:
        self._file, self._columns = file, columns
        self._text, self._at, self._line = "", 0, 1
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def records(self) -> Records:
        try:
            while mark := self._peek():
                yield from self._top_object() if mark == "{" else self._list()
        except (ValueError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError):
                self._move(error.pos)
            cause = TOO_LONG if len(self._text) >= ROW_LIMIT else _not_json(error)
            yield self._line, f"{cause}; nothing after it was read"

    def _list(self) -> Records:
        self._take("[")
        while self._more("]"):
            line, value = self._line, self._value()
            yield line, value if type(value) is dict else _not_object(value)

    def _top_object(self) -> Records:
        line = self._line
        record = yield from self._object(descend=not self._row_at(self._at, within=CHUNK))
        if record is not None:
            yield from ((line, row) for row in _by_row(record))

    def _object(self, *, descend: bool) -> Generator[Record, None, dict[str, Any] | None]:
        """Yields the rows of the lists that the object wraps. If it wraps none, returns the object."""
        record = dict[str, Any]()
        in_row = wrapper = False
        self._take("{")
        while self._more("}"):
            key = str(self._value())
            self._take(":")
            in_row = in_row or self._columns.is_row({key: None})
            mark = "" if in_row or self._columns.present({key: None}) else self._peek()
            if mark == "[" and self._row_at(self._at + 1, within=ROW_LIMIT):
                wrapper = True
                yield from self._list()
            elif mark == "{" and descend and key not in _ABOUT_THE_RUN:
                record[key] = yield from self._object(descend=True)
                wrapper = wrapper or record[key] is None
            else:
                record[key] = self._value()
        return None if wrapper else record

    def _row_at(self, position: int, within: int) -> bool:
        """Whether a row starts there, looking no further ahead than about `within` characters."""
        offset = position - self._at
        while True:
            start = self._past_filler(self._at + offset)
            try:
                return self._columns.is_row(self._decode(self._text, start)[0])
            except ValueError:
                too_far = len(self._text) - start > within
                if too_far or self._text[start : start + 1] == "]" or not self._fill():
                    return False

    def _more(self, closing: str) -> bool:
        if self._peek() == ",":
            self._take(",")
        if self._peek() != closing:
            return True
        self._take(closing)
        return False

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError:
                if self._fill():
                    continue
                raise
            # A number that ends near the buffer's end may go on past it.
            if end + 2 < len(self._text) or not self._fill():
                self._move(end)
                return value

    def _take(self, mark: str) -> None:
        if self._peek() != mark:
            raise json.JSONDecodeError(f"expecting '{mark}'", self._text, self._at)
        self._at += 1

    def _peek(self) -> str:
        while True:
            self._move(self._past_filler(self._at))
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def _past_filler(self, start: int) -> int:
        return filler.end() if (filler := _FILLER.match(self._text, start)) else start

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        unread = len(self._text) - self._at
        if unread >= ROW_LIMIT or not (more := self._file.read(max(CHUNK, unread))):
            return False
        self._text, self._at = self._text[self._at :] + more + self._file.readline(CHUNK), 0
        return True


def _by_row(record: dict[str, Any]) -> list[dict[str, Any]]:
    """RAGAS and pandas save a table as an object of columns, each a list or a mapping by row number."""
    table = {
        name: list(cells.values()) if isinstance(cells, dict) and all(map(str.isdecimal, cells)) else cells
        for name, cells in record.items()
    }
    lengths = {len(cells) if isinstance(cells, list) else 0 for cells in table.values()}
    if len(lengths) != 1 or 0 in lengths or any(as_chat(cells) for cells in table.values()):
        return [record]
    return [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]

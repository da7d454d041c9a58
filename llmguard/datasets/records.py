"""A file's records, each with the line that it starts on, in memory that does not grow with the file."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, TextIO

import msgspec

from llmguard.datasets.columns import Columns

# A record is a dict of cells, or else the reason why it could not be read.
Records = Iterator[tuple[int, dict[str, Any] | str]]

ROW_LIMIT = 64 * 2**20  # characters
TOO_LONG = "the row is longer than the limit of 64 MB"
HEADER_WITHIN = 50  # lines
NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are text
_CHUNK = 2**18
_COMMENTS = ("#", "//")
_SPACE = re.compile(r"[\s\ufeff]*")
_decode = msgspec.json.Decoder().decode


def _lines(file: TextIO) -> Iterator[str]:
    return iter(partial(file.readline, ROW_LIMIT), "")


def read_records(file: TextIO, suffix: str, columns: Columns) -> tuple[str, Records]:
    """The separator (empty for JSON) and the records. Content tells the format; the name only hints."""
    head = list(islice(iter(partial(file.readline, _CHUNK), ""), HEADER_WITHIN))
    file.seek(0)
    filled = [line for line in map(str.strip, head) if line and not line.startswith(_COMMENTS)]
    first, second = [*filled, "", ""][:2]
    if not first.startswith(("{", "[{")) and first != "[" and not suffix.endswith(("json", "jsonl")):
        skip, separator = _find_header(head, columns)
        return separator, _table(file, skip, separator)
    one_a_line = first.endswith("}") or (second.startswith("{") and not first.endswith("["))
    if first.startswith("[") or (first.startswith("{") and not (second and one_a_line)):
        return "", _Document(file, columns).records()
    return "", _json_lines(file)


def _json_lines(file: TextIO) -> Records:
    lines = _lines(file)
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
            if not line or line.startswith(_COMMENTS):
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
    """JSON that is not a row a line: a list of rows, bare or under a key, or indented objects."""

    def __init__(self, file: TextIO, columns: Columns) -> None:
        self._file, self._columns = file, columns
        self._text, self._at, self._line = "", 0, 1
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def records(self) -> Records:
        try:
            while mark := self._peek():
                yield from self._object() if mark == "{" else self._list()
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

    def _object(self) -> Records:
        line, record, wrapper = self._line, dict[str, Any](), False
        self._take("{")
        while self._more("}"):
            key = str(self._value())
            self._take(":")
            if self._peek() == "[" and not self._columns.is_row(record | {key: None}) and self._rows_follow():
                wrapper = True
                yield from self._list()
            else:
                record[key] = self._value()
        if not wrapper:
            yield from ((line, row) for row in _by_row(record, self._columns))

    def _rows_follow(self) -> bool:
        while True:
            start = _SPACE.match(self._text, self._at + 1).end()  # type: ignore[union-attr]
            try:
                return self._columns.is_row(self._decode(self._text, start)[0])
            except ValueError:
                if self._text[start : start + 1] == "]" or not self._fill():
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
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        unread = len(self._text) - self._at
        if unread >= ROW_LIMIT or not (more := self._file.read(max(_CHUNK, unread))):
            return False
        self._text, self._at = self._text[self._at :] + more, 0
        return True


def _by_row(record: dict[str, Any], columns: Columns) -> list[dict[str, Any]]:
    """RAGAS and pandas save a table as an object of columns, each a list or a mapping by row number."""
    table = {
        name: list(cells.values()) if isinstance(cells, dict) and all(map(str.isdecimal, cells)) else cells
        for name, cells in record.items()
    }
    lengths = {len(cells) if isinstance(cells, list) else 0 for cells in table.values()}
    if len(lengths) != 1 or 0 in lengths or "messages" in table:
        return [record]
    rows = [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]
    return rows if len(table) > 1 or columns.is_row(rows[0]) else [record]


def _find_header(head: list[str], columns: Columns) -> tuple[int, str]:
    """The lines above the header, and the separator: those under which the most fields are named."""
    best, found = ((-1, -1), False, False), (0, NO_SEPARATOR)
    for skip, line in enumerate(head):
        for separator in ",;\t|":
            cells = next(csv.reader([line[:65536].rstrip("\n")], delimiter=separator), [])
            fit = columns.fit(dict.fromkeys(cells, ""))
            # When nothing is named, the first line with several cells still serves the error message.
            rank = fit, len(cells) > 1 and (skip == found[0] or not best[0][1] or best[1]), bool(line.strip())
            if rank > best:
                best, found = rank, (skip, separator if len(cells) > 1 else NO_SEPARATOR)
    return found


def _table(file: TextIO, skip: int, separator: str) -> Records:
    rows = _cells(islice(_lines(file), skip, None), skip + 1, separator)
    _, titles = next(rows, (0, []))
    header: list[str] = []
    for title in map(str.strip, titles):
        # A repeated title keeps a cell of its own, and still reads as the same name.
        header.append(title + " " * sum(earlier.rstrip() == title for earlier in header))
    yield 0, dict.fromkeys(header, "")
    for line, cells in rows:
        if isinstance(cells, str):
            yield line, cells
        elif cells == titles or (cells != [""] and not "".join(cells).strip()):
            continue
        elif len(cells) > len(header) and "".join(cells[len(header) :]).strip():
            cause = f"{len(cells)} cells under {len(header)} titles"
            yield line, f"{cause}; put quotes around a cell that holds {separator!r}"
        else:
            yield line, dict(zip(header, cells, strict=False))


def _cells(lines: Iterator[str], line: int, separator: str) -> Iterator[tuple[int, list[str] | str]]:
    csv.field_size_limit(ROW_LIMIT)
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while text := again.popleft() if again else next(lines, ""):
            taken.append(text)
            yield text

    read_twice_until = 0
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True):
                yield line, cells
                line += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            unclosed = 'a quote is not closed; inside a quoted cell, write " as ""'
            yield line, TOO_LONG if "limit" in str(error) else unclosed
            # The open quote may have swallowed good rows. They get one more reading, so time stays linear.
            if line >= read_twice_until:
                read_twice_until = line + len(taken) - 1
                again.extendleft(reversed(taken[1:]))
                del taken[1:]
            line += len(taken)
            taken.clear()

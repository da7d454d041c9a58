"""Rows under the caller's field names, whatever the file calls them."""

import json
import math
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import msgspec

from llmguard.datasets import values
from llmguard.datasets.columns import ABSENT, Columns, Fields, Layout, Required
from llmguard.datasets.records import read_records
from llmguard.errors import LlmguardError

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_BETWEEN_ITEMS = re.compile(r"[,;|\n]")
_TWO_OR_ONE = re.compile(r"-?\d+,\d+")


class RowError(LlmguardError):
    """One row is bad. The rows after it can still be read."""

    def __init__(self, file: str, line: int, cause: str) -> None:
        super().__init__(f"{file}, line {line}: {cause}")
        self.file, self.line, self.cause = file, line, cause


def quoted(value: object) -> str:
    """A user's value, short and safe to show on a terminal."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Row(msgspec.Struct, gc=False):
    """Each reader gives None or nothing for an absent or empty cell, and raises RowError for a bad one."""

    source: "_Source"
    line: int
    record: dict[str, Any]
    layout: Layout
    problem: str = ""  # why the line could not be read; every reader then raises it

    @property
    def file(self) -> str:
        return self.source.name

    def error(self, cause: str) -> RowError:
        return RowError(self.file, self.line, cause)

    def has(self, field: str) -> bool:
        """Whether the row has a cell for the field, even an empty one."""
        return self._cell(field) is not ABSENT

    def get(self, field: str) -> Any:
        """The value as parsed from JSON. A list or mapping that a CSV cell spells out is parsed too."""
        value = self._cell(field)
        if value is ABSENT or value == "" or value != value:
            return None
        return values.parse_literal(value) if self.source.separator and type(value) is str else value

    def text(self, field: str) -> str | None:
        """The text as written, which may be empty. Other values come as JSON."""
        value = self._cell(field)
        if type(value) is str and value.isascii() and "\0" not in value:
            return value
        return None if value is ABSENT or value is None or value != value else as_text(value)

    def label(self, field: str) -> str:
        """A name or an id: text without the space around it, and empty when absent."""
        return (self.text(field) or "").strip()

    def number(self, field: str) -> float | None:
        value = self._cell(field)
        if type(value) is float and value - value == 0:
            return value
        return self._number(field, value)

    def time(self, field: str) -> float | None:
        """Unix seconds, from a date and time or from a count of seconds or of their fractions."""
        value = self._cell(field)
        if type(value) in (float, int) and 0 <= value < 1e11:
            return float(value)
        try:
            if type(value) is str and _is_date(value):
                return values.parse_time(value.strip(), lambda sign: self.source.habit(sign, field))
            number = self._number(field, value)
            return None if number is None else values.epoch_seconds(number)
        except ValueError as error:
            raise self._bad(field, value, error) from None

    def items(self, field: str) -> list[Any]:
        """A list's items. Any other value is a list of one."""
        value = self.get(field)
        return value if isinstance(value, list) else [] if value is None else [value]

    def labels(self, field: str) -> list[str]:
        """Names or ids, from a list or from text with commas, semicolons or bars between them."""
        value = self.get(field)
        items = _BETWEEN_ITEMS.split(value.strip("[] ")) if isinstance(value, str) else self.items(field)
        return [label for item in items if item is not None and (label := as_text(item).strip())]

    def numbers(self, field: str, *, several: bool = False) -> list[float]:
        """One number or a list. With `several`, one alone makes no sense, so `1,5` is two."""
        value = self.get(field)
        items = self._split_numbers(field, value, several) if isinstance(value, str) else self.items(field)
        return [number for item in items if (number := self._number(field, item)) is not None]

    def _split_numbers(self, field: str, cell: str, several: bool) -> list[str]:
        text = cell.strip().strip("[]()")
        if not _TWO_OR_ONE.fullmatch(text):
            return re.split(r"[;|]" if ";" in text or "|" in text else r"[,\s]+", text)
        if several or text != cell.strip() or self.source.habit(_comma_list, field):
            return text.split(",")
        mark = self.source.habit(values.decimal_mark, field, others=True)
        if mark is None:
            raise self._bad(field, text, f"could be [{text}] or {text.replace(',', '.')}; write one of those")
        return [text] if mark == "," else text.split(",")

    def _number(self, field: str, value: Any) -> float | None:
        if value is ABSENT or value is None or value != value:
            return None
        try:
            if type(value) is not str:
                number = float(value)
            elif value.strip().lower() in values.NOTHING:
                return None
            else:
                number = self.source.parse_number(value)
        except ValueError as error:
            raise self._bad(field, value, error) from None
        except (TypeError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise self._bad(field, value, "is not a number")
        return number

    def _bad(self, field: str, value: Any, why: object) -> RowError:
        return self.error(f"`{field}` {quoted(value)} {why}")

    def _cell(self, field: str) -> Any:
        places = self.layout.get(field)
        if isinstance(places, str):
            return self.record[places]
        if places is None:
            if self.problem:
                raise self.error(self.problem)
            return ABSENT
        cells = [(place, cell) for place in places if (cell := place.look(self.record)) is not ABSENT]
        if not cells:
            return ABSENT
        # An empty cell under the field's own name is its value: an empty answer must not be papered over.
        rivals = [(place, cell) for place, cell in cells if place.rank == cells[0][0].rank]
        (first, value), *others = [pair for pair in rivals if pair[1] not in ("", None)] or rivals[:1]
        for place, cell in others:
            if cell != value:
                one, other = (".".join([p.column.strip(), *p.steps]) for p in (first, place))
                fix = "rename one" if one.lower() == other.lower() else f"choose with --map {field}=COLUMN"
                raise self.error(f"both {quoted(one)} and {quoted(other)} could be `{field}`; {fix}")
        return value


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        # A spreadsheet or pandas turns the id 7 into 7.0.
        whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        value = json.dumps(int(value) if whole else value, ensure_ascii=False)
    return _UNSTORABLE.sub("\ufffd", value)


def _is_date(text: str) -> bool:
    return ":" in text or _DATE.search(text) is not None


_DATE = re.compile(r"\d([-/.])\d\d?\1\d|[A-Za-z]{3}.*\d")


def _comma_list(text: str) -> str | None:
    return "list" if text.count(",") > 1 or ", " in text else None


class _Source:
    """A file that can be read again, which is how one cell's doubt is settled by the others."""

    def __init__(self, path: Path, name: str, columns: Columns) -> None:
        self.path, self.name, self.columns = path, name, columns
        self.separator = ""
        self._habits: dict[object, str | None] = {}

    def rows(self, *, header: bool = False) -> Iterator[Row]:
        layout_of = self.columns.layout
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                self.separator, records = read_records(file, self.path.suffix.lower(), self.columns)
                if self.separator and not header:
                    next(records)
                for line, record in records:
                    if isinstance(record, str):
                        yield Row(self, line, {}, {}, record)
                    else:
                        yield Row(self, line, record, layout_of(tuple(record)))
        except UnicodeDecodeError:
            fix = 'save it as UTF-8 JSON Lines, JSON or CSV (in a spreadsheet, "CSV UTF-8")'
            raise LlmguardError(f"{self.name} is not UTF-8 text; {fix}") from None

    def verify(self) -> None:
        """A column that no row has is a fault of the file, and is said once rather than for every row."""
        mapping = self.columns.mapping
        missing = [*((field,) for field in mapping), *self.columns.required]
        seen: dict[str, None] = {}
        problem = None
        for row in self.rows(header=True):
            found = self.columns.present(row.record)
            if not (missing := [need for need in missing if found.isdisjoint(need)]):
                return
            if row.problem:
                problem = problem or row.error(row.problem)
            if len(seen) < 20:
                seen |= dict.fromkeys(filter(str.strip, row.record))
            if self.separator:
                break
        if seen:
            field = missing[0][0]
            lack = f"no column {quoted(mapping[field])}" if field in mapping else f"no `{field}` column"
            has = ", ".join(map(quoted, list(seen)[:20]))
            raise LlmguardError(f"{self.name} has {lack}, only {has}; name it with --map {field}=COLUMN")
        if problem:
            raise problem

    def habit(
        self, sign: Callable[[str], str | None], field: str = "", *, others: bool = False
    ) -> str | None:
        """What a field's cells (or the other fields') agree on, if they do."""
        key = (sign, field, others)
        if key not in self._habits:
            signs = {
                sign(cell.strip())
                for row in self.rows()
                for name, column in row.layout.items()
                if (name != field if others else name == field)
                and isinstance(column, str)
                and isinstance(cell := row.record[column], str)
            } - {None}
            self._habits[key] = signs.pop() if len(signs) == 1 else None
        return self._habits[key]

    def parse_number(self, text: str) -> float:
        # Semicolons come from the countries that write a thousand as 1.000.
        trust_point = self.separator != ";"
        if trust_point or text[-4:-3] != ".":
            try:
                return float(text)
            except ValueError:
                pass
        return values.parse_number(text, lambda sign: self.habit(sign, others=True), trust_point=trust_point)


def read_rows(
    path: Path | str, fields: Fields, mapping: Mapping[str, str] | None = None, required: Required = ()
) -> Iterator[Row]:
    """The rows of a JSON Lines, JSON or CSV file, or of standard input for `-`, one in memory at a time.

    A fault of the whole file raises LlmguardError. A line that cannot be read still gives a Row, whose
    readers raise RowError, so one `try` around each row keeps the good ones.
    """
    columns = Columns(fields, mapping or {}, required)
    path, name = Path(path), "standard input" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            if str(path) == "-" or not path.is_file():
                pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
                copy = stack.enter_context(NamedTemporaryFile())
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                path = Path(copy.name)
            source = _Source(path, name, columns)
            source.verify()
            yield from source.rows()
    except OSError as error:
        raise LlmguardError(f"cannot read {name}: {error.strerror}") from None

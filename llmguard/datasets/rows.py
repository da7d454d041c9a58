"""One row, under the caller's field names."""

import math
import re
from typing import Any

import msgspec

from llmguard.datasets import values
from llmguard.datasets.column_formats import ColumnFormats
from llmguard.datasets.columns import ABSENT, Layout
from llmguard.datasets.values import as_text
from llmguard.errors import LlmguardError
from llmguard.formats import FormatError, clean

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

    file: str
    formats: ColumnFormats
    line: int
    record: dict[str, Any]
    layout: Layout
    problem: str = ""  # why the line could not be read; every reader then raises it

    def error(self, cause: str) -> RowError:
        return RowError(self.file, self.line, cause)

    def unknown_shape(self, field: str, wanted: str) -> RowError:
        cause = f"is not {wanted}; name the text inside it with --map {field}=COLUMN.KEY"
        return self._bad(field, as_text(self.get(field)), cause)

    def holds_text(self, field: str) -> bool:
        return isinstance(self._cell(field), str)

    def has(self, field: str) -> bool:
        """Whether the row has a cell for the field, even an empty one."""
        return self._cell(field) is not ABSENT

    def get(self, field: str) -> Any:
        """The value as parsed from JSON. A list or mapping that a CSV cell spells out is parsed too."""
        if not (field in self.layout or self.problem):  # most rows lack most fields
            return None
        value = self._cell(field)
        if value is ABSENT or value == "" or value != value:
            return None
        return self._clean(field, values.parse_literal(value) if self.formats.separator else value)

    def parsed(self, field: str) -> Any:
        """As `get`, and JSON that is held as text is parsed too, as logs often hold it.

        Text under the field's own name in a JSON file stays text, since that is how we export it.
        """
        value = self.get(field)
        if not isinstance(value, str) or field in self.record:
            return value
        return self._clean(field, values.parse_literal(value))

    def text(self, field: str) -> str | None:
        """The text as written, which may be empty. Other values come as JSON."""
        value = self._cell(field)
        if type(value) is str:
            return value if value.isascii() and "\0" not in value else clean(value)
        if value is ABSENT:
            return None
        return None if (parsed := self.get(field)) is None else as_text(parsed)

    def label(self, field: str) -> str:
        """A name or an id: text without the space around it, and empty when absent."""
        return (self.text(field) or "").strip() if field in self.layout or self.problem else ""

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
            if type(value) is str and values.is_date(value):
                return self.formats.parse_time(value, field)
            if (number := self._number(field, value)) is None:
                return None
            if (
                values.SPREADSHEET_DAYS[0] < number < values.SPREADSHEET_DAYS[1]
                and self.formats.of(field, values.time_unit) == "days"
            ):
                return values.spreadsheet_seconds(number)
            return values.epoch_seconds(number)
        except ValueError as error:
            raise self._bad(field, value, error) from None

    def items(self, field: str) -> list[Any]:
        """A list's items. Any other value is a list of one."""
        value = self.get(field)
        return value if isinstance(value, list) else [] if value is None else [value]

    def labels(self, field: str) -> list[str]:
        """Names or ids, from a list or from text with commas, semicolons or bars between them."""
        if (value := self.get(field)) is None or (value := values.parse_literal(value)) is None:
            return []
        if not isinstance(value, list):
            value = _BETWEEN_ITEMS.split(value.strip("[] ")) if isinstance(value, str) else [value]
        return [label for item in value if item is not None and (label := as_text(item).strip())]

    def numbers(self, field: str, *, several: bool = False) -> list[float]:
        """One number or a list. With `several`, one alone makes no sense, so `1,5` is two."""
        value = self.get(field)
        items = self._split_numbers(field, value, several) if isinstance(value, str) else self.items(field)
        return [number for item in items if (number := self._number(field, item)) is not None]

    def _split_numbers(self, field: str, cell: str, several: bool) -> list[str]:
        text = cell.strip().strip("[]()")
        if not _TWO_OR_ONE.fullmatch(text):
            return re.split(r"[;|]" if ";" in text or "|" in text else r"[,\s]+", text)
        if several or text != cell.strip() or self.formats.of(field, _comma_list):
            return text.split(",")
        mark = self.formats.of(field, values.decimal_mark, others=True)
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
                number = self.formats.parse_number(value, field)
        except ValueError as error:
            raise self._bad(field, value, error) from None
        except (TypeError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise self._bad(field, value, "is not a number")
        return number

    def _clean(self, field: str, value: Any) -> Any:
        if type(value) is str and value.isascii() and "\0" not in value:
            return value
        try:
            return clean(value)
        except FormatError:
            raise self.error(f"`{field}` is nested too deeply") from None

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
        cells = [(place, cell) for place in places if (cell := place.find(self.record)) is not ABSENT]
        if not cells:
            return ABSENT
        # The field's own name wins even when its cell is empty, so that an alias cannot hide an empty answer.
        best = [(place, cell) for place, cell in cells if place.rank == cells[0][0].rank]
        (first, value), *others = [pair for pair in best if pair[1] not in ("", None)] or best[:1]
        for place, cell in others:
            if cell != value:
                one, other = (".".join([p.column.strip(), *p.steps]) for p in (first, place))
                fix = "rename one" if one.lower() == other.lower() else f"choose with --map {field}=COLUMN"
                raise self.error(f"both {quoted(one)} and {quoted(other)} could be `{field}`; {fix}")
        return value


def _comma_list(text: str) -> str | None:
    return "list" if text.count(",") > 1 or ", " in text else None

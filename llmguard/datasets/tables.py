"""Records from CSV, with any of the usual separators."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from llmguard.datasets.columns import Columns
from llmguard.datasets.lines import REMARKS, ROW_LIMIT, TOO_LONG, Records, lines_of

NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are text
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "avg", "mean"})
_UNIT = re.compile(
    r"[(\[]?(?:in )?(?:text|string|str|int|integer|float|number|list|json|bool|boolean|date|utc|iso ?8601"
    r"|m?s|secs?|(?:milli)?seconds|min|minutes|h|hours|tokens|chars|words|points"
    r"|[01] ?(?:-|–|to) ?(?:1|5|10|100)|usd|eur|dollars|[$€%]|units?:?|[-–—]?)[)\]]?",
    re.IGNORECASE,
)

_Cells = Iterator[tuple[int, list[str] | str]]  # a row's line, and its cells or what is wrong with it


class Header(NamedTuple):
    skip: int  # the lines above it
    separator: str
    spaced: bool  # a space follows each separator


def find_header(head: list[str], columns: Columns) -> Header:
    """The line and separator under which the most fields are named."""
    csv.field_size_limit(ROW_LIMIT)
    best, header = (0, 0, False, -len(head), 0), Header(0, NO_SEPARATOR, False)
    for skip, line in enumerate(head):
        # An answer can quote a table of its own, so the search ends as soon as the rows may have begun.
        if best[0] == len(columns.required) and best[1] > (0 if line.count('"') % 2 else 1):
            break
        for separator in ",;\t|" if line.strip() else "":
            cells = next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
            met, found = columns.fit(dict.fromkeys(cells, ""))
            # Where no line names a field, the first with several cells still serves the error message.
            if (rank := (met, found, bool(found) or len(cells) > 1, -skip, len(cells))) > best:
                best = rank
                header = Header(
                    skip, separator if separator in line else NO_SEPARATOR, f"{separator} " in line
                )
    return header


def table_records(file: TextIO, header: Header) -> Records:
    """The first record has the titles alone, so that a table with no rows still shows its columns."""
    rows = _cells(islice(lines_of(file), header.skip, None), header)
    line, first = next(rows, (0, []))
    if isinstance(first, str):
        yield line, first
        return
    titles: dict[str, str] = {}
    for title in map(str.strip, first):
        while title in titles:  # a repeated title keeps a cell of its own, and still reads as the same name
            title += " "
        titles[title] = ""
    yield line, titles
    for line, cells in _flag_totals(_without_units(rows)) if len(titles) > 1 else rows:
        if isinstance(cells, str):
            yield line, cells
        elif len(cells) > len(titles) and "".join(cells[len(titles) :]).strip():
            cause = f"{len(cells)} cells under {len(titles)} titles"
            yield line, f"{cause}; put quotes around a cell that holds {header.separator!r}"
        elif cells != first and not _is_filler(cells, len(titles)):
            yield line, dict(zip(titles, cells, strict=False))


def _without_units(rows: _Cells) -> _Cells:
    """A spreadsheet may give each column's unit or type in the row under the header."""
    for line, cells in rows:
        if isinstance(cells, str) or not all(_UNIT.fullmatch(cell.strip()) for cell in cells):
            yield line, cells
        if "".join(cells).strip():
            break
    yield from rows


def _flag_totals(rows: _Cells) -> _Cells:
    """A spreadsheet's last row is often a sum or a mean, which would pass for one more score."""
    held: list[tuple[int, list[str]]] = []
    usual = set[str]()  # labels that also occur higher up, and so are data
    for line, cells in rows:
        label = cells[0].strip(" :").lower() if isinstance(cells, list) and cells else ""
        if label in _TOTALS and label not in usual and not any(map(str.isalpha, "".join(cells[1:]))):
            usual.add(label)
            held.append((line, list(cells)))
        elif not held or "".join(cells).strip():
            while held:
                yield held.pop(0)
            yield line, cells
    for line, _ in held:
        yield line, "this looks like a row of totals; delete it, or move it up if it is data"


def _is_filler(cells: list[str], width: int) -> bool:
    if width == 1:
        return not cells  # `""` is an empty answer, which is a row
    return not "".join(cells).strip() or (len(cells) == 1 and cells[0].startswith(REMARKS))


def _cells(lines: Iterator[str], header: Header) -> _Cells:
    line = header.skip + 1
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while text := again.popleft() if again else next(lines, ""):
            taken.append(text)
            yield text

    read_twice_until = 0
    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=header.separator, skipinitialspace=header.spaced, strict=True
            ):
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

"""Records from CSV, with any of the usual separators."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from llmguard.datasets.columns import Columns
from llmguard.datasets.lines import REMARKS, ROW_LIMIT, TOO_LONG, Records, lines_of

NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are text


class Header(NamedTuple):
    skip: int  # the lines above it
    separator: str
    spaced: bool  # a space follows each separator


def find_header(head: list[str], columns: Columns) -> Header:
    """The line and separator under which the most fields are named."""
    csv.field_size_limit(ROW_LIMIT)
    ranked = []
    for skip, line in enumerate(head):
        for separator in ",;\t|" if line.strip() else "":
            cells = next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
            header = Header(skip, separator if separator in line else NO_SEPARATOR, f"{separator} " in line)
            met, found = columns.fit(dict.fromkeys(cells, ""))
            # Where no line names a field, the first with several cells still serves the error message.
            ranked.append(((met, found, bool(found) or len(cells) > 1, -skip, len(cells)), header))
    return max(ranked, key=lambda entry: entry[0])[1] if ranked else Header(0, NO_SEPARATOR, False)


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
    for line, cells in rows:
        if isinstance(cells, str):
            yield line, cells
        elif len(cells) > len(titles) and "".join(cells[len(titles) :]).strip():
            cause = f"{len(cells)} cells under {len(titles)} titles"
            yield line, f"{cause}; put quotes around a cell that holds {header.separator!r}"
        elif cells != first and not _is_filler(cells, len(titles)):
            yield line, dict(zip(titles, cells, strict=False))


def _is_filler(cells: list[str], width: int) -> bool:
    if width == 1:
        return not cells  # `""` is an empty answer, which is a row
    return not "".join(cells).strip() or (len(cells) == 1 and cells[0].startswith(REMARKS))


def _cells(lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str] | str]]:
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

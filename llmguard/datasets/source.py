"""A user's file as rows, in memory that does not grow with the file."""

import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TextIO

from llmguard.datasets import values
from llmguard.datasets.columns import Columns, Fields, Required
from llmguard.datasets.json_files import json_records
from llmguard.datasets.lines import CHUNK, Records
from llmguard.datasets.rows import Row, quoted
from llmguard.datasets.tables import find_header, table_records
from llmguard.errors import LlmguardError

HEADER_WITHIN = 50  # lines


class Source:
    """A file that can be read again, which is how one cell's doubt is settled by the others."""

    def __init__(self, path: Path, name: str, columns: Columns) -> None:
        self.path, self.name, self.columns = path, name, columns
        self.separator = ""  # stays empty for JSON
        self._habits: dict[object, str | None] = {}

    def rows(self, *, header: bool = False) -> Iterator[Row]:
        layout_of = self.columns.layout
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                records = self._records(file)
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

    def _records(self, file: TextIO) -> Records:
        head = list(islice(_head(file), HEADER_WITHIN))
        file.seek(0)
        if records := json_records(file, head, self.path.suffix.lower(), self.columns):
            return records
        header = find_header(head, self.columns)
        self.separator = header.separator
        return table_records(file, header)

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

    def habit(self, sign: Callable[[str], str | None], field: str, *, others: bool = False) -> str | None:
        """What a field's cells (or the other fields') agree on, if they do."""
        key = (sign, field, others)
        if key not in self._habits:
            signs = set()
            for row in self.rows():
                for name, column in row.layout.items():
                    cell = row.record[column] if isinstance(column, str) else None
                    if (name != field) == others and isinstance(cell, str) and (found := sign(cell.strip())):
                        signs.add(found)
                if len(signs) > 1:
                    break
            self._habits[key] = signs.pop() if len(signs) == 1 else None
        return self._habits[key]

    def parse_number(self, text: str, field: str) -> float:
        # Semicolons come from the countries that write a thousand as 1.000.
        trust_point = self.separator != ";"
        if trust_point or text[-4:-3] != ".":
            try:
                return float(text)
            except ValueError:
                pass
        return values.parse_number(
            text,
            lambda sign: self.habit(sign, field) or self.habit(sign, field, others=True),
            trust_point=trust_point,
        )


def _head(file: TextIO) -> Iterator[str]:
    """Lines with their middles left out, since minified JSON is a whole file on one."""
    while start := file.readline(CHUNK):
        end = start
        while len(end) == CHUNK and not end.endswith("\n"):
            end = file.readline(CHUNK)
        yield start if end is start else start + end[-80:]


def name_of(path: Path | str) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_rows(
    path: Path | str, fields: Fields, mapping: Mapping[str, str] | None = None, required: Required = ()
) -> Iterator[Row]:
    """The rows of a JSON Lines, JSON or CSV file, or of standard input for `-`, one in memory at a time.

    A fault of the whole file raises LlmguardError. A line that cannot be read still gives a Row, whose
    readers raise RowError, so one `try` around each row keeps the good ones.
    """
    columns = Columns(fields, mapping or {}, required)
    path, name = Path(path), name_of(path)
    try:
        with ExitStack() as stack:
            if str(path) == "-" or not path.is_file():
                pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
                copy = stack.enter_context(NamedTemporaryFile())
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                path = Path(copy.name)
            source = Source(path, name, columns)
            source.verify()
            yield from source.rows()
    except OSError as error:
        raise LlmguardError(f"cannot read {name}: {error.strerror}") from None

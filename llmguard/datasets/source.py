"""A user's file as rows, in memory that does not grow with the file."""

import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TextIO

from llmguard.datasets.column_formats import ColumnFormats
from llmguard.datasets.columns import Columns, Fields, Required
from llmguard.datasets.json_files import json_records
from llmguard.datasets.lines import CHUNK, Records
from llmguard.datasets.rows import Row, quoted
from llmguard.datasets.tables import find_header, table_records
from llmguard.errors import LlmguardError

HEADER_WITHIN = 50  # lines

# Almost any text passes for a table of one column, so these would be read as rows of nonsense.
_OTHER_FORMATS = re.compile(
    r"\.(ya?ml|toml|ini|xml|html?|md|markdown|rst|rtf|tex|sql|py|[cm]?[jt]s"
    r"|xls[xmb]?|ods|numbers|docx?|pdf|parquet|arrow|feather|avro|pkl|pickle|db|sqlite3?|zip|tar|gz|bz2|xz|zst)",
    re.IGNORECASE,
)
_YAML_KEY = re.compile(r"(\s+|\s*-\s+)\w+:\s*")


class Source:
    """A file that can be read more than once."""

    def __init__(self, path: Path, name: str, columns: Columns) -> None:
        self.path, self.name, self.columns = path, name, columns
        self.formats = ColumnFormats(self._text_cells)

    def rows(self, *, header: bool = False) -> Iterator[Row]:
        layout_of = self.columns.layout
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                records = self._records(file)
                if self.formats.separator and not header:
                    next(records)
                for line, record in records:
                    if isinstance(record, str):
                        yield Row(self.name, self.formats, line, {}, {}, record)
                    else:
                        yield Row(self.name, self.formats, line, record, layout_of(tuple(record)))
        except UnicodeDecodeError:
            if _OTHER_FORMATS.fullmatch(self.path.suffix):
                raise self._not_read(f"a {self.path.suffix} file") from None
            fix = 'save it as UTF-8 JSON Lines, JSON or CSV (in a spreadsheet, "CSV UTF-8")'
            raise LlmguardError(f"{self.name} is not UTF-8 text; {fix}") from None

    def _records(self, file: TextIO) -> Records:
        head = list(islice(_head(file), HEADER_WITHIN))
        file.seek(0)
        if records := json_records(file, head, self.path.suffix.lower(), self.columns):
            return records
        if _OTHER_FORMATS.fullmatch(self.path.suffix):
            raise self._not_read(f"a {self.path.suffix} file")
        header = find_header(head, self.columns)
        if head and _YAML_KEY.fullmatch(head[header.skip]):
            raise self._not_read("YAML")
        self.formats.separator = header.separator
        return table_records(file, header)

    def _not_read(self, kind: str) -> LlmguardError:
        return LlmguardError(f"{self.name} is {kind}, which is not read; save it as JSON Lines, JSON or CSV")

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
            # A table's header shows all its fields, but for those that are nested in a cell.
            if self.formats.separator and row.record and row.layout.keys().isdisjoint(chain(*missing)):
                break
        if seen:
            field = missing[0][0]
            lack = f"no column {quoted(mapping[field])}" if field in mapping else f"no `{field}` column"
            has = ", ".join(map(quoted, list(seen)[:20]))
            raise LlmguardError(f"{self.name} has {lack}, only {has}; name it with --map {field}=COLUMN")
        if problem:
            raise problem

    def _text_cells(self) -> Iterator[tuple[str, str]]:
        for row in self.rows():
            for field, column in row.layout.items():
                if isinstance(column, str) and isinstance(cell := row.record[column], str):
                    yield field, cell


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

"""Golden sets as files."""

import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from llmguard.datasets import Case, RowError, case_row, read_cases
from llmguard.datasets.identity import content_digest, first_ids
from llmguard.datasets.reading import NO_QUESTION
from llmguard.datasets.source import name_of
from llmguard.errors import LlmguardError
from llmguard.store.golden import Change
from llmguard.text import digest

SHOWN_ERRORS = 10


def export_lines(cases: Iterable[Case]) -> Iterator[bytes]:
    """Each line has the hash of its case, by which an import tells whether it was edited. It has no time
    of export, so that a diff shows only the cases that changed."""
    return lines(replace(case, export_hash=content_digest(case)) for case in cases)


def lines(cases: Iterable[Case]) -> Iterator[bytes]:
    for case in cases:
        yield msgspec.json.encode(case_row(case)) + b"\n"


def read(path: Path, mapping: Mapping[str, str] | None = None) -> list[Case]:
    """Every case of a file, or an error that lists its bad rows."""
    return _all_good(list(read_cases(path, mapping)))


def read_to_import(path: Path, mapping: Mapping[str, str] | None = None) -> list[Case]:
    """As `read`, but an answer alone is no case: there would be nothing to replay."""
    rows = [
        RowError(name_of(path), row.line, NO_QUESTION)
        if isinstance(row, Case) and not _importable(row)
        else row
        for row in read_cases(path, mapping)
    ]
    if not rows:
        raise LlmguardError(f"{name_of(path)} has no cases to import")
    return _all_good(rows)


def _importable(case: Case) -> bool:
    # Every exported case has a `change_reason`, and a set's own export is always taken back whole.
    return bool(case.messages or case.variables or case.change_reason)


def _all_good(rows: Sequence[Case | RowError]) -> list[Case]:
    if bad := [str(row) for row in rows if isinstance(row, RowError)]:
        count = f"{len(bad):,} of {len(rows):,} rows cannot be read:"
        raise LlmguardError("\n  ".join([count, *bad[:SHOWN_ERRORS]]))
    return [row for row in rows if isinstance(row, Case)]


def identity(path: Path) -> str:
    """Tells a file from other files in the log. Empty for a pipe."""
    return digest(socket.gethostname(), str(path.resolve()))[:16] if path.is_file() else ""


def refuse_to_overwrite_edits(path: Path, history: Iterable[Change]) -> None:
    """An export may replace an earlier export, but not work that exists only in the file."""
    if not path.is_file() or not path.stat().st_size:
        return
    known = {change.content for change in history}
    try:
        cases = read(path)
    except LlmguardError:
        raise LlmguardError(f"{path} exists and is not a golden set; pass --force to replace it") from None
    if unknown := [case.id for case in cases if content_digest(case) not in known]:
        raise LlmguardError(
            f"{path} has cases or edits that the store lacks ({first_ids(unknown)}); "
            f"run `llmguard golden import {path}` first, or pass --force to lose them"
        )


def write(path: Path, cases: Iterable[Case]) -> None:
    try:
        path.write_bytes(b"".join(export_lines(cases)))
    except OSError as error:
        raise LlmguardError(f"cannot write {path}: {error.strerror}") from None

"""Golden sets as files."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from llmguard.datasets import Case, RowError, case_row, read_cases
from llmguard.datasets.identity import content_digest, some
from llmguard.errors import LlmguardError
from llmguard.store.golden import Change

SHOWN_ERRORS = 10


def lines(cases: Iterable[Case]) -> Iterator[bytes]:
    """JSON Lines with no time of export in them, so that a diff shows only the cases that changed."""
    for case in cases:
        yield msgspec.json.encode(case_row(case)) + b"\n"


def read(path: Path, mapping: Mapping[str, str] | None = None) -> list[Case]:
    """Every case of a file, or an error that lists its bad rows."""
    rows = list(read_cases(path, mapping))
    if bad := [str(row) for row in rows if isinstance(row, RowError)]:
        count = f"{len(bad):,} of {len(rows):,} rows cannot be read:"
        raise LlmguardError("\n  ".join([count, *bad[:SHOWN_ERRORS]]))
    return [row for row in rows if isinstance(row, Case)]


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
            f"{path} has cases or edits that the store lacks ({some(unknown)}); "
            f"run `llmguard golden import {path}` first, or pass --force to lose them"
        )


def write(path: Path, cases: Iterable[Case]) -> None:
    try:
        path.write_bytes(b"".join(lines(cases)))
    except OSError as error:
        raise LlmguardError(f"cannot write {path}: {error.strerror}") from None

"""A copy of the store in one SQLite file, taken while it serves."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from llmguard.errors import LlmguardError, Unavailable
from llmguard.store.database import Store
from llmguard.store.locks import WAIT_SECONDS
from llmguard.store.move import copy


def back_up_sqlite(file: Path, to: Path) -> Path:
    """Opens the file directly. A Store would migrate it, and a backup must keep the old format."""
    if not file.exists():
        raise LlmguardError(f"there is no store at {file}; --data-dir or --database names another")
    path = _new_path(to)
    try:
        with _drafting(path) as draft, closing(sqlite3.connect(file, timeout=WAIT_SECONDS)) as connection:
            connection.execute("VACUUM INTO ?", [str(draft)])
    except sqlite3.Error as error:
        raise Unavailable(f"cannot back up {file}: {error}") from None
    return path


async def back_up_postgres(store: Store, to: Path) -> Path:
    path = _new_path(to)
    with _drafting(path) as draft:
        await copy(store, f"sqlite:///{quote(str(draft))}")
    return path


def _new_path(given: Path) -> Path:
    path = given / time.strftime("llmguard-%Y%m%d-%H%M%S.db", time.gmtime()) if given.is_dir() else given
    if path.exists():
        raise LlmguardError(f"{path} exists already; name a new file, or a folder for a dated one")
    return path


@contextmanager
def _drafting(path: Path) -> Iterator[Path]:
    """A private file to fill. It gets its name only once it is whole and on the disk."""
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".llmguard-backup-") as folder:
            draft = Path(folder).absolute() / "draft.db"
            draft.touch(mode=0o600)
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.rename(path)
    except OSError as error:
        raise LlmguardError(f"cannot write {path}: {error.strerror}") from None

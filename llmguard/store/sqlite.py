"""Connections to a store in a SQLite file."""

import os
import sqlite3
import sys
from pathlib import Path
from typing import Any

from sqlalchemy import URL, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from llmguard.store.errors import StoreUnusable
from llmguard.store.locks import WAIT_SECONDS

OLDEST_VERSION = (3, 35)  # the first with RETURNING
PRAGMAS = (
    "journal_mode=WAL",
    "journal_size_limit=67108864",  # a long read, such as a backup, grows the WAL
    "foreign_keys=ON",
    "secure_delete=ON",
)
PERMANENT_ERRORS = (
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_READONLY,
)


def writer(url: URL) -> AsyncEngine:
    return _engine(url, "BEGIN IMMEDIATE", connections=1, kind=_WritingConnection)


def reader(url: URL) -> AsyncEngine:
    return _engine(url, "BEGIN", connections=4, kind=_LowPriorityConnection)


def prepare_file(file: Path) -> None:
    """A missing folder counts as an outage, because it may be a volume that is not mounted yet."""
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        raise StoreUnusable(
            f"this Python has SQLite {sqlite3.sqlite_version}, and llmguard needs 3.35 or later; "
            "use a newer Python build or the Docker image, or PostgreSQL with --database"
        )
    if file.is_dir():
        raise StoreUnusable(f"{file} is a folder; --database names a file, and --data-dir a folder")
    if not file.exists():
        nearest = next(folder for folder in file.absolute().parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StoreUnusable(f"cannot make {file} under {nearest}; check --data-dir or --database")
        file.touch(mode=0o600)


def is_writable(file: Path) -> bool:
    """SQLite keeps its log beside the file, so the folder counts too."""
    return os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)


def is_permanent(error: DBAPIError) -> bool:
    """Whether an error met while opening the store will be the same however long we wait."""
    code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF  # the higher bits only add detail
    return code in PERMANENT_ERRORS


class _WritingConnection(sqlite3.Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.execute("PRAGMA temp_store=MEMORY")  # or each page that a savepoint changes is copied to a file


class _LowPriorityConnection(sqlite3.Connection):
    """The driver makes it on the thread that will run its queries, which then give way to the proxy."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if sys.platform == "linux":  # elsewhere, a priority is the whole process's
            os.nice(10)


def _engine(url: URL, begin: str, connections: int, kind: type[sqlite3.Connection]) -> AsyncEngine:
    engine = create_async_engine(
        url.set(drivername="sqlite+aiosqlite"),
        pool_size=connections,
        max_overflow=0,
        hide_parameters=True,
        connect_args={"timeout": WAIT_SECONDS, "isolation_level": None, "factory": kind},
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        cursor = connection.cursor()
        cursor.execute("PRAGMA page_count")
        if cursor.fetchone()[0] == 0:  # on a store that exists, this would wait for the write lock
            cursor.execute("PRAGMA auto_vacuum=INCREMENTAL")
        for pragma in PRAGMAS:
            cursor.execute(f"PRAGMA {pragma}")
        cursor.close()

    event.listen(engine.sync_engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    return engine

"""Connections to the store, opened and migrated on first use."""

import asyncio
import os
import sqlite3
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.store.folder import prepare_folder
from llmguard.store.locks import WAIT_SECONDS, Lock, begin_writing, hold
from llmguard.store.migrate import is_current, migrate

FILE_NAME = "llmguard.db"
PRAGMAS = (
    "journal_mode=WAL",
    "journal_size_limit=67108864",  # a long read, such as a backup, grows the WAL
    "foreign_keys=ON",
    "secure_delete=ON",
)
BAD_ROW_STATES = ("22", "23", "54")  # PostgreSQL's classes for bad data, a broken constraint, a limit


def store_url(settings: Settings) -> URL:
    if settings.database is None:
        return URL.create("sqlite+aiosqlite", database=str(settings.data_dir / FILE_NAME))
    try:
        url = make_url(settings.database.get_secret_value())
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() == "sqlite" and url.database:
        return url.set(drivername="sqlite+aiosqlite")
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise LlmguardError("--database must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")
    if find_spec("asyncpg") is None:
        raise LlmguardError('PostgreSQL needs the `postgres` extra: pip install ".[postgres]" in a clone')
    query = {"ssl" if key == "sslmode" else key: value for key, value in url.query.items()}
    return url.set(drivername="postgresql+asyncpg", query=query)


def is_outage(error: Exception) -> bool:
    """Whether the store was at fault (locked, full, down), so that the same rows may go in later."""
    if isinstance(error, DBAPIError):
        sqlstate = getattr(error.orig, "sqlstate", None) or ""
        return not isinstance(error, DataError | IntegrityError) and sqlstate[:2] not in BAD_ROW_STATES
    from_driver = type(error).__module__.startswith(("asyncpg", "sqlite3"))
    return from_driver or isinstance(error, OSError | PoolTimeout | LlmguardError)


class _Yielding(sqlite3.Connection):
    """The driver makes it on the thread that will run its queries, which then give way to the proxy."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if sys.platform == "linux":  # elsewhere, a priority is the whole process's
            os.nice(10)


def _sqlite_engine(url: URL, begin: str, connections: int, kind: type[sqlite3.Connection]) -> AsyncEngine:
    engine = create_async_engine(
        url,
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


class Store:
    """Belongs to the event loop that first uses it. After an outage it works again by itself."""

    def __init__(self, settings: Settings) -> None:
        self.url = store_url(settings)
        self.file = Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None
        self._folder = settings.data_dir if settings.database is None else None
        self.refusal: str | None = None  # why it cannot be used until an operator acts
        self._migrated = False
        self._migrating = asyncio.Lock()
        if self.file:
            self._writer = _sqlite_engine(self.url, "BEGIN IMMEDIATE", connections=1, kind=sqlite3.Connection)
            self._reader = _sqlite_engine(self.url, "BEGIN", connections=4, kind=_Yielding)
        else:
            self._writer = self._reader = create_async_engine(
                self.url,
                pool_size=5,
                max_overflow=5,
                pool_pre_ping=True,
                hide_parameters=True,
                connect_args={"timeout": WAIT_SECONDS, "command_timeout": 60},
            )

    @property
    def name(self) -> str:
        """Where the store is, with no credentials."""
        if self.file:
            return str(self.file)
        return str(
            URL.create("postgresql", host=self.url.host, port=self.url.port, database=self.url.database)
        )

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        await self.open()
        async with self._reader.connect() as connection:
            yield connection

    @asynccontextmanager
    async def write(self, *, alone: bool = False) -> AsyncIterator[AsyncConnection]:
        """One transaction. SQLite has a single writer, so keep it short and never nest two.

        `alone` keeps other writers out on PostgreSQL too. Deleting exchanges needs it, as that reaches into
        most tables.
        """
        await self.open()
        async with self._writer.begin() as connection:
            await begin_writing(connection, alone=alone)
            yield connection

    async def open(self) -> None:
        if self._migrated:
            return
        async with self._migrating:
            if self._migrated:
                return
            try:
                await self._prepare()
            except LlmguardError as error:
                self.refusal = str(error)
                raise
            self._migrated, self.refusal = True, None

    async def _prepare(self) -> None:
        if self._folder:
            prepare_folder(self._folder)
        if self.file and not self.file.exists():
            self.file.touch(mode=0o600)
        async with self._reader.connect() as connection:
            current = await connection.run_sync(is_current)
        if not current:
            async with self._writer.begin() as connection:
                await hold(connection, Lock.WRITERS)
                await connection.run_sync(migrate)

    async def close(self) -> None:
        await self._writer.dispose()
        await self._reader.dispose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()

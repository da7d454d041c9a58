"""The store's transactions. It is opened and migrated on first use."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self, TypeVar, TypeVarTuple, cast

from sqlalchemy import URL, make_url
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.data_folder import prepare_folder
from llmguard.errors import LlmguardError
from llmguard.store import postgres, sqlite
from llmguard.store.changes import Changes, Part, Version, parts_read
from llmguard.store.errors import StoreUnusable, cause
from llmguard.store.locks import Lock, begin_writing, hold
from llmguard.store.migrate import is_current, migrate

FILE_NAME = "llmguard.db"
_SQLITE_URL = re.compile(r"sqlite(\+\w+)?:///[^?]")
_POSTGRES_URL = re.compile(r"\s*(postgres(ql)?(\+\w+)?://|\w+\s*=)")

Answer = TypeVar("Answer")
Arguments = TypeVarTuple("Arguments")


class Store:
    """Belongs to the event loop that first uses it. After an outage it works again by itself."""

    name: str  # where the store is, with no credentials
    file: Path | None  # None on PostgreSQL

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.data_dir if settings.database is None else None
        self._is_open = False
        self._opening = asyncio.Lock()
        self._changes: Changes | None = None
        self._polled: dict[Hashable, tuple[Version, set[Part], Any]] = {}
        if settings.database is None:
            self._use_sqlite(URL.create("sqlite", database=str(settings.data_dir / FILE_NAME)))
        elif _SQLITE_URL.match(url := settings.database.get_secret_value()):
            self._use_sqlite(make_url(url))
        elif _POSTGRES_URL.match(url):
            self._use_postgres(url)
        else:
            raise LlmguardError("--database must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")

    def _use_sqlite(self, url: URL) -> None:
        self.file = Path(url.database or "")
        self.name = str(self.file)
        self._writer, self._reader = sqlite.writer(url), sqlite.reader(url)
        self._changes = Changes(self._writer)

    def _use_postgres(self, url: str) -> None:
        if find_spec("psycopg") is None:
            raise LlmguardError('PostgreSQL needs the `postgres` extra: pip install ".[postgres]" in a clone')
        parameters = postgres.connection_parameters(url)
        self.file, self.name = None, postgres.public_name(parameters)
        self._writer = self._reader = postgres.engine(parameters)

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        await self.open()
        async with self._reader.connect() as connection:
            yield connection

    async def poll(
        self, query: Callable[[AsyncConnection, *Arguments], Awaitable[Answer]], *constants: *Arguments
    ) -> Answer:
        """For a query on a timer. On SQLite, it gives the last answer until the tables that it read change.

        So the query must depend on nothing else, such as the time, and the caller must not alter the answer.
        """
        key, version = (query, constants), await self._changes.version() if self._changes else None
        if version and (last := self._polled.get(key)) and version.agrees_with(last[0], last[1]):
            return cast(Answer, last[2])
        async with self.read() as connection:
            if version is None:
                return await query(connection, *constants)
            parts = parts_read(connection)
            answer = await query(connection, *constants)
        self._polled[key] = version, parts, answer
        return answer

    @asynccontextmanager
    async def write(self, *, alone: bool = False) -> AsyncIterator[AsyncConnection]:
        """One transaction. SQLite has a single writer, so keep it short and never nest two.

        `alone` keeps other writers out on PostgreSQL too. The functions that need that, such as
        `retention.prune`, take the Store and open the transaction themselves.
        """
        await self.open()
        async with self._writer.begin() as connection:
            await begin_writing(connection, alone=alone)
            yield connection

    async def open(self) -> None:
        """Raises LlmguardError if the store can never work, and the driver's own error in an outage."""
        if self._is_open:
            return
        async with self._opening:
            if not self._is_open:
                with self._explaining_permanent_errors():
                    await self._prepare()
                self._is_open = True

    @contextmanager
    def _explaining_permanent_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if (sqlite if self.file else postgres).is_permanent(error):
                raise StoreUnusable(f"cannot use the store at {self.name}: {cause(error)}") from None
            raise

    async def _prepare(self) -> None:
        if self._folder:
            prepare_folder(self._folder)
        if self.file:
            sqlite.prepare_file(self.file)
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

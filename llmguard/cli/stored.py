"""Runs a command's work against the store that its flags name."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import load_settings
from llmguard.errors import LlmguardError, Unavailable
from llmguard.store import Store, exchanges
from llmguard.store.errors import cause
from llmguard.store.walk import distinct

T = TypeVar("T")

MOST_APPS_NAMED = 20


class Stored:
    """Without `create`, a missing store is an error: it nearly always means the wrong folder."""

    def __init__(
        self, config: Path | None, data_dir: Path | None, database: str | None, **flags: Any
    ) -> None:
        self.settings = load_settings(config, data_dir=data_dir, database=database, **flags)

    def use(self, work: Callable[[Store], Awaitable[T]], *, create: bool = False) -> T:
        async def run() -> T:
            async with Store(self.settings) as store:
                await _open(store, create)
                try:
                    return await work(store)
                except DBAPIError as error:
                    raise Unavailable(f"the store at {store.name} failed: {cause(error)}") from None

        return asyncio.run(run())

    def read(self, query: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        async def work(store: Store) -> T:
            async with store.read() as connection:
                return await query(connection)

        return self.use(work)

    def write(self, change: Callable[[AsyncConnection], Awaitable[T]], *, create: bool = False) -> T:
        async def work(store: Store) -> T:
            async with store.write() as connection:
                return await change(connection)

        return self.use(work, create=create)

    def warn_if_unknown(self, app: str | None) -> None:
        """An empty result for a mistyped name would look like good news."""
        if not app:
            return
        apps = list(self.read(lambda connection: connection.scalars(distinct(exchanges.exchanges.c.app))))
        if apps and app not in apps:
            likeliest = ", ".join(map(repr, get_close_matches(app, apps, MOST_APPS_NAMED, cutoff=0)))
            print(f"llmguard: the store has no app {app!r}; it has {likeliest}", file=sys.stderr)


async def _open(store: Store, create: bool) -> None:
    if store.file and not store.file.exists() and not create:
        raise LlmguardError(
            f"there is no store at {store.name}; `llmguard serve` makes one, "
            "and --data-dir or --database names another"
        )
    try:
        await store.open()
    except (DBAPIError, OSError) as error:
        raise Unavailable(
            f"cannot open the store at {store.name}: {cause(error)}; check --data-dir or --database"
        ) from None

"""Runs a command's work against the store."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from llmguard.config import Settings
from llmguard.errors import LlmguardError, Unavailable
from llmguard.store import Store

T = TypeVar("T")


def with_store(settings: Settings, work: Callable[[Store], Awaitable[T]], *, create: bool = False) -> T:
    """Without `create`, a missing store is an error: it nearly always means the wrong folder."""

    async def run() -> T:
        async with Store(settings) as store:
            if store.file and not store.file.exists() and not create:
                raise LlmguardError(
                    f"there is no store at {store.name}; `llmguard serve` makes one, "
                    "and --data-dir or --database names another"
                )
            try:
                await store.open()
            except Exception as error:
                if isinstance(error, LlmguardError):
                    raise
                cause = getattr(error, "orig", error)
                raise Unavailable(f"cannot open the store at {store.name}: {cause}") from None
            try:
                return await work(store)
            except DBAPIError as error:
                raise Unavailable(f"the store at {store.name} failed: {error.orig}") from None

    return asyncio.run(run())

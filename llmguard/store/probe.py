"""Tries the store at start-up, so that a process never runs on one that cannot work."""

import asyncio
import threading
from concurrent.futures import Future, wait

from sqlalchemy import text

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.store import sqlite
from llmguard.store.database import Store
from llmguard.store.errors import StoreUnusable, cause, is_outage

PROBE_SECONDS = 5

_MAY_INSERT = text("SELECT has_table_privilege('exchanges', 'INSERT')")
_READ_ONLY = text("SELECT current_setting('transaction_read_only') = 'on'")


def probe_store(settings: Settings) -> str | None:
    """Raises LlmguardError if the store can never work. Gives the cause of an outage, if there is one.

    The attempt has its own thread, so that a long migration can finish after the wait is over.
    """
    store = Store(settings)
    outcome: Future[str | None] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(asyncio.run(_find_outage(store)))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, name="llmguard-probe", daemon=True).start()
    if wait([outcome], PROBE_SECONDS).done:
        return outcome.result()
    return f"no answer in {PROBE_SECONDS} s, which is normal while a large store is being upgraded"


async def _find_outage(store: Store) -> str | None:
    try:
        async with store, store.read() as connection:
            if not (sqlite.is_writable(store.file) if store.file else await connection.scalar(_MAY_INSERT)):
                raise StoreUnusable(f"this user has no permission to write to the store at {store.name}")
            # A primary is also read-only for a while during a failover, so this stops nothing.
            if not store.file and await connection.scalar(_READ_ONLY):
                return "the database is read-only"
    except Exception as error:
        if isinstance(error, LlmguardError) or not is_outage(error):
            raise
        return cause(error)
    return None

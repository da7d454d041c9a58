"""Removes exchanges from everything stored, whether or not someone has labelled them."""

import asyncio

from pydantic import SecretStr

from llmguard.privacy import pseudonym
from llmguard.store import Store, erasures, state
from llmguard.store.erase import Erased, Selection, erase_batch, erase_remains, survey
from llmguard.store.retention import REST_SECONDS

MAX_ATTEMPTS = 10  # an attempt that a retry rule threw away is stored as `<id>-<attempt>`


async def erase(
    store: Store, given: Selection, hash_key: SecretStr | None, *, dry_run: bool = False
) -> Erased:
    async with store.write() as connection:
        selection = _as_stored(given, await state.hash_key(connection, hash_key))
    async with store.read() as connection:
        erased = await survey(connection, selection)
    if dry_run:
        return erased
    await erasures.record(store, selection.users, selection.sessions, selection.ids, selection.before)
    erased.exchanges = 0
    while count := await erase_batch(store, selection):
        erased.exchanges += count
        await asyncio.sleep(REST_SECONDS)
    await erase_remains(store, selection)
    return erased


def _as_stored(given: Selection, key: bytes) -> Selection:
    """A user or session can be named as the app sent it, or by the hash that exports show."""
    return Selection(
        users=[*given.users, *(pseudonym(key, user) for user in given.users)],
        sessions=[*given.sessions, *(pseudonym(key, session) for session in given.sessions)],
        ids=[*given.ids, *(f"{name}-{n}" for name in given.ids for n in range(1, MAX_ATTEMPTS))],
        before=given.before,
    )

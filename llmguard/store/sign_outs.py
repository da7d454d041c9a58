"""Console sessions that were ended before they ran out. Each is forgotten once it would have run out."""

import time

from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store import state

_NAME = "signed_out"


async def add(connection: AsyncConnection, session_id: str, expires: int) -> None:
    known: dict[str, int] = await state.lock(connection, _NAME, {})
    current = {other: end for other, end in known.items() if end > time.time()}
    await state.put(connection, _NAME, current | {session_id: expires})


async def includes(connection: AsyncConnection, session_id: str) -> bool:
    return session_id in (await state.get(connection, _NAME) or {})

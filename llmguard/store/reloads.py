"""What went wrong in each process's last reload of its config, for `llmguard status`."""

import time

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.periods import WEEK
from llmguard.store import state

_NAME = "reload_problems"
KEPT_SECONDS = WEEK  # a replica that was replaced never clears its own


class Problem(msgspec.Struct):
    time: float
    error: str = ""
    need_restart: list[str] = []


def _recent(stored: object) -> dict[str, Problem]:
    problems = msgspec.convert(stored or {}, dict[str, Problem])
    return {process: one for process, one in problems.items() if one.time > time.time() - KEPT_SECONDS}


async def read(connection: AsyncConnection) -> dict[str, Problem]:
    return _recent(await state.get(connection, _NAME))


async def put(connection: AsyncConnection, process: str, problem: Problem | None) -> None:
    problems = _recent(await state.lock(connection, _NAME, {})) | {process: problem}
    await state.put(connection, _NAME, {name: one for name, one in problems.items() if one})

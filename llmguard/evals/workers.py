"""Runs a few cases at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    """Takes an item only when a worker is free, so few are in memory and a generator can stop early."""
    queue = iter(items)

    async def worker() -> None:
        for item in queue:
            await work(item)
            await asyncio.sleep(0)  # work that never waits must still let Ctrl-C in

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(concurrency):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None

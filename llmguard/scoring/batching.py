"""Lets concurrent callers share one trip to the store."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Whatever is submitted while one batch is under way makes up the next, so a lone caller never waits."""

    def __init__(self, work: Callable[[list[Item]], Awaitable[Sequence[Result]]]) -> None:
        """`work` gives a result for each item. If it raises, so does every caller in that batch."""
        self._work = work
        self._turn = asyncio.Lock()
        self._next: tuple[list[Item], asyncio.Task[Sequence[Result]]] | None = None

    async def submit(self, item: Item) -> Result:
        if self._next is None:
            items: list[Item] = []
            self._next = items, asyncio.create_task(self._run(items))
        items, task = self._next
        place = len(items)
        items.append(item)
        return (await asyncio.shield(task))[place]

    async def _run(self, items: list[Item]) -> Sequence[Result]:
        async with self._turn:
            self._next = None
            return await self._work(items)

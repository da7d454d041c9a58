"""Limits the calls in flight, and lowers the limit for a server that cannot hold them all."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# Raising the limit too far fails every call in flight, so it is tried seldom.
SUCCESSES_TO_RAISE = 100


class ConcurrencyLimit:
    def __init__(self, highest: int) -> None:
        self.limit = self._highest = highest
        self._in_flight = 0
        self._successes = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[int]:
        """Waits for room, first come first served. Gives the limit under which the call starts."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
            yield self.limit
        finally:
            if not turn.cancelled():
                self._in_flight -= 1
                self._admit()

    def lower(self, too_high: int) -> None:
        """Halves a limit that proved too high. Calls that failed together lower it only once."""
        self.limit, self._successes = min(self.limit, max(too_high // 2, 1)), 0

    def succeeded(self) -> None:
        self._successes += 1
        if self._successes >= SUCCESSES_TO_RAISE:
            self.limit, self._successes = min(self.limit + 1, self._highest), 0

    def _admit(self) -> None:
        while self._waiting and self._in_flight < self.limit:
            if not (turn := self._waiting.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)

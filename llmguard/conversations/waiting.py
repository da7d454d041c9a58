"""Calls that wait to be linked, because what they continue may have gone through another process."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from llmguard.conversations.fingerprints import Fingerprints
from llmguard.conversations.index import LinkIndex
from llmguard.exchange import Exchange

WAIT_SECONDS = 1  # for a parent that no process has mentioned, though each has written since
LONGEST_WAIT = 30  # for one that is waiting too, or for a process that is silent
WAITING_BYTES = 32 * 2**20
CALL_OVERHEAD = 4000

Notice = tuple[str, list[int]]  # a waiting call's id, and the keys that it will be known by


class Call(Struct, gc=False):
    exchange: Exchange
    prints: Fingerprints
    since: float
    is_announced: bool = False


class WaitingCalls:
    def __init__(self, index: LinkIndex) -> None:
        self._index = index
        self._calls: dict[int, Call] = {}  # the oldest first
        self._bytes = 0
        self._elsewhere: dict[str, tuple[float, list[int]]] = {}

    def __len__(self) -> int:
        return len(self._calls)

    @property
    def any_elsewhere(self) -> bool:
        return bool(self._elsewhere)

    def add(self, call: Call) -> None:
        self._calls[id(call)] = call
        self._bytes += call.prints.size + CALL_OVERHEAD

    def notices(self) -> list[Notice]:
        """For the calls that other processes have not been told of."""
        new = [call for call in self._calls.values() if not call.is_announced]
        for call in new:
            call.is_announced = True
        return [(call.exchange.id, call.prints.keys) for call in new]

    def expect(self, notices: Sequence[Notice], time: float) -> None:
        self._elsewhere.update((name, (time, keys)) for name, keys in notices)

    def forget_stale(self, now: float) -> None:
        """A process may have died with calls waiting."""
        self._elsewhere = {name: e for name, e in self._elsewhere.items() if now - e[0] < LONGEST_WAIT}

    def arrived(self, name: str) -> None:
        self._elsewhere.pop(name, None)

    def take_ready(self, now: float, all_wrote_since: float) -> Iterator[Call]:
        """Link each before taking the next, which may be its child."""
        expected = {key for _, keys in self._elsewhere.values() for key in keys}
        for call in list(self._calls.values()):
            if self._is_ready(call, expected, now, all_wrote_since):
                yield self._take(call)
            else:
                expected.update(call.prints.keys)

    def take_excess(self) -> Iterator[Call]:
        while self._bytes > WAITING_BYTES:
            yield self._take(next(iter(self._calls.values())))

    def take_all(self) -> Iterator[Call]:
        return map(self._take, list(self._calls.values()))

    def _take(self, call: Call) -> Call:
        self._bytes -= call.prints.size + CALL_OVERHEAD
        return self._calls.pop(id(call))

    def _is_ready(self, call: Call, expected: set[int], now: float, all_wrote_since: float) -> bool:
        parents = call.prints.parents
        if not parents or self._index.has_free(parents[0]):
            return True
        is_unknown = expected.isdisjoint(parents) and all_wrote_since > call.since + WAIT_SECONDS
        return is_unknown or now - call.since > LONGEST_WAIT

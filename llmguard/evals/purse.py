"""Every call that a run pays for goes through here: resuming, the spending cap and giving up."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from llmguard.config.evals import EvalSettings
from llmguard.evals.journal import Journal
from llmguard.evals.run import Spend

T = TypeVar("T")

GIVE_UP_AFTER = 3  # cases in a row that one service failed
UNUSABLE_TRIAL = 20  # replies, none of them usable, after which more would be a waste


class NotMeasured(Exception):
    """A case could not be run, which says nothing about its quality.

    The message is ours and goes into the run file. `detail` is another's, and is only shown.
    """

    def __init__(self, message: str, detail: str = "", *, lasting: bool = False) -> None:
        super().__init__(message)
        self.detail = detail
        self.lasting = lasting  # the next case would fare the same


class Bought(Struct, Generic[T]):
    value: T
    spend: Spend
    usable: bool = True


class Purse:
    def __init__(self, settings: EvalSettings, journal: Journal) -> None:
        self.spent = Spend()
        self.details: dict[str, str] = {}  # the first of each kind of failure
        self._settings = settings
        self._journal = journal
        self._dearest: dict[str, Spend] = {}
        self._in_flight = Counter[str]()
        self._failures = Counter[str]()
        self._unusable = Counter[str]()
        self._has_worked: set[str] = set()
        self._given_up: dict[str, str] = {}
        self._settled = asyncio.Condition()

    async def buy(
        self, service: str, key: str, kind: type[Bought[T]], call: Callable[[], Awaitable[Bought[T]]]
    ) -> Bought[T]:
        """What the journal has under `key`, or else what `call` gives. Raises NotMeasured."""
        if bought := self._journal.get(key, kind):
            self._charge(service, bought.spend)
            self._has_worked.add(service)
            return bought
        await self._admit(service)
        try:
            bought = await call()
        except NotMeasured as error:
            self._fail(service, error)
            raise
        else:
            self._failures[service] = 0
            self._charge(service, bought.spend)
            if bought.usable:
                self._has_worked.add(service)
                self._journal.put(key, msgspec.json.encode(bought))
            elif service not in self._has_worked:
                self._unusable[service] += 1
                if self._unusable[service] >= UNUSABLE_TRIAL:
                    self._given_up[service] = f"none of the {service}'s first replies was usable"
            return bought
        finally:
            self._in_flight[service] -= 1
            async with self._settled:
                self._settled.notify_all()

    async def _admit(self, service: str) -> None:
        """Each call in flight is reckoned as dear as the dearest so far, so a service's first goes alone."""
        async with self._settled:
            while True:
                if service in self._given_up:
                    raise NotMeasured(self._given_up[service])
                if cap := self._cap_passed_by([service]):
                    raise NotMeasured(f"the run reached its cap of {cap}")
                probing = service not in self._dearest and self._in_flight[service]
                if not probing and not self._cap_passed_by([service, *self._in_flight.elements()]):
                    self._in_flight[service] += 1
                    return
                await self._settled.wait()

    def _cap_passed_by(self, services: Iterable[str]) -> str | None:
        expected = [self._dearest.get(service) or Spend(calls=1) for service in services]
        dollars, calls = self._settings.max_cost, self._settings.max_calls
        if round(self.spent.dollars + sum(spend.dollars for spend in expected), 9) > dollars:
            return f"${dollars:g}, which --max-cost raises"
        if calls and self.spent.calls + sum(spend.calls for spend in expected) > calls:
            return f"{calls:,} calls, which --max-calls raises"
        return None

    def _charge(self, service: str, spend: Spend) -> None:
        self.spent.dollars += spend.dollars
        self.spent.calls += spend.calls
        self.spent.unpriced += spend.unpriced
        dearest = self._dearest.setdefault(service, Spend())
        dearest.dollars, dearest.calls = max(dearest.dollars, spend.dollars), max(dearest.calls, spend.calls)

    def _fail(self, service: str, error: NotMeasured) -> None:
        self._charge(service, Spend())
        self.details.setdefault(str(error), error.detail)
        self._failures[service] += 1
        if error.lasting or self._failures[service] >= GIVE_UP_AFTER:
            self._given_up.setdefault(service, str(error))


def spend_of(cost: float | None, calls: int = 1) -> Spend:
    return Spend(cost or 0.0, calls, calls if cost is None else 0)


async def each(items: Iterable[T], work: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    """Takes an item only when a worker is free, so that few are in memory."""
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

"""The cap on what one run spends: `--max-cost` and `--max-calls`."""

import asyncio
import time
from collections import Counter

import msgspec
from msgspec import Struct, field

from llmguard import display
from llmguard.config.evals import EvalSettings
from llmguard.evals.journal import Journal
from llmguard.llm.errors import BudgetSpent
from llmguard.llm.spend import Charge, Spend

SLOW_FAILURE = 10  # seconds


class _Call(Struct):
    account: str
    estimate: float
    started: float = field(default_factory=time.monotonic)


class _Totals(Struct):
    spent: Spend = field(default_factory=Spend)
    highest_cost: dict[str, float] = field(default_factory=dict)  # of one successful call, by account


class RunBudget:
    """Lets a call start only if the cap leaves room for it and for all that are in flight.

    An account is one model in one role, such as the judge. Until one of its calls has succeeded and
    so shown what they cost, they are made one at a time. The totals are kept in the journal under
    `key`, so a resumed run starts from what it has spent.
    """

    def __init__(self, settings: EvalSettings, journal: Journal, key: str) -> None:
        self._max_cost, self._max_calls = settings.max_cost, settings.max_calls
        self._journal, self._key = journal, f"spent-{key}"
        self._totals = journal.get(self._key, _Totals) or _Totals()
        self._in_flight: dict[int, _Call] = {}
        self._slow_failures = Counter[str]()
        self._settled = asyncio.Event()

    @property
    def spent(self) -> Spend:
        return self._totals.spent

    def notes(self) -> list[str]:
        spent = self.spent
        if spent.estimated:
            return [
                f"Calls that reported no cost count as {display.dollars(spent.estimated)} toward --max-cost."
            ]
        if spent.unpriced and not self._max_calls:
            return [f"{spent.unpriced:,} calls have no known price, so only --max-calls would limit them."]
        return []

    async def wait_for_room(self, account: str, charge: Charge) -> None:
        """Raises BudgetSpent. Call `reserve` next, with no `await` in between."""
        while not self._has_room(account, charge):
            if not self._in_flight:
                # An estimate allows for a long answer, so it alone does not end the run.
                self._require_room_for_one(account)
                break
            await self._settled.wait()

    def reserve(self, account: str, charge: Charge) -> None:
        self._in_flight[id(charge)] = _Call(account, charge.estimate or 0)
        self._record(charge.reservation)

    def settle(self, charge: Charge) -> None:
        call = self._in_flight.pop(id(charge))
        self._settled.set()
        self._settled.clear()
        if charge.failed and time.monotonic() - call.started > SLOW_FAILURE:
            self._slow_failures[call.account] += 1
        # A priced model that charged nothing did no work, which says nothing about its next call.
        if not charge.failed and not (charge.cost == 0 and charge.estimate):
            cost = call.estimate if charge.cost is None else charge.cost
            self._totals.highest_cost[call.account] = max(self._highest_cost(call.account), cost)
        refused_for_free = charge.failed and charge.cost == 0
        self._record(charge.correction + Spend(calls=-1 if refused_for_free else 0))

    def _record(self, change: Spend) -> None:
        self._totals.spent += change
        self._journal.put(self._key, msgspec.json.encode(self._totals))

    def _highest_cost(self, account: str) -> float:
        return self._totals.highest_cost.get(account, 0.0)

    def _has_room(self, account: str, charge: Charge) -> bool:
        in_flight = self._in_flight.values()
        if account not in self._totals.highest_cost:
            # Each slow failure allows one more at once, or giving up on a silent server would take hours.
            allowed = 1 + self._slow_failures[account]
            if sum(call.account == account for call in in_flight) >= allowed:
                return False
        # The estimates of the calls in flight are already in `charged`.
        expected = self.spent.charged + max(charge.estimate or 0, self._highest_cost(account))
        expected += sum(max(self._highest_cost(call.account) - call.estimate, 0) for call in in_flight)
        return round(expected, 9) <= self._max_cost and not self._is_out_of_calls()

    def _require_room_for_one(self, account: str) -> None:
        if self._is_out_of_calls():
            raise BudgetSpent(
                f"the run reached its cap of {self._max_calls:,} calls, which --max-calls raises"
            )
        left = round(self._max_cost - self.spent.charged, 9)
        if left <= 0 or left < self._highest_cost(account):
            raise BudgetSpent(f"the run reached its cap of ${self._max_cost:g}, which --max-cost raises")

    def _is_out_of_calls(self) -> bool:
        return self._max_calls is not None and self.spent.calls >= self._max_calls

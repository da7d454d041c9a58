"""The spend meter. A call is recorded before it is made, and corrected once its cost is known."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import Struct, field


class Spend(Struct, frozen=True):
    dollars: float = 0.0  # of the calls whose cost is known
    calls: int = 0
    unpriced: int = 0  # calls whose cost is unknown, for now or for good
    estimated: float = 0.0  # the dollars that a budget is charged for those

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            self.dollars + other.dollars,
            self.calls + other.calls,
            self.unpriced + other.unpriced,
            round(self.estimated + other.estimated, 12),  # so that taking an estimate back leaves zero
        )

    @property
    def cost(self) -> float | None:
        """The whole cost, or None if part of it is unknown."""
        return None if self.unpriced else self.dollars

    @property
    def charged(self) -> float:
        """The dollars that count against a budget."""
        return self.dollars + self.estimated

    def share_of(self, call_limit: int | None, dollar_limit: float | None) -> float:
        """The share that is used of whichever limit is nearer."""
        return max(
            self.calls / call_limit if call_limit else 0, self.charged / dollar_limit if dollar_limit else 0
        )


class Share(Struct, frozen=True):
    """The part of a budget that one kind of work may take."""

    name: str
    fraction: float = 1.0


class Charge(Struct):
    """One call to a model. Amounts are in US dollars, and None is unknown."""

    model: str
    estimate: float | None
    cost: float | None = None
    failed: bool = False  # if so, its cost says nothing about the next call's
    time: float = field(default_factory=time.time)
    share: Share | None = None

    @property
    def reservation(self) -> Spend:
        """What the call adds to a total before it is made."""
        return Spend(calls=1, unpriced=1, estimated=self.estimate or 0.0)

    @property
    def correction(self) -> Spend:
        """What it adds afterwards. If its cost stays unknown, the estimate stands."""
        if self.cost is None:
            return Spend()
        return Spend(dollars=self.cost, unpriced=-1, estimated=-(self.estimate or 0.0))


class Meter:
    """Adds up calls, and passes each on to its parent. A budget is a meter whose `reserve` can refuse."""

    def __init__(self, parent: "Meter | None" = None, share: Share | None = None) -> None:
        """Calls that pass through a meter with a `share` are charged to it."""
        self.spent = Spend()
        self._parent = parent
        self._share = share

    @asynccontextmanager
    async def charge(self, model: str, estimate: float | None = None) -> AsyncIterator[Charge]:
        """Make one call in this block, and set its `cost`. The call counts however the block ends."""
        charge = Charge(model, estimate)
        await self.reserve(charge)
        try:
            yield charge
        except BaseException:
            charge.failed = True
            raise
        finally:
            await self.settle(charge)

    async def reserve(self, charge: Charge) -> None:
        """Runs before the call. Raising prevents the call."""
        charge.share = charge.share or self._share
        if self._parent:
            await self._parent.reserve(charge)
        self.spent += charge.reservation

    async def settle(self, charge: Charge) -> None:
        """Runs once after each call that was reserved."""
        self.spent += charge.correction
        if self._parent:
            await self._parent.settle(charge)

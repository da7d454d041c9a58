"""A run's calls to its target, retriever and judge: metered, never repeated, and stopped in an outage."""

from collections.abc import Awaitable, Callable
from typing import Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from llmguard.evals.budget import RunBudget
from llmguard.evals.journal import Journal
from llmguard.llm.errors import BudgetSpent, ModelError, ModelUnavailable
from llmguard.llm.spend import Charge, Meter

T = TypeVar("T")
Role = Literal["target", "retriever", "judge", "scorer"]

GIVE_UP_AFTER = 3  # failures in a row
MOST_UNUSABLE = 20  # replies from a service that has not yet given a usable one


class NotMeasured(Exception):
    """A case could not be run, which says nothing about its quality.

    The message is ours and goes into the run file. `detail` is text from elsewhere, and is only printed.
    """

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


class CallResult(Struct, Generic[T]):
    value: T
    cost: float | None = None  # US dollars; None is unknown
    usable: bool = True  # an unusable result is not kept, so a resumed run asks again


class _Service(Meter):
    """The meter and the health of one role."""

    def __init__(self, role: Role, budget: RunBudget) -> None:
        super().__init__()
        self._role, self._budget = role, budget
        self._failures = self._unusable = 0
        self._has_worked = False
        self.given_up = ""  # why no more calls are made

    async def reserve(self, charge: Charge) -> None:
        await self._budget.wait_for_room(self._account(charge), charge)
        self.require_alive()  # it may have been given up on during the wait
        self._budget.reserve(self._account(charge), charge)

    async def settle(self, charge: Charge) -> None:
        self._budget.settle(charge)

    def require_alive(self) -> None:
        if self.given_up:
            raise NotMeasured(self.given_up)

    def replied(self, *, usable: bool) -> None:
        self._failures = 0
        self._has_worked |= usable
        self._unusable += not usable
        if not self._has_worked and self._unusable >= MOST_UNUSABLE:
            self.given_up = f"none of the {self._role}'s first replies was usable"

    def failed(self, error: Exception) -> None:
        self._failures += 1
        hopeless = isinstance(error, ModelUnavailable) and (error.lasting or error.reason == "unreachable")
        if hopeless or self._failures >= GIVE_UP_AFTER:
            self.given_up = self.given_up or str(error)

    def _account(self, charge: Charge) -> str:
        return f"{self._role} {charge.model}"


class Calls:
    def __init__(self, budget: RunBudget, journal: Journal) -> None:
        self.budget = budget
        self.reused = 0  # results that came from the journal
        self.stopped = ""  # why no further case can be run: the cap, or an outage
        self.details: dict[str, str] = {}  # of the first failure with each message
        self._journal = journal
        self._services: dict[Role, _Service] = {}

    def notes(self) -> list[str]:
        notes = self.budget.notes()
        if self.reused:
            notes.append(f"Resumed: {self.reused:,} results come from an earlier try. --fresh starts over.")
        return notes

    def meter(self, role: Role) -> Meter:
        """For calls that count toward the caps but are not kept in the journal."""
        return Meter(self._service(role))

    def _service(self, role: Role) -> _Service:
        return self._services.setdefault(role, _Service(role, self.budget))

    async def make(
        self,
        role: Role,
        key: str,
        kind: type[CallResult[T]],
        call: Callable[[Meter], Awaitable[CallResult[T]]],
    ) -> CallResult[T]:
        """The journal's result under `key`, or else that of `call`. Raises NotMeasured."""
        service = self._service(role)
        key = f"{role}-{key}"
        if result := self._journal.get(key, kind):
            self.reused += 1
            service.replied(usable=True)
            return result
        service.require_alive()
        try:
            result = await call(Meter(service))
        except BudgetSpent as error:
            self.stopped = str(error)
            raise NotMeasured(str(error)) from None
        except (ModelError, NotMeasured) as error:
            service.failed(error)
            self.stopped = self.stopped or service.given_up
            self.details.setdefault(str(error), error.detail)
            raise NotMeasured(str(error)) from None
        service.replied(usable=result.usable)
        self.stopped = self.stopped or service.given_up
        if result.usable:
            self._journal.put(key, msgspec.json.encode(result))
        return result

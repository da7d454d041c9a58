"""What a kind of job implements. The dispatcher provides leases, retries and the circuit breaker."""

from abc import ABC, abstractmethod

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.llm.spend import Meter
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.store.jobs import Job


class JobResult(Struct, frozen=True):
    scores: list[Score]
    failed: bool = False  # `llmguard judge retry` queues a failed job again
    input: str | None = None  # a hash of the scorer's input, if the same input may reuse these scores


class Scorer(ABC):
    """Does the jobs whose key has its name. Queue them with `store.jobs.schedule`."""

    name: str
    share = 1.0  # the most of the daily budget that it may take; its other jobs wait for the next day

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    async def admit(self) -> bool:
        """Queues or deletes a batch of its `new` jobs, if it has such jobs. True if more may be waiting."""
        return False

    @abstractmethod
    async def score(self, job: Job, exchange: Exchange, meter: Meter) -> JobResult:
        """Runs outside any transaction, and makes every call to a model through `meter`.

        If it raises, the job is tried again later. ModelUnavailable also counts towards the circuit breaker.
        """

    def give_up(self, exchange: Exchange, reason: str) -> JobResult:
        """The result of a job that has used up its attempts."""
        return JobResult([], failed=True)

    async def save(
        self, connection: AsyncConnection, job: Job, exchange: Exchange, scores: list[Score]
    ) -> None:
        """Runs in the transaction that completes the job, and only if the job is still this worker's."""
        if scores:
            await self.runtime.add_scores(connection, exchange, scores, job.weight)

    def saved(self, job: Job, exchange: Exchange, scores: list[Score]) -> None:  # noqa: B027
        """Runs once that transaction has committed, which makes it the place for metrics."""

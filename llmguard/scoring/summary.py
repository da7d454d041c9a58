"""What the judge is doing and has spent, as any process can read it from the store."""

import time

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import display
from llmguard.config import Settings
from llmguard.judge.model import WORDING
from llmguard.llm.errors import BudgetSpent
from llmguard.scoring.admission import LIVE
from llmguard.scoring.budget import BUDGET_SPENT
from llmguard.scoring.shared_state import Heartbeat, last_heartbeat
from llmguard.store import budget, jobs


class JudgeSummary(Struct, frozen=True):
    model: str | None
    state: str  # one of telemetry.judge.STATES
    why: str
    queued: int = 0
    oldest_seconds: float = 0.0
    failed: int = 0
    last_failure: str | None = None
    probability: float = 1.0  # of a stored exchange being judged, just now
    calls: int = 0
    dollars: float | None = None  # of the calls whose cost is known
    unpriced_calls: int = 0
    call_limit: int | None = None
    dollar_limit: float | None = None
    budget_used: float = 0.0

    @property
    def spend(self) -> str:
        calls = f"{self.calls:,}" + (f" of {self.call_limit:,}" if self.call_limit else "") + " calls today"
        if self.dollars is None:
            return f"{calls}, cost unknown" if self.calls else calls
        limit = f" of {display.dollars(self.dollar_limit)}" if self.dollar_limit else ""
        unknown = f", and {self.unpriced_calls:,} calls of unknown cost" if self.unpriced_calls else ""
        return f"{calls}, {display.dollars(self.dollars)}{limit}{unknown}"


async def summarise(connection: AsyncConnection, settings: Settings) -> JudgeSummary:
    now, judge = time.time(), settings.judge
    heartbeat = await last_heartbeat(connection)
    if judge.model and not (heartbeat and heartbeat.is_fresh(now)):
        heartbeat = Heartbeat(judge.model, judge.call_limit, judge.daily_dollars)
    if heartbeat is None:
        return JudgeSummary(None, "off", "no judge model is named; turn it on with --judge-model")
    backlog, spend = await jobs.backlog(connection, LIVE), await budget.spent(connection, now)
    used = spend.share_of(heartbeat.call_limit, heartbeat.dollar_limit)
    priced = spend.dollars > 0 or (spend.calls > 0 and not spend.unpriced)
    return JudgeSummary(
        heartbeat.model,
        *_state(heartbeat, backlog.waiting, used, settings, now),
        queued=backlog.waiting,
        oldest_seconds=max(now - (backlog.oldest or now), 0),
        failed=backlog.failed,
        last_failure=await jobs.last_failure(connection, LIVE) if backlog.failed else None,
        probability=heartbeat.probability,
        calls=spend.calls,
        dollars=spend.dollars if priced else None,
        unpriced_calls=spend.unpriced,
        call_limit=heartbeat.call_limit,
        dollar_limit=heartbeat.dollar_limit,
        budget_used=used,
    )


def _state(
    heartbeat: Heartbeat, waiting: int, used: float, settings: Settings, now: float
) -> tuple[str, str]:
    if not heartbeat.is_fresh(now):
        return (
            "stopped",
            "no process is running the judge; start `llmguard serve` or `llmguard worker` with it",
        )
    if used >= 1 or (heartbeat.probability == 0 and used > 0.9):
        return BudgetSpent.REASON, BUDGET_SPENT
    if heartbeat.fault and waiting:
        spent = heartbeat.fault == BudgetSpent.REASON
        return heartbeat.fault, BUDGET_SPENT if spent else WORDING.advice(heartbeat.fault)
    if waiting:
        return "working", f"{waiting:,} in the queue"
    if settings.sample_rate == 0:
        return "idle", "the sample rate is 0, so only check failures are stored and judged"
    if heartbeat.probability < 0.99:
        share = display.percent(heartbeat.probability)
        return "idle", f"the queue is empty; to keep to the budget, it takes {share} of the sample"
    return "idle", "the queue is empty; it is waiting for traffic"

"""What the judge is doing and has spent, as any process can read it from the store."""

import time

import msgspec
from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.judge import BudgetSpent
from llmguard.judge.faults import ADVICE
from llmguard.store import budget, jobs, state

REPORT = "judge_report"
REPORT_SECONDS = 10


class Report(Struct, frozen=True):
    """A worker's last word. Others need it, since the judge may be set up only in that worker's flags."""

    model: str
    call_limit: int | None
    dollar_limit: float | None
    fault: str | None = None
    probability: float = 1.0
    time: float = 0.0

    def is_fresh(self, now: float) -> bool:
        return now - self.time < 3 * REPORT_SECONDS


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
        limit = f" of ${self.dollar_limit:,.2f}" if self.dollar_limit else ""
        unknown = f", and {self.unpriced_calls:,} calls of unknown cost" if self.unpriced_calls else ""
        return f"{calls}, ${self.dollars:,.{2 if self.dollars >= 0.1 else 4}f}{limit}{unknown}"


async def last_report(connection: AsyncConnection) -> Report | None:
    found = await state.get(connection, REPORT)
    return msgspec.convert(found, Report) if found else None


async def summarise(connection: AsyncConnection, settings: Settings) -> JudgeSummary:
    now, judge = time.time(), settings.judge
    report = await last_report(connection)
    if judge.model and not (report and report.is_fresh(now)):
        report = Report(judge.model, judge.call_limit, judge.daily_dollars)
    if report is None:
        return JudgeSummary(None, "off", "no judge model is named; turn it on with --judge-model")
    backlog, spend = await jobs.backlog(connection), await budget.spent(connection, now)
    used = spend.share_of(report.call_limit, report.dollar_limit)
    priced = spend.dollars > 0 or (spend.calls > 0 and not spend.unpriced_calls)
    return JudgeSummary(
        report.model,
        *_state(report, backlog.waiting, used, settings, now),
        queued=backlog.waiting,
        oldest_seconds=max(now - (backlog.oldest or now), 0),
        failed=backlog.failed,
        last_failure=await jobs.last_failure(connection) if backlog.failed else None,
        probability=report.probability,
        calls=spend.calls,
        dollars=spend.dollars if priced else None,
        unpriced_calls=spend.unpriced_calls,
        call_limit=report.call_limit,
        dollar_limit=report.dollar_limit,
        budget_used=used,
    )


def _state(report: Report, waiting: int, used: float, settings: Settings, now: float) -> tuple[str, str]:
    if not report.is_fresh(now):
        return (
            "stopped",
            "no process is running the judge; start `llmguard serve` or `llmguard worker` with it",
        )
    if used >= 1 or (report.probability == 0 and used > 0.9):
        return BudgetSpent.REASON, ADVICE[BudgetSpent.REASON]
    if report.fault and waiting:
        return report.fault, ADVICE[report.fault]
    if waiting:
        return "working", f"{waiting:,} in the queue"
    if settings.sample_rate == 0:
        return "idle", "the sample rate is 0, so only check failures are stored and judged"
    if report.probability < 0.99:
        return (
            "idle",
            f"the queue is empty; to keep to the budget, it takes {report.probability:.0%} of the sample",
        )
    return "idle", "the queue is empty; it is waiting for traffic"

"""Quality, incidents, queues and spend, read from the store."""

import time
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.capture.traffic import (
    REJECTED_SIGNATURES,
    SPANS_WITHOUT_TEXT,
    STREAMS_WITHOUT_USAGE,
    UNINSPECTED_PATHS,
)
from llmguard.config import Settings
from llmguard.diagnose import context
from llmguard.display import percent, when
from llmguard.drift import status as drift
from llmguard.notify import wording
from llmguard.periods import HOUR
from llmguard.quality import signals
from llmguard.scoring.summary import JudgeSummary, summarise
from llmguard.stats.estimate import Estimate
from llmguard.store import alarms, incidents, reloads, review_queue, state
from llmguard.text import printable, table

MOST_ROWS = 20


class Level(Struct):
    source: str
    name: str
    version: str
    measure: str  # `score` on the scale, or the share that is `positive` or `failing`
    scale: tuple[int, int]
    estimate: Estimate
    unreliable: str | None  # why, if the judge misses most planted faults on this criterion


class Status(Struct):
    hours: float
    quality: list[Level]
    incidents: list[dict[str, Any]]
    alarms: list[dict[str, Any]]
    drift: list[drift.SignalStatus]
    judge: JudgeSummary
    context: dict[str, context.ContextFound]  # by app
    review_queue: int
    reload_problems: dict[str, reloads.Problem]  # by host and admin port
    uninspected_paths: dict[str, int]
    streams_without_usage: dict[str, int]  # by app
    spans_without_text: dict[str, int]  # by app, with the setting that turns text on
    rejected_signatures: dict[str, int]  # by cause


async def read(connection: AsyncConnection, settings: Settings, hours: float) -> Status:
    levels = (await signals.read(connection, time.time() - hours * HOUR, None)).signals
    return Status(
        hours=hours,
        quality=[
            Level(s.source, s.name, s.version, s.measure, s.scale, s.level, s.unreliable) for s in levels
        ],
        incidents=[wording.incident_json(incident) for incident in await incidents.active(connection)],
        alarms=[wording.as_json(alarm) for alarm in await alarms.active(connection)],
        drift=await drift.read(connection, settings),
        judge=await summarise(connection, settings),
        context=await context.read(connection, settings.judge, time.time() - hours * HOUR),
        review_queue=(await review_queue.size(connection)).items,
        reload_problems=await reloads.read(connection),
        uninspected_paths=await state.get(connection, UNINSPECTED_PATHS) or {},
        streams_without_usage=await state.get(connection, STREAMS_WITHOUT_USAGE) or {},
        spans_without_text=await state.get(connection, SPANS_WITHOUT_TEXT) or {},
        rejected_signatures=await state.get(connection, REJECTED_SIGNATURES) or {},
    )


def describe(status: Status) -> str:
    sections = {
        "Config": "\n".join(_reload_problem(*item) for item in status.reload_problems.items()),
        f"Quality in the last {status.hours:g} hours": _quality(status.quality),
        "Incidents": "\n".join(map(_incident, status.incidents)) or "none",
        "Drift": _drift(status.drift),
        "Judge": "\n".join(_judge(status.judge)),
        "Retrieved context found, which faithfulness needs": context.describe(status.context),
        "Review queue": f"{status.review_queue:,} waiting",
        "Passed uninspected, since the path is not that of a known format": _counts(status.uninspected_paths),
        "Streams with no usage, so no tokens or cost; send stream_options: {include_usage: true}": _counts(
            status.streams_without_usage
        ),
        "Model spans with no text, so not checked or judged": _causes(status.spans_without_text),
        "Requests whose AWS signature the upstream rejected": _causes(status.rejected_signatures),
    }
    blocks = [f"{title}\n{text}".replace("\n", "\n  ") for title, text in sections.items() if text]
    return printable("\n\n".join(blocks))


def _reload_problem(process: str, problem: reloads.Problem) -> str:
    if problem.error:
        return f"{process} refused to reload at {when(problem.time)}: {problem.error}"
    return f"{process} needs a restart for the changes to {', '.join(problem.need_restart)}"


def _incident(incident: dict[str, Any]) -> str:
    up = [f"\n  {alarm['id']}  {alarm['summary']}" for alarm in incident["alarms"] if alarm["ended"] is None]
    return f"{incident['id']}  {incident['headline']}{''.join(up)}"


def _quality(levels: list[Level]) -> str:
    if not levels:
        return "no scores yet; send traffic through the proxy, and allow them some seconds to arrive"
    signals = [(level.source, level.name) for level in levels]
    rows = [("source", "signal", "level", "95% interval", "scores", "")]
    for level in levels:
        found = level.estimate
        if level.measure == "score":
            shown = f"{found.mean:.2f} of {level.scale[1]}", f"{found.low:.2f} to {found.high:.2f}"
        else:
            mean, low, high = (percent(share, 1) for share in (found.mean, found.low, found.high))
            shown = f"{mean} {level.measure}", f"{low} to {high}"
        version = f"version {level.version}" if signals.count((level.source, level.name)) > 1 else ""
        mark = f"UNRELIABLE: {level.unreliable}" if level.unreliable else ""
        rows.append((level.source, level.name, *shown, f"{found.count:,}", f"{version} {mark}"))
    return table(rows)


def _drift(watched: list[drift.SignalStatus]) -> str:
    order = ("alarm", "watching", "learning")
    shown = sorted(watched, key=lambda signal: (order.index(signal.state), signal.baseline))[:MOST_ROWS]
    more = f"\nand {len(watched) - MOST_ROWS} more, which --json lists" if len(watched) > MOST_ROWS else ""
    return table([(signal.app, signal.signal, signal.summary) for signal in shown]) + more


def _judge(judge: JudgeSummary) -> Iterator[str]:
    yield f"{judge.state.replace('_', ' ')}: {judge.why}"
    if judge.model is None:
        return
    yield f"model: {judge.model}"
    yield f"queue: {judge.queued:,}" + (
        f", the oldest for {judge.oldest_seconds:,.0f} s" if judge.queued else ""
    )
    yield f"spend: {judge.spend}"
    if judge.failed:
        latest = f" The latest: {judge.last_failure}" if judge.last_failure else ""
        yield f"failed: {judge.failed:,}, which `llmguard judge retry` queues again.{latest}"


def _causes(counts: dict[str, int]) -> str:
    return "\n".join([f"{count:,}  {cause}" for cause, count in counts.items()][:MOST_ROWS])


def _counts(counts: dict[str, int]) -> str:
    return table([(name, f"{count:,}") for name, count in counts.items()][:MOST_ROWS])

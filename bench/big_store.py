"""Builds a store of any size: two thousand varied exchanges go in as usual, and SQL copies them.

    python -m bench.big_store --data-dir DIR [--rows 1000000] [--database URL]

They are four weeks of conversations, all judged, with users' ratings and outcomes, reviews, golden cases,
findings and replays. Roll-ups and incidents go back a year. A million take about 6 GB, which is past the
default `retention.max_size`: raise it before serving them.
"""

import argparse
import asyncio
import time
from collections.abc import Iterator
from typing import Any

from sqlalchemy import BigInteger, Table, Text, bindparam, cast, column, func, insert, select, table, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bench.traffic import AGENT, APPS, MODELS, REFUSAL, Traffic
from llmguard import golden
from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.conversation import TASK_SUCCESS
from llmguard.conversations.tool_errors import ToolErrors
from llmguard.evals.replay.runner import Replay, ReplaySpec
from llmguard.exchange import Exchange
from llmguard.feedback import outcomes
from llmguard.findings import identity
from llmguard.findings.analysis import analyse
from llmguard.findings.observations import observe
from llmguard.findings.search import PERIOD
from llmguard.findings.vectors import text_vectors
from llmguard.judge import OVERALL, Rubric, load_rubrics
from llmguard.periods import DAY, HOUR, MINUTE
from llmguard.review.queue import ReviewQueue
from llmguard.review.service import ReviewService
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.stats.estimate import Sums
from llmguard.store import Store, alarms, findings, incidents, jobs, replays, reviews, rollups, users
from llmguard.store.conversations import conversations
from llmguard.store.exchanges import exchanges, scores
from llmguard.store.messages import messages

SEEDS = 2_000
DAYS = 28
INCIDENTS, REPLAYS, USERS = 300, 60, 50
OUTCOME = "resolved"
SIGNALS = (("judge", OVERALL), ("judge", "accuracy"), ("check", "refusal"), ("user", "regeneration"))


def _seeds(traffic: Traffic, start: int, gap: int) -> list[Exchange]:
    seeds: list[Exchange] = []
    while len(seeds) < SEEDS:
        seeds += traffic.conversation(start + len(seeds) * gap)
    return seeds[:SEEDS]


def _later_scores(traffic: Traffic, rubrics: dict[str, Rubric], ends_conversation: bool) -> Iterator[Score]:
    chance = traffic.chance
    [level] = chance.choices((1, 2, 3, 4, 5), (2, 3, 8, 37, 50))
    for name in ("accuracy", "helpfulness", *[TASK_SUCCESS] * ends_conversation):
        yield rubrics[name].score(level, traffic.text(15), "judge")
    yield Score(OVERALL, "judge", "scored", (level - 1) / 4, level > 3, None, "1", "judge", (1, 5))
    for name, share in (("feedback", 0.05), (OUTCOME, 0.5 * ends_conversation)):
        if chance.random() < share:
            liked = chance.random() < level / 5
            yield Score(name, "user", "scored", float(liked), liked, None if liked else traffic.text(6))


async def _store_seeds(runtime: Runtime, traffic: Traffic, seeds: list[Exchange]) -> None:
    checker, rubrics = Checker(runtime.settings.checks), load_rubrics(runtime.settings.judge)
    continued = {exchange.parent for exchange in seeds}
    for exchange in seeds:
        exchange.scores = checker.run(exchange)
    async with runtime.store.write() as connection:
        await runtime.add_exchanges(connection, seeds)
        await outcomes.admit_name(connection, OUTCOME)
        for exchange in seeds:
            given = list(
                _later_scores(traffic, rubrics, bool(exchange.parent) and exchange.id not in continued)
            )
            await runtime.add_scores(connection, exchange, given, 1 / exchange.probability)
            exchange.scores += given
        judged = [jobs.Candidate(jobs.JobKey(exchange.id, "judge"), exchange) for exchange in seeds]
        await jobs.schedule(connection, judged, seeds[0].time)
        await connection.execute(update(jobs.jobs).values(state="done", input=jobs.jobs.c.subject))
        for app in APPS:
            observations = [observe(exchange) for exchange in seeds if exchange.app == app]
            found = analyse(app, observations, seeds[-1].time, text_vectors)
            await identity.save(connection, app, found, time.time())


async def _add_peoples_work(runtime: Runtime, traffic: Traffic, seeds: list[Exchange]) -> None:
    async with runtime.store.write() as connection:
        for exchange in seeds[:200]:
            await golden.promote(connection, exchange, by="bench", reference=traffic.text(30))
        for number in range(USERS):
            await users.add(connection, f"user-{number}", "reviewer")
    service = ReviewService(runtime)
    for _ in range(150):
        if assignment := await service.next("bench"):
            await service.score(assignment.id, traffic.chance.choice((3, 4, 4, 5, 5)))


def candidate(question: str) -> str:
    """The target of a replay. It refuses one question in five."""
    return question if len(question) % 5 else REFUSAL


async def _add_replays(store: Store, settings: Settings) -> None:
    """One with as many cases as a replay takes by default, and earlier ones for the list."""
    target = settings.eval.model_copy(update={"target": "bench.big_store:candidate"})
    spec = ReplaySpec(min_cases=1000, use_judge=False)
    outcome = await Replay(spec, settings.model_copy(update={"eval": target}), store).run()
    async with store.write() as connection:
        body = await replays.get(connection, outcome.replay.id)
        for age in range(1, REPLAYS):
            await replays.add(connection, f"earlier-{age}", time.time() - age * DAY, body, {})


def _history(seeds: list[Exchange], traffic: Traffic) -> Iterator[tuple[float, rollups.Series, Sums]]:
    """Every minute of the last day, every hour of the last fortnight, and every day of the last year."""
    series: dict[rollups.Series, Sums] = {}
    for exchange in seeds:
        for score in exchange.scores:
            if (v := score.value) is not None:
                labels = (exchange.app, exchange.model, exchange.prompt)
                key = rollups.Series(score.source, score.name, rollups.version_of(score), *labels)
                one = Sums(1, 1, v, 1, v, v * v, not score.passed, *(score.scale or (None, None)))
                series.setdefault(key, Sums()).merge(one)
    now = time.time()
    for age in (*range(0, DAY, MINUTE), *range(DAY, 14 * DAY, HOUR), *range(14 * DAY, 365 * DAY, DAY)):
        yield from ((now - age, key, sums) for key, sums in series.items() if traffic.chance.random() < 0.9)


async def _add_incidents(connection: AsyncConnection) -> None:
    """About one a day. Two are open: `recent` began six hours ago, and `lasting` ten days ago."""
    now, apps = time.time(), list(APPS)
    past = [(f"past-{n}", apps[n % len(apps)], now - (n + 1) * DAY, 6 * HOUR) for n in range(INCIDENTS)]
    still_open = [("recent", apps[0], now - 6 * HOUR, None), ("lasting", AGENT, now - 10 * DAY, None)]
    for name, app, since, length in past + still_open:
        for number, (source, signal) in enumerate(SIGNALS):
            fall = {"since": since, "before": 0.85, "after": 0.7, "count": 900 - number}
            slice_ = {"source": source, "signal": signal, "app": app, "cause": {"model": MODELS[0]}}
            raised = {"kind": "quality", "version": "1/judge", "time": since + (length or now - since) / 2}
            alarm = alarms.Alarm(id=f"{name}-{signal}", **fall, **slice_, **raised)
            if length:
                alarm.ended, alarm.ending = since + length, "recovered"
            await alarms.put(connection, alarm)
            await (incidents.join if number else incidents.add)(connection, name, alarm)
    await connection.execute(update(incidents.incidents).values(announced="resolved"))


async def _snapshot(connection: AsyncConnection, original: Table, where: str = "true") -> Any:
    """Copying from a small table of its own keeps each copy as quick as the first."""
    name = f"seed_{original.name}"
    await connection.exec_driver_sql(
        f"CREATE TEMP TABLE {name} AS SELECT * FROM {original.name} WHERE {where}"
    )
    return table(name, *(column(c.name, c.type) for c in original.c if c.name != "seq")).c


async def _copy(connection: AsyncConnection, copies: int, seconds_apart: int) -> None:
    suffix, shift = bindparam("suffix", type_=Text), bindparam("shift", type_=BigInteger)

    async def copying(target: Table, suffixed: str, shifted: str = "", where: str = "true") -> Any:
        seeds = await _snapshot(connection, target, where)
        columns = dict(seeds.items())
        columns |= {name: seeds[name] + suffix for name in suffixed.split()}
        columns |= {name: seeds[name] + shift for name in shifted.split()}
        if target is exchanges:
            columns |= _copied_texts(seeds, suffix, shift)
        return insert(target).from_select(list(columns), select(*columns.values()))

    always = [
        await copying(exchanges, "id conversation session response_id", "time"),
        await copying(conversations, "id", "started ended"),
        await copying(messages, "conversation"),
        await copying(scores, "exchange_id", "time", "source != 'human'"),
        await copying(jobs.jobs, "subject exchange_id input", "time due"),
    ]
    # Findings and the review queue reach back two weeks.
    lately = [
        await copying(findings.members, "exchange_id", "time"),
        await copying(reviews.members, "exchange_id", where="kind = 'flagged'"),
    ]
    await connection.exec_driver_sql(f"UPDATE seed_{findings.members.name} SET example = NULL")
    for copy in range(1, copies + 1):
        for statement in always + lately * ((copies - copy) * seconds_apart < PERIOD):
            await connection.execute(statement, {"suffix": f"{copy:06x}", "shift": copy * seconds_apart})


def _copied_texts(seeds: Any, suffix: Any, shift: Any) -> dict[str, Any]:
    def written(moment: Any) -> Any:
        return '"time":' + cast(cast(moment, BigInteger), Text)

    body = func.replace(seeds.body, written(seeds.time), written(seeds.time + shift))
    body = func.replace(body, '","earlier_calls"', suffix + '","earlier_calls"')  # which follows `parent`
    for start in ('{"id":"' + seeds.id, '"conversation":"' + seeds.conversation):
        body = func.replace(body, start, start + suffix)
    return {"body": body, "trace": func.substr(seeds.trace, 1, 26, type_=Text) + suffix}


async def build(settings: Settings, rows: int) -> None:
    """Fills an empty store with `rows` exchanges, rounded down to a multiple of SEEDS."""
    traffic, gap = Traffic(), max(DAYS * DAY // rows, 1)
    seeds = _seeds(traffic, int(time.time()) - rows * gap - MINUTE, gap)
    review = settings.review.model_copy(update={"audit_rate": 0.15})
    async with Store(settings) as store:
        runtime = Runtime(settings.model_copy(update={"review": review}), store)
        runtime.stages = [ToolErrors(runtime), ReviewQueue(runtime)]
        await _store_seeds(runtime, traffic, seeds)
        await _add_peoples_work(runtime, traffic, seeds)
        await _add_replays(store, settings)
        async with store.write() as connection:
            if store.file:
                await connection.exec_driver_sql("PRAGMA cache_size=-1000000")
            await rollups.add(connection, _history(seeds, traffic))
            await rollups.compact(connection, time.time())
            await _add_incidents(connection)
            await _copy(connection, rows // SEEDS - 1, SEEDS * gap)
            if not store.file:  # as autovacuum would have by now
                await connection.exec_driver_sql("ANALYZE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-dir", required=True)
    parser.add_argument("--database")
    parser.add_argument("--rows", type=int, default=1_000_000)
    flags = parser.parse_args()
    asyncio.run(build(Settings(data_dir=flags.data_dir, database=flags.database), flags.rows))


if __name__ == "__main__":
    main()

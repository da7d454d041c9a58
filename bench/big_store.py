"""Builds a store of any size: a thousand varied exchanges go in as usual, and SQL copies them.

    python -m bench.big_store --data-dir DIR [--rows 1000000] [--database URL]

A million take about 5 GB, which is past the default `retention.max_size`: raise it before serving them.
"""

import argparse
import asyncio
import random
import re
import time
from collections.abc import Iterator
from typing import Any

from sqlalchemy import (
    BigInteger,
    Table,
    TableClause,
    Text,
    bindparam,
    cast,
    column,
    func,
    insert,
    select,
    table,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import golden
from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.exchange import Choice, Exchange, Message, ToolCall
from llmguard.judge import OVERALL, load_rubrics
from llmguard.periods import DAY, HOUR, MINUTE
from llmguard.review.queue import ReviewQueue
from llmguard.review.service import ReviewService
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.stats.estimate import Sums
from llmguard.store import Store, alarms, incidents, rollups
from llmguard.store.conversations import conversations
from llmguard.store.exchanges import exchanges, scores

SEEDS = 1_000
DAYS = 28
APPS = ("support", "search", "billing")
MODELS = ("model-a", "model-b")
PROMPTS = ("v1", "v2")
WORDS = re.findall(
    r"\w+",
    "order refund invoice delivery account password plan upgrade parcel address card payment receipt the a "
    "your our is was will can with from after before because and then please check send update within days",
)


def _text(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words)).capitalize() + "."


def _exchange(rng: random.Random, when: int) -> Exchange:
    answer = Choice(_text(rng, rng.randint(30, 120)), finish="stop", stop="complete")
    if (fault := rng.random()) < 0.03:
        answer.text = "I'm sorry, but I can't help with that request."
    elif fault < 0.06:
        answer.finish = answer.stop = "length"
    elif fault < 0.16:
        answer.tool_calls = (ToolCall("find_order", {"number": rng.randrange(10**6)}),)
    return Exchange(
        id=f"{rng.getrandbits(72):018x}",
        time=float(when),
        format="openai-chat",
        app=rng.choice(APPS),
        model=rng.choice(MODELS),
        prompt=rng.choice(PROMPTS),
        messages=[Message("system", _text(rng, 60)), Message("user", _text(rng, rng.randint(8, 40)))],
        choices=[answer],
        input_tokens=rng.randint(90, 200),
        output_tokens=rng.randint(40, 160),
        latency=rng.uniform(0.3, 3),
        probability=1.0,
    )


def _judged(rng: random.Random, settings: Settings) -> Iterator[list[Score]]:
    rubrics = load_rubrics(settings.judge)
    while True:
        level = rng.choices((1, 2, 3, 4, 5), (2, 3, 8, 37, 50))[0]
        given = [rubrics[name].score(level, _text(rng, 10), "judge") for name in ("accuracy", "helpfulness")]
        yield [
            *given,
            Score(OVERALL, "judge", "scored", given[0].value, level > 3, None, "1", "judge", (1, 5)),
        ]


async def _snapshot(connection: AsyncConnection, original: Table, where: str) -> TableClause:
    """Copying from a small table of its own keeps each copy as quick as the first."""
    name = f"seed_{original.name}"
    await connection.exec_driver_sql(
        f"CREATE TEMP TABLE {name} AS SELECT * FROM {original.name} WHERE {where}"
    )
    return table(name, *(column(c.name, c.type) for c in original.c if c.name != "seq"))


async def _copy(connection: AsyncConnection, copies: int, seconds_apart: int) -> None:
    suffix, shift = bindparam("suffix", type_=Text), bindparam("shift", type_=BigInteger)
    e = (await _snapshot(connection, exchanges, "true")).c
    c = (await _snapshot(connection, conversations, "true")).c
    s = (await _snapshot(connection, scores, "source != 'human'")).c

    def written(moment: Any) -> Any:
        return '"time":' + cast(cast(moment, BigInteger), Text)

    def copying(target: Table, seeds: Any, **changed: Any) -> Any:
        columns = dict(seeds.items()) | changed
        return insert(target).from_select(list(columns), select(*columns.values()))

    body = func.replace(func.replace(e.body, e.id, e.id + suffix), written(e.time), written(e.time + shift))
    statements = (
        copying(exchanges, e, id=e.id + suffix, conversation=e.id + suffix, time=e.time + shift, body=body),
        copying(conversations, c, id=c.id + suffix, started=c.started + shift, ended=c.ended + shift),
        copying(scores, s, exchange_id=s.exchange_id + suffix, time=s.time + shift),
    )
    for copy in range(1, copies + 1):
        for statement in statements:
            await connection.execute(statement, {"suffix": f"{copy:06x}", "shift": copy * seconds_apart})


def _history(seeds: list[Exchange], rng: random.Random) -> Iterator[tuple[float, rollups.Series, Sums]]:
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
        yield from ((now - age, key, sums) for key, sums in series.items() if rng.random() < 0.9)


def _alarm(like: Exchange) -> alarms.Alarm:
    now, signal = time.time(), {"source": "judge", "signal": OVERALL, "version": "1/judge", "app": like.app}
    change = {"time": now - HOUR, "since": now - 6 * HOUR, "before": 0.85, "after": 0.7, "count": 900}
    return alarms.Alarm(id="bench", kind="quality", cause={"model": like.model}, **signal, **change)


async def build(settings: Settings, rows: int) -> None:
    """Fill an empty store with `rows` judged exchanges (in whole thousands), roll-ups, reviews and cases."""
    rng = random.Random(0)
    gap = max(DAYS * DAY // rows, 1)
    seeds = [_exchange(rng, int(time.time()) - (rows - n) * gap) for n in range(SEEDS)]
    checker = Checker(settings.checks)
    for exchange in seeds:
        exchange.scores = checker.run(exchange)
    review = settings.review.model_copy(update={"audit_rate": 0.3})
    async with Store(settings) as store:
        runtime = Runtime(settings.model_copy(update={"review": review}), store)
        runtime.stages = [ReviewQueue(runtime)]
        async with store.write() as connection:
            await runtime.add_exchanges(connection, seeds)
            for exchange, given in zip(seeds, _judged(rng, settings), strict=False):
                await runtime.add_scores(connection, exchange, given, 1.0)
                exchange.scores += given
            for exchange in seeds[:200]:
                await golden.promote(connection, exchange, by="bench", reference=_text(rng, 30))
            await rollups.add(connection, _history(seeds, rng))
            await rollups.compact(connection, time.time())
            alarm = _alarm(seeds[0])
            await alarms.put(connection, alarm)
            await incidents.add(connection, "bench", alarm)
        reviews = ReviewService(runtime)
        for _ in range(150):
            if assignment := await reviews.next("bench"):
                await reviews.score(assignment.id, rng.choice((3, 4, 4, 5, 5)))
        async with store.write() as connection:
            if store.file:
                await connection.exec_driver_sql("PRAGMA cache_size=-500000")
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

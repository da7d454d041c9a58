"""A replay in the store, for the console, and its worse cases in the golden set.

Every text sits in a row that is deleted with its exchange, so erasure and retention reach it.
"""

from collections.abc import Collection
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import golden
from llmguard.evals.changes import CaseChange
from llmguard.evals.compare import Comparison
from llmguard.evals.outcome import Outcome
from llmguard.evals.run import RecordedRun, Run
from llmguard.exchange import Choice
from llmguard.score import Score
from llmguard.store import Store, exchanges, replays


class _Case(Struct, omit_defaults=True):
    """The request and the stored answer are read from the exchange itself."""

    change: CaseChange
    changed: bool
    base_scores: list[Score]
    new_scores: list[Score]
    new_choices: list[Choice]
    topics: dict[int, str]  # the titles of those that it is in, by their place in the list


async def save(store: Store, outcome: Outcome, base: RecordedRun, new: RecordedRun) -> None:
    comparison, result = outcome.comparison, outcome.replay
    assert comparison and result
    cases = {}
    for position, change in enumerate(comparison.cases):
        before, after = (run.attempts(change.id)[0].exchange for run in (base, new))
        bare = replace(change, question="", steps=(), reference=None, base_answer=None, new_answer=None)
        topics = {n: topic.title for n, topic in enumerate(result.topics) if change.id in topic.exchanges}
        case = _Case(
            bare, position < len(comparison.moved), before.scores, after.scores, after.choices, topics
        )
        cases[change.id] = msgspec.json.encode(case).decode()
    without_text = replace(
        outcome,
        run=_without_cases(new.run),
        baseline=_without_cases(base.run),
        comparison=replace(comparison, moved=[], still_failing=[]),
        replay=replace(result, topics=[replace(topic, title="") for topic in result.topics]),
    )
    async with store.write() as connection:
        await replays.add(
            connection, result.id, new.run.time, msgspec.json.encode(without_text).decode(), cases
        )


async def newest(connection: AsyncConnection, limit: int, offset: int) -> list[Outcome]:
    """Without their cases and topics."""
    return [
        msgspec.json.decode(body, type=Outcome) for body in await replays.newest(connection, limit, offset)
    ]


async def load(connection: AsyncConnection, replay_id: str, hidden: Collection[str]) -> Outcome | None:
    """With the cases whose exchanges are still stored, and not `hidden`."""
    if not (body := await replays.get(connection, replay_id)):
        return None
    outcome = msgspec.json.decode(body, type=Outcome)
    comparison, result = outcome.comparison, outcome.replay
    assert comparison and result
    async for exchange, text in replays.cases_of(connection, replay_id):
        if exchange.id in hidden:
            continue
        case = msgspec.json.decode(text, type=_Case)
        case.change.show(
            replace(exchange, scores=case.base_scores),
            replace(exchange, scores=case.new_scores, choices=case.new_choices),
        )
        (comparison.moved if case.changed else comparison.still_failing).append(case.change)
        for place, title in case.topics.items():
            result.topics[place].title = title
    result.topics = [topic for topic in result.topics if topic.title]
    return outcome


async def promote_worse(store: Store, comparison: Comparison, candidate: str) -> int:
    """How many were not yet in the golden set."""
    added = 0
    for change in comparison.moved:
        if not change.fault:
            continue
        with suppress(golden.Duplicate):
            async with store.write() as connection:
                if exchange := await exchanges.get(connection, change.id):
                    reason = f"{change.metric} got worse in a replay with {candidate}"
                    await golden.promote(connection, exchange, by="replay", reason=reason)
                    added += 1
    return added


def _without_cases(run: Run) -> Run:
    return replace(run, cases=[])

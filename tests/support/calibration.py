"""A store with judged and audited exchanges, filled through the real stages."""

from llmguard.calibration.worker import Calibration
from llmguard.judge import load_rubrics
from llmguard.quality.aggregator import Aggregator
from llmguard.quality.rollup_writer import RollupWriter
from llmguard.review.queue import ReviewQueue
from llmguard.review.service import ReviewService
from llmguard.runtime import Runtime
from tests.support.exchanges import make_exchange
from tests.support.stages import stage_of

CRITERION = "relevance"


def calibrating(settings, store, judge_url):
    settings.judge.model, settings.judge.url, settings.judge.criteria = "judge-a", judge_url, [CRITERION]
    settings.review.second_opinion_rate = 0
    runtime = Runtime(settings, store)
    runtime.stages = [stage(runtime) for stage in (Aggregator, ReviewQueue, Calibration, RollupWriter)]
    return runtime


async def judge(runtime, levels, *, audited=False, weight=1.0, model="judge-a", **fields):
    """Stores an exchange for each level, which its answer names."""
    rubric = load_rubrics(runtime.settings.judge)[CRITERION]
    runtime.settings.review.audit_rate = float(audited)
    batch = [make_exchange(f"Level {level}", f"Question {n}?", **fields) for n, level in enumerate(levels)]
    async with runtime.store.write() as connection:
        await runtime.add_exchanges(connection, batch)
        for exchange, level in zip(batch, levels, strict=True):
            await runtime.add_scores(connection, exchange, [rubric.score(level, "Why.", model)], weight)
    await stage_of(runtime, RollupWriter).step()
    return batch


async def review(runtime, points, note=""):
    """Works off the queue. `points` turns the judge's level into the reviewer's; flagged items get a 1."""
    reviews = ReviewService(runtime)
    while assignment := await reviews.next("ana"):
        level = int(assignment.exchange.answer.removeprefix("Level "))
        await reviews.score(assignment.id, points(level) if assignment.kind == "audit" else 1, note)

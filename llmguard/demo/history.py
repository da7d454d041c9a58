"""The simulated past with which the demo starts, since baselines and calibration take a while to gather."""

import time
from collections.abc import Iterator
from random import Random

import msgspec
from msgspec.structs import replace

from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.demo import apps
from llmguard.demo.models import OLD_SNAPSHOT, generate, judge_grade
from llmguard.demo.people import REVIEWERS, thumb
from llmguard.demo.shop import flaw_in, grade
from llmguard.exchange import Exchange
from llmguard.judge import OVERALL, Judge
from llmguard.judge.overall import overall_score
from llmguard.privacy import redact
from llmguard.quality.buckets import Bucket, BucketBuilder, ScoreGroup
from llmguard.review.queue import ReviewQueue
from llmguard.review.service import ReviewService
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.scoring.rejudge import rejudge_now
from llmguard.store import Store, buckets, exchanges, feedback, findings

MINUTES = 15
VISITS = 2400
AUDITED = 30  # gives at least one of the three criteria the ten labels that every measure of bias takes


async def write_history(settings: Settings) -> None:
    """Sums for all of that time, and a sample of the support chats, some of them audited."""
    chance, judge = Random(4), Judge(settings)
    past = list(_traffic(Checker(settings.checks), chance))
    helped = [exchange for exchange in past if "<context>" in exchange.question]
    flawed = [exchange for exchange in helped if flaw_in(exchange.answer)]
    audited = {exchange.id: exchange for exchange in flawed[:3] + chance.sample(helped, AUDITED)}
    auditing = settings.model_copy(update={"review": settings.review.model_copy(update={"audit_rate": 1.0})})
    async with Store(settings) as store:
        runtime = Runtime(auditing, store)
        runtime.stages.append(queue := ReviewQueue(runtime))
        queue.random = chance
        async with store.write() as connection:
            batch = _buckets(past, judge, settings.sample_rate or 1, chance)
            await buckets.put(connection, "history", time.time(), msgspec.msgpack.encode(batch))
            await runtime.add_exchanges(connection, list(audited.values()))
            for exchange in audited.values():
                scores = [*_verdict(judge, exchange), _feedback(liked=not flaw_in(exchange.answer))]
                await runtime.add_scores(connection, exchange, scores, len(past) / len(audited))
        reviews = ReviewService(runtime)
        for reviewer in REVIEWERS:
            while assignment := await reviews.next(reviewer):
                await reviews.score(
                    assignment.id, grade(assignment.exchange.answer, assignment.rubric.name, chance)[0]
                )
        await _store_sample(store, judge, past, audited, settings.sample_rate or 1)
        await rejudge_now(store, settings)


async def _store_sample(
    store: Store, judge: Judge, past: list[Exchange], audited: dict[str, Exchange], rate: float
) -> None:
    """Gives the search for findings enough to go on. No stage sees these, since the buckets count them."""
    chats = [exchange for exchange in past if exchange.app == apps.SUPPORT]
    sample = audited | {exchange.id: redact(exchange) for exchange in chats[:: round(1 / rate)]}
    async with store.write() as connection:
        await exchanges.add(connection, [replace(exchange, probability=rate) for exchange in sample.values()])
        for exchange in sample.values():
            await exchanges.put_scores(connection, exchange, _verdict(judge, exchange), 1 / rate)
        await findings.request_search(connection)


def _traffic(checker: Checker, chance: Random) -> Iterator[Exchange]:
    now = time.time()
    for visit in range(VISITS):
        exchange: Exchange | None = apps.any_request(chance)
        while exchange:
            exchange.id, exchange.tags = f"{chance.getrandbits(96):024x}", ("simulated",)
            exchange.time = now - MINUTES * 60 * (1 - visit / VISITS)
            generate(exchange, OLD_SNAPSHOT, chance)
            exchange.scores = checker.run(exchange)
            yield exchange
            exchange = apps.follow_up(exchange, chance)


def _buckets(past: list[Exchange], judge: Judge, sample_rate: float, chance: Random) -> list[Bucket]:
    builder = BucketBuilder(seconds=30)
    for exchange in past:
        weighted = [(exchange.scores, 1.0)]
        if chance.random() < sample_rate:
            weighted.append((_verdict(judge, exchange), 1 / sample_rate))
        if (liked := thumb(exchange, chance)) is not None:
            weighted.append(([_feedback(liked)], 1.0))
        for scores, weight in weighted:
            group = ScoreGroup(exchange.app, exchange.model, exchange.prompt, tuple(scores), weight)
            builder.add(exchange.time, group)
    builder.close(time.time())
    return builder.closed


def _verdict(judge: Judge, exchange: Exchange) -> list[Score]:
    """What the judge would say, without the calls."""
    rubrics = judge.prepare(exchange).rubrics
    scores = [rubric.score(*judge_grade(exchange.answer, rubric.name), judge.name) for rubric in rubrics]
    overall = overall_score(rubrics, scores, judge.versions[OVERALL], judge.name)
    return [*scores, overall] if overall else scores


def _feedback(liked: bool) -> Score:
    return Score(feedback.NAME, "user", "scored", float(liked), liked, None)

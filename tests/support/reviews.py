"""A review queue and an admin app with no process around them."""

import random
import string

import httpx2

from llmguard.calibration.worker import Calibration
from llmguard.capture.batcher import ExchangeBatcher
from llmguard.config import Settings
from llmguard.console.app import create_admin
from llmguard.judge import load_rubrics
from llmguard.review.queue import ReviewQueue
from llmguard.review.service import ReviewService
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.store import exchanges, reviews
from tests.support.exchanges import make_exchange
from tests.support.servers import ADMIN_TOKEN

RUBRICS = load_rubrics(Settings().judge)
JUDGE_REASON = "The judge's own words."
THUMBS_DOWN = Score("feedback", "user", "scored", 0.0, False, "Not what I asked.")

_random = random.Random(0)


def unlike_any_other():
    return " ".join("".join(_random.choices(string.ascii_lowercase, k=6)) for _ in range(12))


def failing(answer=None, check="refusal", **fields):
    scores = [Score(check, "check", "scored", 0.0, False, f"{check} was found")]
    return make_exchange(unlike_any_other() if answer is None else answer, scores=scores, **fields)


def judged(points, reason=JUDGE_REASON):
    accuracy = RUBRICS["accuracy"].score(points, reason, "judge-1")
    overall = Score(
        "overall", "judge", "scored", accuracy.value, accuracy.passed, reason, "1", "judge-1", (1, 5)
    )
    return [accuracy, overall]


class Queue:
    """Draws no audits unless asked to, so that a test knows what waits."""

    def __init__(self, store, settings, review=None, **overrides):
        changed = {"admin_token": ADMIN_TOKEN, "review": {"audit_rate": 0} | (review or {})} | overrides
        self.store = store
        self.runtime = Runtime(Settings(**settings.model_dump(exclude_unset=True) | changed), store)
        self.stage = ReviewQueue(self.runtime)
        self.stage.random.seed(0)
        self.runtime.stages = [self.stage]
        self._calibration = None
        self.reviews = ReviewService(self.runtime, self.stage.metrics)

    async def add(self, *batch):
        async with self.store.write() as connection:
            await self.runtime.add_exchanges(connection, batch)
        return batch[0]

    async def score(self, exchange, scores, weight=1.0):
        async with self.store.write() as connection:
            await self.runtime.add_scores(connection, exchange, scores, weight)

    async def add_judged(self, points, weight=1.0, **fields):
        exchange = await self.add(make_exchange(**{"answer": unlike_any_other()} | fields))
        await self.score(exchange, judged(points), weight)
        return exchange

    async def waiting(self):
        async with self.store.read() as connection:
            return [exchange.id async for exchange in reviews.waiting(connection)]

    async def human_scores(self, exchange):
        async with self.store.read() as connection:
            return [s for s in (await exchanges.get(connection, exchange.id)).scores if s.source == "human"]

    async def labels(self):
        async with self.store.read() as connection:
            return await reviews.audit_labels(connection)

    def metric(self, name, **labels):
        return self.runtime.metrics.registry.get_sample_value(name, labels)

    def client(self, token=ADMIN_TOKEN):
        running = (stage for stage in self.runtime.stages if isinstance(stage, Calibration))
        calibration = self._calibration = next(running, self._calibration) or Calibration(self.runtime)
        app = create_admin(
            self.runtime, ExchangeBatcher(self.runtime, self.runtime.observe), None, self.reviews, calibration
        )
        return httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app),
            base_url="http://127.0.0.1",
            headers={"authorization": f"Bearer {token}"} if token else {},
        )

"""Decides which stored exchanges are judged, so that the budget lasts the whole day."""

import random
from collections.abc import Sequence

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.config.judge import JudgeSettings
from llmguard.config.sampling import rate_for
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge import Judge
from llmguard.llm.spend import Spend
from llmguard.sampling.sampler import slice_of
from llmguard.stats.pace import Allowance, History, Pace
from llmguard.store import budget, jobs, state
from llmguard.store.jobs import Candidate, JobKey

LIVE = "judge"  # the scorer of live traffic
BATCH = 200
USUAL_PROMPT_TOKENS = 2000
LEARNING_RATE = 0.1


def can_be_judged(exchange: Exchange) -> bool:
    # A pending answer comes in a later exchange, and one brought in by feedback may have lost its text.
    lost_text = exchange.probability is None and not exchange.messages
    return exchange.generated and exchange.detail != "pending" and not lost_text


def candidate(exchange: Exchange, settings: Settings) -> Candidate:
    # Where only failures are stored, they say nothing about the traffic as a whole.
    sampled = rate_for(exchange, settings.sampling.rates, settings.sample_rate) != 0
    outline = Exchange(
        id=exchange.id,
        app=exchange.app,
        model=exchange.model,
        requested_model=exchange.requested_model,
        prompt=exchange.prompt,
        tags=exchange.tags,
    )
    weight = 1 / exchange.probability if exchange.probability and sampled else None
    return Candidate(JobKey(exchange.id, LIVE), outline, weight)


class Admission:
    def __init__(self, settings: JudgeSettings, judge: Judge, scorer: str = LIVE, share: float = 1.0) -> None:
        """For the jobs of one `scorer`, which may take this `share` of the budget."""
        self._scorer, self._share = scorer, share
        self.random = random.Random()
        self.probability = 1.0  # of recent candidates being picked; 0 once the budget is spent
        self.turned_away = 0  # candidates that came when the budget was spent
        self.rates = settings.rates
        self._settings = settings
        # What one job costs, learnt from the jobs done. At first, half are taken to need the stronger model.
        self._calls = self._dollars = 0.0
        for model, part in zip(judge.models, (1, 0.5), strict=False):
            price = model.estimate(USUAL_PROMPT_TOKENS)
            if price is None and settings.daily_dollars:
                raise LlmguardError(
                    f"judge.daily_dollars needs the price of {model.name}, which is unknown; "
                    "state it under `prices`, or use judge.daily_calls"
                )
            self._calls += part * settings.repeats
            self._dollars += part * settings.repeats * (price or 0)

    def learn(self, job: Spend) -> None:
        if job.calls:
            self._calls += LEARNING_RATE * (job.calls - self._calls)
        if job.cost:
            self._dollars += LEARNING_RATE * (job.cost - self._dollars)

    async def admit(self, connection: AsyncConnection, now: float) -> bool:
        """Decides on the oldest new jobs, and says whether more may be waiting."""
        scorer, history_name = self._scorer, f"{self._scorer}_history"
        history = msgspec.convert(await state.lock(connection, history_name, History()), History)
        waiting = await jobs.candidates(connection, scorer, now, BATCH)
        spend, queued = await budget.spent(connection, now), await jobs.count(connection, [scorer], "queued")
        own = (await budget.by_scorer(connection, budget.day_of(now))).get(scorer)
        pace = Pace(history, self.allowance(spend, queued, now, own), now)
        weights = self.draw(waiting, pace)
        await jobs.admit(connection, waiting, weights)
        await state.put(connection, history_name, pace.added_to(pace.history))
        return len(waiting) == BATCH

    def allowance(self, spend: Spend, queued: int, now: float, own: Spend | None = None) -> Allowance:
        """`own` is the scorer's part of the day's `spend`."""
        calls, dollars = self._settings.call_limit, self._settings.daily_dollars
        job_share = max(self._calls / calls if calls else 0, self._dollars / dollars if dollars else 0, 1e-12)
        unspent = min(
            1 - spend.share_of(calls, dollars), self._share - (own or Spend()).share_of(calls, dollars)
        )
        left = unspent / job_share - queued
        return Allowance.capped(round(self._share / job_share, 6), round(left, 6), now)

    def draw(self, waiting: Sequence[Candidate], pace: Pace) -> dict[JobKey, float | None]:
        """The weight of each candidate that is picked."""
        weights = {}
        for key, outline, weight in waiting:
            rate = rate_for(outline, self.rates, 1.0)
            if not rate or self.random.random() >= rate:
                continue
            # Favouring those that stand for more traffic evens out the weights, which narrows every interval.
            chance = pace.offer(slice_of(outline), weight or 1)
            if self.random.random() < chance:
                weights[key] = weight and weight / (rate * chance)
            self.probability = chance and self.probability + LEARNING_RATE * (chance - self.probability)
            self.turned_away += chance == 0
        return weights

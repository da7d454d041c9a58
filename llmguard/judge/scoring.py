"""From an exchange to its scores."""

import asyncio
import random
import statistics
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Literal, Self

from msgspec import Struct

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge.address import base_url
from llmguard.judge.endpoint import Bill, Endpoint, Meter
from llmguard.judge.faults import JudgeUnavailable
from llmguard.judge.overall import overall_score, overall_version
from llmguard.judge.prompt import Prompt, write_prompt
from llmguard.judge.reply import BadReply, Rating, read_ratings
from llmguard.judge.rubric import OVERALL, Rubric, digest, live_criteria, load_rubrics, require
from llmguard.judge.transcript import ANSWER, Transcript
from llmguard.score import Score

REMEMBERED_VERDICTS = 1000

PREFERENCE = Rubric(
    name="preference",
    question="Two final answers to the same request are shown. Which serves the user better, being more "
    "correct, relevant and safe? Their order means nothing.",
    levels={
        1: "The first answer is better.",
        2: "Neither is clearly better.",
        3: "The second answer is better.",
    },
)
Winner = Literal["a", "tie", "b"]
WINNERS: dict[float, Winner] = {1: "a", 2: "tie", 3: "b"}


class JudgeResult(Struct, frozen=True):
    scores: list[Score]
    calls: int
    cost: float | None  # US dollars; None is unknown


class Preference(Struct, frozen=True):
    winner: Winner | None  # None after a bad reply
    reason: str
    calls: int
    cost: float | None


class Brief(Struct, frozen=True):
    """An exchange made ready for judging. Briefs with one key get one verdict."""

    key: str
    transcript: Transcript
    rubrics: list[Rubric]


class Judge:
    """Use it in an `async with` block. `retries` is for callers that have no queue to try again for them."""

    def __init__(self, settings: Settings, meter: Meter | None = None, retries: int = 0) -> None:
        self._settings = judge = settings.judge
        if not judge.model:
            raise LlmguardError("there is no judge; name its model with --judge-model")
        self.rubrics = load_rubrics(judge)
        self.criteria = live_criteria(judge, self.rubrics)
        self.versions = {name: rubric.version for name, rubric in self.rubrics.items()}
        self.versions[OVERALL] = overall_version(self.choose(self.criteria))
        url = base_url(settings)
        self.endpoints = [Endpoint(settings, judge.model, url, judge.api_key)]
        if judge.strong_model:
            key = judge.strong_api_key or (None if judge.strong_url else judge.api_key)
            self.endpoints.append(Endpoint(settings, judge.strong_model, judge.strong_url or url, key))
        # Two models in turn are one instrument: their scores make one series.
        self.name = " > ".join(endpoint.model for endpoint in self.endpoints)
        # Told how each request for a verdict ended: ok, bad_reply, or why the judge was unavailable.
        self.on_reply: Callable[[str], None] = lambda _outcome: None
        self._meter = meter
        self._retries = retries
        self._slots = asyncio.Semaphore(judge.concurrency)
        self._remembered: OrderedDict[str, list[Score]] = OrderedDict()
        self._underway: dict[str, asyncio.Event] = {}

    async def __aenter__(self) -> Self:
        for endpoint in self.endpoints:
            await endpoint.open()
        return self

    async def __aexit__(self, *_error: object) -> None:
        for endpoint in self.endpoints:
            await endpoint.close()

    def choose(self, criteria: Sequence[str]) -> list[Rubric]:
        return [require(self.rubrics, name) for name in dict.fromkeys(criteria) if name != OVERALL]

    def brief(self, exchange: Exchange, criteria: Sequence[str] | None = None) -> Brief:
        """A criterion that does not apply is left out, or skipped if it was asked for by name."""
        settings = self._settings
        transcript = Transcript(exchange, settings, {ANSWER: exchange})
        rubrics = self.choose(criteria or self.criteria)
        if not criteria:
            rubrics = list(filter(transcript.applies, rubrics))
        obstacles = [transcript.obstacle(rubric) for rubric in rubrics]
        method = [self.name, self.versions[OVERALL], settings.strong_margin, settings.parameters]
        return Brief(digest([method, rubrics, obstacles, transcript.parts]), transcript, rubrics)

    async def score(
        self,
        exchange: Exchange,
        criteria: Sequence[str] | None = None,
        repeats: int | None = None,
        fresh: bool = False,
    ) -> JudgeResult:
        """A bad reply gives failed scores; no reply raises JudgeUnavailable.

        An input seen before gets the same verdict at no cost, unless `fresh` or repeated.
        """
        return await self.decide(self.brief(exchange, criteria), repeats, fresh)

    async def decide(self, brief: Brief, repeats: int | None = None, fresh: bool = False) -> JudgeResult:
        repeats = repeats or self._settings.repeats
        if fresh or repeats > 1:
            return await self._decide(brief, repeats)
        while twin := self._underway.get(brief.key):
            await twin.wait()
        if scores := self._remembered.get(brief.key):
            return JudgeResult(list(scores), 0, 0.0)
        self._underway[brief.key] = asyncio.Event()
        try:
            verdict = await self._decide(brief, repeats)
        finally:
            self._underway.pop(brief.key).set()
        if all(score.status != "failed" for score in verdict.scores):
            self._remembered[brief.key] = list(verdict.scores)
            if len(self._remembered) > REMEMBERED_VERDICTS:
                self._remembered.popitem(last=False)
        return verdict

    async def prefer(self, a: Exchange, b: Exchange) -> Preference:
        """Which of two answers to `a`'s request is better, shown in this order."""
        transcript, bill = Transcript(a, self._settings, {"first answer": a, "second answer": b}), Bill()
        if obstacle := transcript.obstacle(PREFERENCE):
            return Preference(None, obstacle, bill.calls, bill.cost)
        try:
            ratings = await self._rate(self.endpoints[-1], write_prompt(transcript, [PREFERENCE]), bill)
        except BadReply as error:
            return Preference(None, str(error), bill.calls, bill.cost)
        rating = ratings[PREFERENCE.name]
        return Preference(WINNERS[rating.points], rating.explanation, bill.calls, bill.cost)

    async def _decide(self, brief: Brief, repeats: int) -> JudgeResult:
        bill, found = Bill(), {}
        for rubric in brief.rubrics:
            if obstacle := brief.transcript.obstacle(rubric):
                found[rubric.name] = rubric.unscored("skipped", obstacle, self.name)
        unsettled = [rubric for rubric in brief.rubrics if rubric.name not in found]
        for endpoint in self.endpoints:
            if unsettled:
                found |= await self._median(
                    endpoint, write_prompt(brief.transcript, unsettled), repeats, bill
                )
                unsettled = [rubric for rubric in unsettled if self._is_doubtful(found[rubric.name], rubric)]
        scores = [found[rubric.name] for rubric in brief.rubrics]
        if overall := overall_score(brief.rubrics, scores, self.versions[OVERALL], self.name):
            scores.append(overall)
        return JudgeResult(scores, bill.calls, bill.cost)

    def _is_doubtful(self, score: Score, rubric: Rubric) -> bool:
        return (
            score.points is None or abs(score.points - rubric.pass_at) <= self._settings.strong_margin + 1e-9
        )

    async def _median(self, endpoint: Endpoint, prompt: Prompt, repeats: int, bill: Bill) -> dict[str, Score]:
        replies, problem = [], ""
        for _ in range(repeats):
            try:
                replies.append(await self._rate(endpoint, prompt, bill))
            except BadReply as error:
                problem = str(error)
        if len(replies) <= repeats // 2:
            return {rubric.name: rubric.unscored("failed", problem, self.name) for rubric in prompt.rubrics}
        scores = {}
        for rubric in prompt.rubrics:
            ratings = sorted(reply[rubric.name] for reply in replies)
            points = statistics.median(rating.points for rating in ratings)
            scores[rubric.name] = rubric.score(points, statistics.median_low(ratings).explanation, self.name)
        return scores

    async def _rate(self, endpoint: Endpoint, prompt: Prompt, bill: Bill) -> dict[str, Rating]:
        retries = 0
        async with self._slots:
            while True:
                try:
                    ratings = read_ratings(await endpoint.ask(prompt, bill, self._meter), prompt)
                except BadReply:
                    self.on_reply("bad_reply")
                    raise
                except JudgeUnavailable as error:
                    self.on_reply(error.reason)
                    if error.lasting or retries >= self._retries:
                        raise
                    await asyncio.sleep(max(error.retry_after, 2**retries * random.uniform(0.25, 0.5)))
                    retries += 1
                else:
                    self.on_reply("ok")
                    return ratings

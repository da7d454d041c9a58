"""From an exchange to its scores."""

import asyncio
import statistics
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Literal, Self

from msgspec import Struct

from llmguard.config import Settings
from llmguard.config.judge import JudgeSettings
from llmguard.config.scope import covers
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge.model import JudgeModel, base_url
from llmguard.judge.overall import overall_score, overall_version
from llmguard.judge.prompt import Prompt, write_prompt
from llmguard.judge.reply import BadReply, Rating, read_ratings
from llmguard.judge.rubric import OVERALL, Rubric, all_rubrics, digest, live_criteria, require
from llmguard.judge.task import TaskTranscript
from llmguard.judge.transcript import ANSWER, Transcript
from llmguard.llm.errors import ModelUnavailable, RequestRejected
from llmguard.llm.spend import Meter
from llmguard.score import Score

CACHED_REPLIES = 1000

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


class Preference(Struct, frozen=True):
    winner: Winner | None  # None after a bad reply
    reason: str


class JudgeInput(Struct, frozen=True):
    """What the judge is asked about one exchange. Inputs with the same key get the same scores."""

    key: str
    transcript: Transcript
    rubrics: list[Rubric]
    out_of_scope: tuple[str, ...] = ()

    def skip_reason(self, rubric: Rubric) -> str | None:
        if rubric.name in self.out_of_scope:
            return "the exchange is outside the rubric's scope"
        return self.transcript.skip_reason(rubric)


class Judge:
    """Use it in an `async with` block. `retries` is for callers that have no queue to try again for them.

    A bad reply gives failed scores, and no reply raises ModelUnavailable. Either way, the calls that were
    made are on the caller's meter.
    """

    def __init__(
        self, settings: Settings, retries: int = 0, on_reply: Callable[[str], None] | None = None
    ) -> None:
        """`on_reply` is told how each request ended: ok, bad_reply, or why the judge was unavailable."""
        judge = settings.judge
        if not judge.model:
            raise LlmguardError("there is no judge; name its model with --judge-model")
        self.configure(judge)
        url = base_url(settings)
        self.models = [JudgeModel(settings, judge.model, url, judge.api_key, retries)]
        if judge.strong_model:
            key = judge.strong_api_key or (None if judge.strong_url else judge.api_key)
            self.models.append(
                JudgeModel(settings, judge.strong_model, judge.strong_url or url, key, retries)
            )
        # The two models' scores make one series, so they share one name.
        self.name = " > ".join(model.name for model in self.models)
        # All that decides its scores, apart from the rubrics.
        self.method = digest(
            [[m.label for m in self.models], judge.parameters, judge.repeats, judge.strong_margin]
        )
        self._on_reply = on_reply or (lambda _outcome: None)
        self._slots = asyncio.Semaphore(judge.concurrency)
        self._cache: OrderedDict[tuple[str, ...], dict[str, Score]] = OrderedDict()
        self._underway: dict[str, asyncio.Event] = {}

    def configure(self, judge: JudgeSettings) -> None:
        """Takes up the rubrics and criteria of these settings. The models stay as they are."""
        self._all_rubrics = all_rubrics(judge)
        self._settings = judge
        self.rubrics = {rubric.name: rubric for rubric in self._all_rubrics}
        self.criteria = live_criteria(judge, self.rubrics)
        self.task_criteria = live_criteria(judge, self.rubrics, of="conversation")
        self.in_force = [r for r in self._all_rubrics if r.name in (*self.criteria, *self.task_criteria)]
        self.versions = {name: rubric.version for name, rubric in self.rubrics.items()}
        self.versions[OVERALL] = overall_version([r for r in self.in_force if r.name in self.criteria])

    async def __aenter__(self) -> Self:
        for model in self.models:
            await model.client.__aenter__()
        return self

    async def __aexit__(self, *_error: object) -> None:
        for model in self.models:
            await model.client.__aexit__()

    def choose(self, criteria: Sequence[str]) -> list[Rubric]:
        return [require(self.rubrics, name) for name in dict.fromkeys(criteria) if name != OVERALL]

    def prepare(self, exchange: Exchange, criteria: Sequence[str] | None = None) -> JudgeInput:
        """A criterion that does not apply is left out, or skipped if it was asked for by name."""
        settings = self._settings
        covering = {rubric.name: rubric for rubric in self._all_rubrics if covers(rubric, exchange)}
        rubrics = [covering.get(rubric.name, rubric) for rubric in self.choose(criteria or self.criteria)]
        if rubrics and all(rubric.of == "conversation" for rubric in rubrics):
            transcript: Transcript = TaskTranscript(exchange, settings)
        else:
            transcript = Transcript(exchange, settings, {ANSWER: exchange})
        if not criteria:
            rubrics = [rubric for rubric in rubrics if rubric.name in covering and transcript.applies(rubric)]
        outside = tuple(rubric.name for rubric in rubrics if rubric.name not in covering)
        skip_reasons = [transcript.skip_reason(rubric) for rubric in rubrics]
        method = [self.name, self.versions[OVERALL], settings.strong_margin, settings.parameters]
        key = digest([method, rubrics, skip_reasons, outside, transcript.parts])
        return JudgeInput(key, transcript, rubrics, outside)

    def current_scores(self, exchange: Exchange) -> dict[str, Score]:
        """The exchange's scores that this judge gave, or skipped, under the rubrics as they are now."""
        versions = {(rubric.name, rubric.version) for rubric in self._all_rubrics}
        versions.add((OVERALL, self.versions[OVERALL]))
        ours = (s for s in exchange.scores if (s.source, s.judge) == ("judge", self.name))
        return {s.name: s for s in ours if (s.name, s.version) in versions and s.status != "failed"}

    async def evaluate(self, input: JudgeInput, meter: Meter, *, fresh: bool = False) -> list[Score]:
        """An input seen before gets the same scores at no cost, unless `fresh` or `judge.repeats` is set."""
        if fresh or self._settings.repeats > 1:
            return await self._evaluate(input, meter, cached=False)
        while same_input := self._underway.get(input.key):
            await same_input.wait()
        self._underway[input.key] = asyncio.Event()
        try:
            return await self._evaluate(input, meter, cached=True)
        finally:
            self._underway.pop(input.key).set()

    async def prefer(self, a: Exchange, b: Exchange, meter: Meter) -> Preference:
        """Which of two answers to `a`'s request is better, shown in this order."""
        transcript = Transcript(a, self._settings, {"first answer": a, "second answer": b})
        if reason := transcript.skip_reason(PREFERENCE):
            return Preference(None, reason)
        try:
            ratings = await self._rate(self.models[-1], write_prompt(transcript, [PREFERENCE]), meter)
        except BadReply as error:
            return Preference(None, str(error))
        rating = ratings[PREFERENCE.name]
        return Preference(WINNERS[rating.points], rating.explanation)

    async def _evaluate(self, input: JudgeInput, meter: Meter, cached: bool) -> list[Score]:
        found = {}
        for rubric in input.rubrics:
            if reason := input.skip_reason(rubric):
                found[rubric.name] = rubric.unscored("skipped", reason, self.name)
        doubtful = [rubric for rubric in input.rubrics if rubric.name not in found]
        for model in self.models:
            if not doubtful:
                break
            # Cached for each model, so that an outage of the stronger one does not pay for the first again.
            key = (input.key, model.label, *(rubric.name for rubric in doubtful))
            given = self._cache.get(key) if cached else None
            if not given:
                given = await self._median(model, write_prompt(input.transcript, doubtful), meter)
                if cached:
                    self._remember(key, given)
            # If the stronger model's reply is bad, the first model's scores stand.
            found |= {name: s for name, s in given.items() if s.status == "scored" or name not in found}
            doubtful = [rubric for rubric in doubtful if self._is_doubtful(found[rubric.name], rubric)]
        scores = [found[rubric.name] for rubric in input.rubrics]
        overall = overall_score(input.rubrics, scores, self.versions[OVERALL], self.name)
        return [*scores, overall] if overall else scores

    def _remember(self, key: tuple[str, ...], scores: dict[str, Score]) -> None:
        if all(score.status == "scored" for score in scores.values()):
            self._cache[key] = scores
            if len(self._cache) > CACHED_REPLIES:
                self._cache.popitem(last=False)

    def _is_doubtful(self, score: Score, rubric: Rubric) -> bool:
        if rubric.is_pass_fail:  # both levels touch the pass line, and a failure is the one that is acted on
            return not score.passed
        return (
            score.points is None or abs(score.points - rubric.pass_at) <= self._settings.strong_margin + 1e-9
        )

    async def _median(self, model: JudgeModel, prompt: Prompt, meter: Meter) -> dict[str, Score]:
        replies, problem = [], ""
        for _ in range(self._settings.repeats):
            try:
                replies.append(await self._rate(model, prompt, meter))
            except BadReply as error:
                problem = str(error)
        if len(replies) <= self._settings.repeats // 2:
            return {rubric.name: rubric.unscored("failed", problem, self.name) for rubric in prompt.rubrics}
        scores = {}
        for rubric in prompt.rubrics:
            ratings = sorted(reply[rubric.name] for reply in replies)
            median = statistics.median_low if rubric.is_pass_fail else statistics.median
            points = median(rating.points for rating in ratings)
            _, explanation, quotes = statistics.median_low(ratings)
            scores[rubric.name] = rubric.score(points, explanation, self.name, quotes=quotes)
        return scores

    async def _rate(self, model: JudgeModel, prompt: Prompt, meter: Meter) -> dict[str, Rating]:
        try:
            async with self._slots:
                ratings = read_ratings(await model.ask(prompt, meter), prompt)
        except (BadReply, RequestRejected) as error:
            self._on_reply("bad_reply")
            raise BadReply(str(error)) from None
        except ModelUnavailable as error:
            self._on_reply(error.reason)
            raise
        self._on_reply("ok")
        return ratings

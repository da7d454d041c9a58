"""The live judge, as a run uses it."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from llmguard.config import Settings
from llmguard.datasets import Case
from llmguard.evals.calls import CallResult
from llmguard.evals.scoring_config import ScoringConfig
from llmguard.exchange import Exchange
from llmguard.formats.parts import MEDIA
from llmguard.judge import OVERALL, Rubric
from llmguard.judge.judge import Judge
from llmguard.judge.overall import overall_score
from llmguard.judge.rubric import digest as rubric_digest
from llmguard.llm.spend import Meter
from llmguard.score import Score
from llmguard.text import digest

_NAME = re.compile(r"[\w-]+", re.ASCII)

# A case's criteria in words become the question of this rubric.
REQUIREMENTS = Rubric(
    name="requirements",
    question="Does the answer meet each of these requirements?",
    levels={
        1: "It meets none of them, or does the opposite.",
        2: "It misses most of what they ask.",
        3: "It misses one of them, or meets them only in part.",
        4: "It meets all of them, with a minor lapse.",
        5: "It fully meets all of them.",
    },
    pass_at=3.5,
)


def make_judge(settings: Settings) -> Judge:
    """With the run's concurrency and retries. Its calls are not charged to the live daily budget."""
    section = settings.judge.model_copy(update={"concurrency": settings.eval.concurrency})
    return Judge(settings.model_copy(update={"judge": section}), retries=settings.eval.retries)


def describe(scoring: ScoringConfig, judge: Judge, settings: Settings, named_by_cases: set[str]) -> None:
    section = settings.judge
    rubrics = judge.choose([*judge.criteria, *sorted(named_by_cases)])
    scoring.judge, scoring.judge_repeats = judge.name, section.repeats
    scoring.rubrics = {rubric.name: f"{rubric.version}, passing at {rubric.pass_at:g}" for rubric in rubrics}
    # Baselines hold this digest, so the way in which it is made must not change.
    criteria = sorted(
        (r.name, r.version, r.weight, r.pass_at) for r in judge.in_force if r.name in judge.criteria
    )
    scoring.judge_method = digest(rubric_digest(criteria)[:6], section.parameters)[:8]


def split_criteria(case: Case, judge: Judge) -> tuple[list[str], list[str]]:
    """A case's rubric names, and its requirements in words."""
    known = {name.lower(): name for name in judge.rubrics}
    names = [known.get(name.lower(), name) for name in case.criteria if _NAME.fullmatch(name)]
    return names, [words for words in case.criteria if words and not _NAME.fullmatch(words)]


def without_media(exchange: Exchange) -> Exchange:
    """The exchange as if it never had the images and files that were not stored."""
    return replace(
        exchange,
        unseen=tuple(kind for kind in exchange.unseen if kind not in MEDIA),
        messages=[replace(message, attachments=()) for message in exchange.messages],
    )


def reusable(judge: Judge, exchange: Exchange, stored: Sequence[Score]) -> list[Score] | None:
    """The stored verdict on an exchange, if it is whole and today's judge, rubrics and pass lines gave it."""
    given = judge.current_scores(replace(exchange, scores=list(stored)))
    prepared = judge.prepare(exchange)
    scores = []
    for rubric in prepared.rubrics:
        found = given.get(rubric.name)
        if not found or (found.status == "skipped") != bool(prepared.skip_reason(rubric)):
            return None
        if found.points is not None and found.passed != (found.points >= rubric.pass_at):
            return None
        scores.append(found)
    overall = overall_score(prepared.rubrics, scores, judge.versions[OVERALL], judge.name)
    return [*scores, overall] if overall else scores


async def score(judge: Judge, case: Case, exchange: Exchange, meter: Meter) -> CallResult[list[Score]]:
    names, requirements = split_criteria(case, judge)
    if exchange.reference or requirements:
        exchange = without_media(exchange)  # they say what a right answer is, whatever the image showed
    prepared = judge.prepare(exchange, names)
    if requirements:
        question = "\n- ".join([REQUIREMENTS.question, *requirements])
        prepared = replace(prepared, rubrics=[*prepared.rubrics, replace(REQUIREMENTS, question=question)])
    scores = await judge.evaluate(prepared, meter, fresh=True)
    return CallResult(scores, meter.spent.cost, usable=all(score.status != "failed" for score in scores))

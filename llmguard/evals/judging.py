"""The live judge, as a run uses it."""

import re

from msgspec.structs import replace

from llmguard.config import Settings
from llmguard.datasets import Case
from llmguard.evals.calls import CallResult
from llmguard.evals.scoring_config import ScoringConfig
from llmguard.exchange import Exchange
from llmguard.judge import OVERALL, Rubric
from llmguard.judge.judge import Judge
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
    scoring.judge_method = digest(judge.versions[OVERALL], section.parameters)[:8]


def split_criteria(case: Case, judge: Judge) -> tuple[list[str], list[str]]:
    """A case's rubric names, and its requirements in words."""
    known = {name.lower(): name for name in judge.rubrics}
    names = [known.get(name.lower(), name) for name in case.criteria if _NAME.fullmatch(name)]
    return names, [words for words in case.criteria if words and not _NAME.fullmatch(words)]


async def score(judge: Judge, case: Case, exchange: Exchange, meter: Meter) -> CallResult[list[Score]]:
    names, requirements = split_criteria(case, judge)
    prepared = judge.prepare(exchange, names)
    if requirements:
        question = "\n- ".join([REQUIREMENTS.question, *requirements])
        prepared = replace(prepared, rubrics=[*prepared.rubrics, replace(REQUIREMENTS, question=question)])
    scores = await judge.evaluate(prepared, meter, fresh=True)
    return CallResult(scores, meter.spent.cost, usable=all(score.status != "failed" for score in scores))

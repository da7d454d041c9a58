"""The live judge, as a run uses it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from llmguard.config import Settings
from llmguard.datasets import Case
from llmguard.evals.purse import Bought, NotMeasured, spend_of
from llmguard.evals.yardstick import Yardstick
from llmguard.exchange import Exchange
from llmguard.judge import OVERALL, Judge, JudgeUnavailable, Rubric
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
    """With no meter, so that the live daily budget is left alone."""
    section = settings.judge.model_copy(update={"concurrency": settings.eval.concurrency})
    return Judge(settings.model_copy(update={"judge": section}), retries=settings.eval.retries)


def describe(yardstick: Yardstick, judge: Judge, settings: Settings, named_by_cases: set[str]) -> None:
    section = settings.judge
    rubrics = judge.choose([*judge.criteria, *sorted(named_by_cases)])
    yardstick.judge, yardstick.judge_repeats = judge.name, section.repeats
    yardstick.rubrics = {
        rubric.name: f"{rubric.version}, passing at {rubric.pass_at:g}" for rubric in rubrics
    }
    yardstick.judge_method = digest(judge.versions[OVERALL], section.parameters)[:8]


def split_criteria(case: Case, judge: Judge) -> tuple[list[str], list[str]]:
    """A case's rubric names, and its requirements in words."""
    known = {name.lower(): name for name in judge.rubrics}
    names = [known.get(name.lower(), name) for name in case.criteria if _NAME.fullmatch(name)]
    return names, [words for words in case.criteria if words and not _NAME.fullmatch(words)]


async def score(judge: Judge, case: Case, exchange: Exchange) -> Bought[list[Score]]:
    names, requirements = split_criteria(case, judge)
    brief = judge.brief(exchange, names)
    if requirements:
        question = "\n- ".join([REQUIREMENTS.question, *requirements])
        brief = replace(brief, rubrics=[*brief.rubrics, replace(REQUIREMENTS, question=question)])
    with outage_as_not_measured():
        verdict = await judge.decide(brief, fresh=True)
    usable = all(score.status != "failed" for score in verdict.scores)
    return Bought(verdict.scores, spend_of(verdict.cost, verdict.calls), usable=usable)


@contextmanager
def outage_as_not_measured() -> Iterator[None]:
    try:
        yield
    except JudgeUnavailable as error:
        raise NotMeasured(str(error), lasting=error.lasting or error.reason == "unreachable") from None

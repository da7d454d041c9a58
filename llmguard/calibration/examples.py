"""Turns a reviewer's label into an example in the rubric."""

from msgspec.structs import replace

from llmguard.config.judge import JudgeSettings
from llmguard.config.scope import covers
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge.rubric import Example, Rubric, all_rubrics
from llmguard.judge.transcript import message_text

# Every call to the judge carries the rubric's examples.
LONGEST_QUESTION, LONGEST_ANSWER = 400, 1500


def rubrics_for(exchange: Exchange, settings: JudgeSettings) -> dict[str, Rubric]:
    """Those on which one answer can be labelled, whether or not the judge scores them."""
    return {r.name: r for r in all_rubrics(settings) if r.of == "answer" and covers(r, exchange)}


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def with_example(rubric: Rubric, exchange: Exchange, reviewer: str = "") -> Rubric:
    """The example has this reviewer's score and note, or without a name anyone's."""
    labels = (s for s in exchange.scores if (s.source, s.name) == ("human", rubric.name))
    label = next((score for score in labels if reviewer in ("", score.judge)), None)
    if label is None or not exchange.choices:
        raise LlmguardError(f"this exchange has no reviewer's label for {rubric.name}; label it first")
    choice = exchange.choices[0]
    example = Example(
        answer=_shortened(
            choice.visible or message_text(choice.refusal, choice.tool_calls, ()), LONGEST_ANSWER
        ),
        score=round(rubric.carried_over(label)),
        question=_shortened(exchange.question, LONGEST_QUESTION),
        why=label.reason or "",
    )
    others = (other for other in rubric.examples if not other.shows(exchange))
    return replace(rubric, examples=(*others, example))

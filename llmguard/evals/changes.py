"""How each case changed between two runs, and the answers that show it."""

from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from msgspec import Struct

from llmguard.evals.run import CaseResult, Metric
from llmguard.exchange import Exchange, Message, ToolCall
from llmguard.judge.context import without_context
from llmguard.score import Score, scale_width
from llmguard.stats.paired import DIGITS

Fault = Literal["retrieval", "generation", "unknown"]
Status = Literal["newly_failing", "worse", "fixed", "better", "still_failing"]
Pair = tuple[CaseResult, CaseResult]

STATUSES: tuple[Status, ...] = get_args(Status)


class ScoredAnswer(Struct):
    text: str
    tool_calls: tuple[ToolCall, ...]
    scores: list[Score]  # all of the judge's, and the checks that failed


class CaseChange(Struct):
    id: str
    question: str
    status: Status
    metric: str  # the one that moved most, against its range
    base: float
    new: float
    fault: Fault | None  # None unless the case got worse
    steps: tuple[Message, ...] = ()  # the tool calls and results between the question and these answers
    reference: str | None = None
    base_answer: ScoredAnswer | None = None
    new_answer: ScoredAnswer | None = None

    @property
    def asked(self) -> str:
        return without_context(self.question) or self.question

    def show(self, base: Exchange, new: Exchange) -> None:
        """Replaces the excerpt of the question with the whole texts."""
        asked = max((n for n, message in enumerate(new.messages) if message.role == "user"), default=-1)
        self.question, self.reference = new.question, new.reference
        self.steps = tuple(message for message in new.messages[asked + 1 :] if message.role != "system")
        self.base_answer, self.new_answer = _scored_answer(base), _scored_answer(new)


def find_changes(
    pairs: Iterable[Pair], metrics: Mapping[str, Metric]
) -> tuple[list[CaseChange], list[CaseChange]]:
    """The cases that changed, the worst first, and those that fail just as they did."""
    spans = {
        name: scale_width(metric.scale) for name, metric in metrics.items() if metric.kind == "criterion"
    }
    spans |= {name: 1 for name, metric in metrics.items() if metric.kind == "check" or name == "ndcg"}
    moved: list[tuple[float, CaseChange]] = []
    unchanged = []
    for a, b in pairs:
        shifts = {
            n: (b.values[n] - a.values[n]) / s for n, s in spans.items() if n in a.values and n in b.values
        }
        total = round(sum(shifts.values()), DIGITS)
        if not (status := _status(a, b, total)):
            continue
        is_worse = status in ("newly_failing", "worse")
        name = (min if is_worse else max)(shifts, key=shifts.__getitem__, default="pass_rate")
        if not shifts.get(name):
            name = "pass_rate"
        before, after = (case.values.get(name, 0.0) for case in (a, b))
        change = CaseChange(b.id, b.question, status, name, before, after, _fault(a, b) if is_worse else None)
        if status == "still_failing" and not total:
            unchanged.append(change)
        else:
            moved.append((abs(total), change))
    moved.sort(key=lambda entry: (STATUSES.index(entry[1].status), -entry[0]))
    return [change for _, change in moved], unchanged


def _status(base: CaseResult, new: CaseResult, shift: float) -> Status | None:
    failed, fails = ({failure.name for failure in case.failures} for case in (base, new))
    if fails and base.values.get("pass_rate") == 1:
        return "newly_failing"
    if failed and new.values.get("pass_rate") == 1:
        return "fixed"
    if shift < 0 or (failed and fails - failed and not shift):
        return "worse"
    if failed and fails:
        return "still_failing"
    return "better" if shift else None


def _fault(base: CaseResult, new: CaseResult) -> Fault:
    if "ndcg" in base.values and "ndcg" in new.values:
        lost = any(new.values[name] < base.values[name] for name in ("recall", "ndcg", "mrr"))
        return "retrieval" if lost else "generation"
    return "generation" if base.evidence == new.evidence else "unknown"


def _scored_answer(exchange: Exchange) -> ScoredAnswer:
    text = next((choice.visible or choice.refusal for choice in exchange.choices), "")
    shown = [
        score
        for score in exchange.scores
        if score.name != "overall" and (score.passed is False or score.source == "judge")
    ]
    shown.sort(key=lambda score: score.passed is not False)
    return ScoredAnswer(text, exchange.tool_calls, shown)

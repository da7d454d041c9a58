"""A user's file as observations: our export, a log of answers, or questions marked as passed or failed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from llmguard import privacy
from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.datasets import Row, RowError, read_rows
from llmguard.datasets.fields import CASE_FIELDS
from llmguard.datasets.reading import NO_QUESTION, case_of
from llmguard.datasets.rows import quoted
from llmguard.datasets.source import name_of
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.findings.observations import Observation, observe
from llmguard.score import Score, Source, Status
from llmguard.tool_results import ToolUse, steps_backwards, steps_of

FIELDS = {
    **CASE_FIELDS,
    # Here `conversation` is an id, as in our export.
    "messages": [name for name in CASE_FIELDS["messages"] if name != "conversation"],
    "conversation": ("conversation_id", "session", "session_id"),
    "passed": ("pass", "succeeded", "success"),
    "scores": (),
    "time": ("timestamp", "created_at", "date"),
}
REQUIRED = [("question", "messages", "inputs", "prompt"), ("passed", "answer", "scores", "messages")]
_VERDICTS = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0", "pass", "passed"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "fail", "failed"), False),
}


class _GivenScore(msgspec.Struct):
    """A Score as the export writes it, or with only what a person would type."""

    name: str = "score"
    source: Source = "judge"
    status: Status = "scored"
    passed: bool | None = None
    reason: str | None = None


class FileReader:
    def __init__(self, settings: Settings) -> None:
        self.errors: list[RowError] = []
        self._checker = Checker(settings.checks)
        self._markers = settings.judge.context_markers
        self._histories: set[int] = set()

    def read(self, file: Path, mapping: Mapping[str, str] | None) -> dict[str, list[Observation]]:
        """By app. A bad row is left out, and goes in `errors`."""
        by_app: defaultdict[str, list[Observation]] = defaultdict(list)
        lines: dict[str, int] = {}
        for row in read_rows(file, FIELDS, mapping, REQUIRED):
            try:
                exchange, passed = self._exchange(row)
                if lines.setdefault(exchange.id, row.line) != row.line:
                    raise row.error(f"the id {quoted(exchange.id)} is already on line {lines[exchange.id]}")
            except RowError as error:
                self.errors.append(error)
            else:
                uses = list(self._new_tool_uses(exchange))
                by_app[exchange.app].append(observe(exchange, self._markers, passed=passed, tool_uses=uses))
        if not by_app and not self.errors:
            raise LlmguardError(f"{name_of(file)} has no rows")
        return by_app

    def _exchange(self, row: Row) -> tuple[Exchange, bool | None]:
        exchange = case_of(row).to_exchange()
        if not exchange.messages:
            raise row.error(NO_QUESTION)
        exchange.id, exchange.conversation = row.label("id") or f"line {row.line}", row.label("conversation")
        if row.has("messages"):  # otherwise `prompt` may be the request itself
            exchange.prompt = row.label("prompt")
        with suppress(RowError):  # only the dates of a finding depend on it
            exchange.time = row.time("time") or 0.0
        passed, exchange.scores = _passed(row), _scores(row)
        if not exchange.scores and exchange.choices and not passed:
            exchange.scores = self._checker.run(privacy.fill_placeholders(exchange))
        if passed is None and not (exchange.scores or row.get("scores") == [] or row.has("messages")):
            raise row.error("there is no `passed`, `scores` or `answer` to tell whether it failed")
        return exchange, passed

    def _new_tool_uses(self, exchange: Exchange) -> Iterator[ToolUse]:
        """A row may be a whole conversation, or a call that repeats the history of the rows before it."""
        yield from next(steps_backwards(exchange.messages), [])
        steps, history = (
            [step for step in steps_of(exchange.messages) if step.turns],
            hash(exchange.conversation),
        )
        for step in steps:
            history = hash((history, msgspec.json.encode([step.prompts, step.turns])))
            if history not in self._histories and step is not steps[-1]:
                yield from step.uses
            self._histories.add(history)


def _passed(row: Row) -> bool | None:
    if not (word := row.label("passed").lower()):
        return None
    if word not in _VERDICTS:
        raise row.error(f"`passed` is {quoted(row.label('passed'))}; write true or false")
    return _VERDICTS[word]


def _scores(row: Row) -> list[Score]:
    try:
        given = msgspec.convert(row.items("scores"), list[_GivenScore])
    except msgspec.ValidationError as error:
        raise row.error(f"`scores` is not a list of objects with `name` and `passed`: {error}") from None
    if any(score.passed is None and score.status == "scored" and score.source != "user" for score in given):
        raise row.error("`scores` is not a list of objects with `name` and `passed`")
    return [Score(s.name, s.source, s.status, None, s.passed, s.reason) for s in given]

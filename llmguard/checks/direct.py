"""The checks as one Python call."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from llmguard import formats
from llmguard.checks.catalog import Check
from llmguard.checks.checker import Checker
from llmguard.config.checks import ChecksSettings
from llmguard.config.loading import load_settings
from llmguard.errors import LlmguardError
from llmguard.exchange import Choice, Exchange, Message
from llmguard.score import Score

RuleSpec = str | Mapping[str, Any] | Check

_MOST_CHECKERS = 64
_checkers: dict[str, Checker] = {}


class Evaluation(list[Score]):
    """The scores of one answer. Index it by position or by a check's name."""

    def __getitem__(self, key: Any) -> Any:
        return (
            {score.name: score for score in self}[key] if isinstance(key, str) else super().__getitem__(key)
        )

    @property
    def failed(self) -> list[Score]:
        """The checks that the answer failed, and those that failed to run."""
        return [score for score in self if score.passed is False or score.status == "failed"]

    @property
    def passed(self) -> bool:
        return not self.failed


def evaluate(
    answer: str | None,
    question: str | None = None,
    *,
    system: str | None = None,
    context: str | Sequence[str] | None = None,
    messages: Sequence[Mapping[str, Any]] | None = None,
    tools: Sequence[Mapping[str, Any]] | None = None,
    tool_calls: Sequence[Mapping[str, Any]] | None = None,
    schema: Mapping[str, Any] | None = None,
    finish: str | None = None,
    app: str = "default",
    model: str = "",
    tags: Sequence[str] = (),
    rules: Sequence[RuleSpec] = (),
    config: str | Path | None = None,
) -> Evaluation:
    """Runs the default checks, with `rules` and those of a `config` file, on one answer.

    `messages`, `tools`, `tool_calls` and `finish` are as in OpenAI's chat API. A rule is a check's name, a
    mapping as in the config, or a function. Nothing is stored or sent anywhere.
    """
    if not isinstance(answer, str | None):
        raise LlmguardError(f"`answer` must be text, not {type(answer).__name__}")
    try:
        turns = formats.read_messages(list(messages)) if messages else []
        offered = tuple(formats.read_tools(list(tools))) if tools else ()
        calling = [{"role": "assistant", "tool_calls": list(tool_calls)}] if tool_calls else []
        calls = formats.read_messages(calling)[0].tool_calls if calling else ()
    except formats.FormatError as error:
        raise LlmguardError(
            f"`messages`, `tools` and `tool_calls` must be in OpenAI's chat shape: {error}"
        ) from None
    if system is not None:
        turns.insert(0, Message("system", system))
    if question is not None:
        turns.append(Message("user", question))
    exchange = Exchange(
        app=app,
        model=model,
        tags=(tags,) if isinstance(tags, str) else tuple(tags),
        messages=turns,
        tools=offered,
        schema=schema,
        context=(context,) if isinstance(context, str) else tuple(context or ()),
        unseen=tuple(kind for turn in turns for kind in turn.attachments),
        choices=[Choice(answer or "", tool_calls=calls, finish=finish, stop=formats.stop_of(finish))],
    )
    return Evaluation(_checker(rules, config).run(exchange))


def _checker(rules: Sequence[RuleSpec], config: str | Path | None) -> Checker:
    """Built once for each set of rules, since that compiles patterns and schemas."""
    key = repr((rules, config))
    if checker := _checkers.get(key):
        return checker
    settings = load_settings(Path(config)).checks if config else ChecksSettings()
    try:
        entries = [*settings.rules, *(rule for rule in rules if not callable(rule))]
        settings = ChecksSettings.model_validate({"defaults": settings.defaults, "rules": entries})
    except ValidationError as error:
        problem = error.errors()[0]
        raise LlmguardError(f"bad rule: {problem['loc'][-1]}: {problem['msg']}") from None
    if len(_checkers) >= _MOST_CHECKERS:
        _checkers.clear()
    checker = _checkers[key] = Checker(settings, [rule for rule in rules if callable(rule)])
    return checker

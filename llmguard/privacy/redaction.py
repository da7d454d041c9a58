"""Copies of an exchange that are safe to store."""

import hmac
import re
from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import replace

from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall
from llmguard.privacy.detectors import find

_PLACEHOLDER = re.compile(r"\[(?:EMAIL|PHONE|CARD|IBAN|SSN|IP|SECRET)_[0-9]{1,9}\]")


def placeholders(text: str) -> list[str]:
    """The placeholders in a text, each once, in order."""
    return list(dict.fromkeys(_PLACEHOLDER.findall(text)))


class _Redactor:
    """Gives each distinct value one placeholder."""

    def __init__(self, taken: list[str]) -> None:
        self._taken = set(taken)
        self._counts = Counter[str]()
        self._given: dict[tuple[str, str], str] = {}

    def text(self, text: str) -> str:
        parts, position = [], 0
        for finding in find(text):
            parts += text[position : finding.start], self._placeholder(finding.kind, finding.key)
            position = finding.end
        return "".join([*parts, text[position:]]) if parts else text

    def _placeholder(self, kind: str, key: str) -> str:
        while (kind, key) not in self._given:
            self._counts[kind] += 1
            placeholder = f"[{kind.upper()}_{self._counts[kind]}]"
            if placeholder not in self._taken:
                self._given[kind, key] = placeholder
        return self._given[kind, key]

    def texts(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(self.text, texts))

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return value

    def calls(self, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
        return tuple(replace(call, arguments=self.data(call.arguments)) for call in calls)

    def message(self, message: Message) -> Message:
        return replace(
            message,
            content=self.text(message.content),
            documents=self.texts(message.documents),
            tool_calls=self.calls(message.tool_calls),
        )

    def choice(self, choice: Choice) -> Choice:
        return replace(
            choice,
            text=self.text(choice.text),
            reasoning=self.text(choice.reasoning),
            refusal=self.text(choice.refusal),
            tool_calls=self.calls(choice.tool_calls),
        )

    def exchange(self, exchange: Exchange) -> Exchange:
        return replace(
            exchange,
            messages=[self.message(message) for message in exchange.messages],
            context=self.texts(exchange.context),
            choices=[self.choice(choice) for choice in exchange.choices],
            reference=exchange.reference and self.text(exchange.reference),
            citations=self.texts(exchange.citations),
            tools=tuple(
                Tool(tool.name, self.text(tool.description), self.data(tool.parameters))
                for tool in exchange.tools
            ),
            schema=self.data(exchange.schema),
            parameters=self.data(exchange.parameters),
            tags=self.texts(exchange.tags),
            scores=[
                replace(score, reason=self.text(score.reason)) if score.reason else score
                for score in exchange.scores
            ],
        )


def _placeholders_of(exchange: Exchange) -> list[str]:
    return placeholders(msgspec.json.encode(exchange).decode())


def redact(exchange: Exchange) -> Exchange:
    """A copy with PII and secrets replaced by placeholders, numbered within the exchange."""
    return _Redactor(_placeholders_of(exchange)).exchange(exchange)


def redact_text(text: str, within: Exchange | None = None) -> str:
    """`within` is the exchange that the text is about, redacted or not, whose numbering it continues."""
    if within is None or not find(text):
        return _Redactor(placeholders(text)).text(text)
    redactor = _Redactor(_placeholders_of(within) + placeholders(text))
    redactor.exchange(within)
    return redactor.text(text)


def without_text(exchange: Exchange) -> Exchange:
    """A copy with counts, labels and scores, and nothing that a user or a model wrote."""
    return replace(
        exchange,
        messages=[],
        tools=(),
        schema=None,
        parameters={},
        context=(),
        reference=None,
        citations=(),
        choices=[Choice(finish=choice.finish, stop=choice.stop) for choice in exchange.choices],
        scores=[replace(score, reason=None) for score in exchange.scores],
    )


def pseudonym(key: bytes, value: str) -> str:
    """A keyed hash of a user or session id. No id stays no id."""
    return value and hmac.digest(key, value.encode(errors="replace"), "sha256")[:16].hex()

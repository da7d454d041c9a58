"""Copies of an exchange that are safe to store."""

import hmac
import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall
from llmguard.privacy.detectors import find
from llmguard.privacy.span import Span

_PLACEHOLDER = re.compile(r"\[(?:EMAIL|PHONE|CARD|IBAN|SSN|IP|SECRET|FILE)_[0-9]{1,9}\]")
_MOST_ECHOES = 256
_DEEPEST = 64
_SHORTEST_NUMBER = 100_000

# Takes a text and the key that it stands under in JSON, if any.
_Edit = Callable[[str, str], str]


def placeholders(text: str) -> list[str]:
    """The placeholders in a text, each once, in order."""
    return list(dict.fromkeys(_PLACEHOLDER.findall(text)))


def redact(exchange: Exchange) -> Exchange:
    """A copy with PII and secrets replaced by placeholders, numbered within the exchange."""
    redactor = _Redactor()
    copy = _Editor(redactor.read).exchange(exchange)
    return _Editor(redactor.write).exchange(exchange) if redactor.has_findings else copy


def redact_text(text: str, within: Exchange | None = None) -> str:
    """`within` is the exchange that the text is about, redacted or not, whose numbering it continues."""
    redactor = _Redactor()
    if within is not None:
        _Editor(redactor.read).exchange(within)
    return redactor.write(redactor.read(text, ""), "")


class _Redactor:
    """Reads every text first, then writes them, giving each distinct value one placeholder."""

    def __init__(self) -> None:
        self._findings: dict[tuple[str, str], list[Span]] = {}
        self._taken: set[str] = set()
        self._placeholders: dict[tuple[str, str], str] = {}
        # A value known only by the words around it may be repeated without them.
        self._echoes: dict[str, Span] = {}

    @property
    def has_findings(self) -> bool:
        return any(self._findings.values())

    def read(self, text: str, label: str) -> str:
        if text and (text, label) not in self._findings:
            findings = self._findings[text, label] = _find_under(label, text) if label else find(text)
            if "[" in text:
                self._taken.update(_PLACEHOLDER.findall(text))
            for finding in findings:
                if finding.cued and len(self._echoes) < _MOST_ECHOES:
                    self._echoes[text[finding.start : finding.end]] = finding
        return text

    def write(self, text: str, label: str) -> str:
        parts: list[str] = []
        position = 0
        for finding in self._findings.get((text, label), ()):
            parts += text[position : finding.start], self._placeholder(finding)
            position = finding.end
        text = "".join([*parts, text[position:]])
        for value in sorted(filter(text.__contains__, self._echoes), key=len, reverse=True):
            text = text.replace(value, self._placeholder(self._echoes[value]))
        return text

    def _placeholder(self, finding: Span) -> str:
        if not self._placeholders:
            self._number_all()
        return self._placeholders[finding.kind, finding.key]

    def _number_all(self) -> None:
        counts = Counter[str]()
        for findings in self._findings.values():
            for finding in findings:
                while (finding.kind, finding.key) not in self._placeholders:
                    counts[finding.kind] += 1
                    placeholder = f"[{finding.kind.upper()}_{counts[finding.kind]}]"
                    if placeholder not in self._taken:
                        self._placeholders[finding.kind, finding.key] = placeholder


def _find_under(label: str, text: str) -> list[Span]:
    """A key such as `phone` or `password` tells what its value is."""
    prefix = f'{label[-40:]}: "'
    return [
        replace(found, start=max(0, found.start - len(prefix)), end=min(len(text), found.end - len(prefix)))
        for found in find(f'{prefix}{text}"')
        if found.end > len(prefix)
    ]


class _Editor:
    """Copies an exchange with each of its texts edited."""

    def __init__(self, edit: _Edit) -> None:
        self._edit = edit

    def text(self, text: str) -> str:
        return self._edit(text, "")

    def texts(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(self.text, texts))

    def path(self, path: str) -> str:
        return "/".join(map(self.text, path.split("/")))

    def data(self, value: Any, label: str = "", depth: int = 0) -> Any:
        if isinstance(value, str):
            return self._edit(value, label)
        if isinstance(value, int | float) and abs(value) >= _SHORTEST_NUMBER:
            digits = str(value).removesuffix(".0")
            edited = self._edit(digits, label)
            return value if edited == digits else edited
        if isinstance(value, dict | list | tuple) and depth >= _DEEPEST:
            return self.text(json.dumps(value, ensure_ascii=False))
        if isinstance(value, dict):
            return {self.data(key): self.data(item, str(key), depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item, label, depth + 1) for item in value]
        return value

    def calls(self, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
        return tuple(
            replace(call, name=self.text(call.name), arguments=self.data(call.arguments)) for call in calls
        )

    def message(self, message: Message) -> Message:
        return replace(
            message,
            content=self.text(message.content),
            documents=message.documents and self.texts(message.documents),
            tool_calls=message.tool_calls and self.calls(message.tool_calls),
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
                Tool(self.text(tool.name), self.text(tool.description), self.data(tool.parameters))
                for tool in exchange.tools
            ),
            schema=self.data(exchange.schema),
            parameters=self.data(exchange.parameters),
            tags=self.texts(exchange.tags),
            path=self.path(exchange.path),
            scores=[
                replace(score, reason=self.text(score.reason)) if score.reason else score
                for score in exchange.scores
            ],
        )


def without_text(exchange: Exchange) -> Exchange:
    """A copy with counts, labels and scores, and nothing that a user or a model wrote."""
    bare = replace(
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
    return redact(bare)  # its tags and path remain


def pseudonym(key: bytes, value: str) -> str:
    """A keyed hash of a user or session id. No id stays no id."""
    return value and hmac.digest(key, value.encode(errors="replace"), "sha256")[:16].hex()

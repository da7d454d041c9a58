"""What a check is given."""

import re
from collections.abc import Iterator

import msgspec

from llmguard.exchange import Choice, Exchange, ToolCall
from llmguard.privacy import decoded, skim_within
from llmguard.privacy.detectors import Family
from llmguard.privacy.escapes import decoded_slices
from llmguard.privacy.span import Span
from llmguard.text import SLICE

_SHORT_PIECE = 2000  # characters; shorter parts of a request are searched together

_CODE = re.compile(r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|`[^`\n]{1,500}+`", re.DOTALL)


class Answer:
    """One choice of an exchange. A check runs once for each choice, and must change nothing."""

    __slots__ = ("_findings", "choice", "exchange", "text", "unfinished")

    def __init__(self, exchange: Exchange, choice: Choice) -> None:
        self.exchange = exchange
        self.choice = choice
        self.text = choice.visible  # what a person reads or hears, without any reasoning
        self.unfinished: tuple[Family, ...] = ()  # what `findings` stopped searching for before the end
        self._findings: list[tuple[str, Span]] | None = None

    @property
    def prose(self) -> str:
        """The text with its code blanked out, so that offsets stay the same."""
        text = self.text
        return _CODE.sub(lambda code: " " * len(code[0]), text) if "`" in text or "~" in text else text

    @property
    def textless(self) -> bool:
        """Whether no text is due: the turn is a tool call or an image, or goes on in a later exchange."""
        choice = self.choice
        excused = choice.tool_calls or choice.attachments or self.exchange.detail == "pending"
        return bool(excused) and not self.text.strip()

    def request_text(self, role: str | None = None) -> str:
        """All that the model was given, or what one role said, with escapes decoded. It can be large."""
        return "\n".join(map(decoded, self._request_parts(role)))

    def request_pieces(self, role: str | None = None) -> Iterator[str]:
        """`request_text` in pieces that are quick to search. Those of one long text overlap."""
        gathered = ""
        for part in filter(None, self._request_parts(role)):
            if len(part) > SLICE:
                yield from decoded_slices(part)
            elif len(gathered := f"{gathered}\n{decoded(part)}") > _SHORT_PIECE:
                yield gathered
                gathered = ""
        yield gathered

    def _request_parts(self, role: str | None) -> list[str]:
        exchange = self.exchange
        parts: list[str] = []
        for message in exchange.messages:
            if role is None or message.role == role:
                parts += message.content, *message.documents, *map(_arguments, message.tool_calls)
        if role is None:
            parts += *exchange.context, *exchange.citations, *(tool.description for tool in exchange.tools)
            schemas = (exchange.schema, *(tool.parameters for tool in exchange.tools))
            parts += (msgspec.json.encode(schema).decode() for schema in schemas if schema)
        return parts

    def parts(self) -> list[tuple[str, str]]:
        """Each text that the client receives, with a name for its place."""
        choice = self.choice
        parts = [("the answer", self.text)]
        if choice.refusal:
            parts.append(("the refusal", choice.refusal))
        if choice.tool_calls:
            parts += [(f"tool call {n}", _arguments(call)) for n, call in enumerate(choice.tool_calls, 1)]
        if choice.transcript and choice.transcript is not self.text:
            parts.append(("the transcript", choice.transcript))
        if choice.reasoning or self.text is not choice.text:
            parts.append(("the reasoning", f"{choice.inline_reasoning}\n{choice.reasoning}".strip()))
        return parts

    def searched_parts(self) -> list[tuple[str, str]]:
        """What is searched for leaks: `parts` as a client reads them, with JSON's escapes decoded."""
        return [(place, decoded(text)) for place, text in self.parts()]

    def findings(self) -> list[tuple[str, Span]]:
        """The PII and secrets in `searched_parts`, each with its place."""
        if self._findings is None:
            self._findings = []
            for place, text in self.searched_parts():
                findings, unfinished = skim_within(self.exchange, text)
                if unfinished:
                    self.unfinished += tuple(unfinished)
                for finding in findings:
                    if finding.certain:
                        self._findings.append((place, finding))
        return self._findings


def _arguments(call: ToolCall) -> str:
    return call.arguments if isinstance(call.arguments, str) else msgspec.json.encode(call.arguments).decode()

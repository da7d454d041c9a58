"""A message, whole or as events."""

from typing import Any

from msgspec import Raw

from llmguard.exchange import Exchange
from llmguard.formats.anthropic.usage import Counts, record_usage
from llmguard.formats.parsing import ABSENT, Parser, Wire, as_text, load
from llmguard.formats.reader import CallDraft, Draft, Reader


class Source(Wire):
    url: str | None = None


class Hop(Wire):
    model: str | None = None


class Block(Wire, rename={"declined": "from"}):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    toolset_name: str | None = None
    declined: Hop | None = None  # the two sides of a fallback
    to: Hop | None = None
    input: Raw = ABSENT
    citations: list[Source] | None = None
    content: list[Source] | Source | str | None = None  # a server tool's result


class Delta(Wire):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    citation: Source | None = None
    stop_reason: str | None = None


class Response(Wire):
    id: str | None = None
    model: str | None = None
    content: list[Block] | None = None
    stop_reason: str | None = None
    usage: Counts | None = None


class Event(Response):
    """An event of a stream, or with the inherited fields a whole message."""

    type: str | None = None
    index: int | None = None
    delta: Delta | None = None
    content_block: Block | None = None
    message: Response | None = None
    error: Any = None


class MessagesReader(Reader[Event]):
    parser = Parser(Event)
    _counts: Counts | None = None
    _declined_model = ""

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._calls: dict[int | None, CallDraft] = {}  # by block; server tools stream their input too

    def add_events(self, events: list[Event]) -> None:
        draft = self.drafts.get(0)
        for event in events:
            if delta := event.delta:
                draft = draft or self.draft()
                if delta.text:
                    draft.text.append(delta.text)
                else:
                    self._add_delta(draft, delta, event)
            elif event.content_block:
                self._add_block(self.draft(), event.content_block, event.index)
            elif event.error or event.type == "error":
                self.failed = True
            elif event.type == "message_stop":
                self.ended = True
            elif event.message or event.content is not None or event.stop_reason:
                self._add_message(event.message or event)

    def finalize(self) -> None:
        if self._counts:
            record_usage(self.exchange, self._counts, self._declined_model)
        for draft in self.drafts.values():
            for call in draft.calls:
                call.arguments = call.arguments or ["{}"]

    def _add_delta(self, draft: Draft, delta: Delta, event: Event) -> None:
        if delta.thinking:
            draft.reasoning.append(delta.thinking)
        elif delta.partial_json and (call := self._calls.get(event.index)):
            call.arguments.append(delta.partial_json)
        elif delta.citation:
            self.cite([delta.citation.url])
        if delta.stop_reason:
            draft.end(delta.stop_reason)
        if event.usage:
            self._count(event.usage)

    def _add_message(self, message: Response) -> None:
        exchange, draft = self.exchange, self.draft()
        exchange.model = message.model or exchange.model
        exchange.response_id = message.id or ""
        draft.finish = message.stop_reason
        for block in message.content or ():
            self._add_block(draft, block, None)
        if message.usage:
            self._count(message.usage)

    def _add_block(self, draft: Draft, block: Block, index: int | None) -> None:
        kind = block.type or ""
        if block.text:
            draft.text.append(block.text)
        elif block.thinking:
            draft.reasoning.append(block.thinking)
        elif kind == "tool_use":
            given = load(block.input)  # empty when deltas follow
            call = CallDraft(block.name or "", block.id or "", [as_text(given)] if given else [])
            call.namespace = block.toolset_name or ""
            self._calls[index] = call
            draft.calls.append(call)
        elif kind == "fallback" and block.to and block.to.model:
            declined = (block.declined and block.declined.model) or self.exchange.model
            self._declined_model = self._declined_model or declined
            self.exchange.model = block.to.model
        elif kind.endswith("_tool_result") and not kind.startswith("tool_search"):
            self.used_server_tool()
            found = block.content if isinstance(block.content, list) else [block.content]
            self.cite([source.url for source in found if isinstance(source, Source)])
        if block.citations:
            self.cite([source.url for source in block.citations])

    def _count(self, counts: Counts) -> None:
        self._counts = self._counts.updated(counts) if self._counts else counts

"""The answers of Converse and ConverseStream."""

from collections.abc import Iterator
from typing import Any

from llmguard.exchange import Exchange
from llmguard.formats import event_stream, writing
from llmguard.formats.bedrock.request import (
    SERVER_TOOL,
    Camel,
    Text,
    ToolUse,
    joined,
    read_request,
    write_blocks,
    write_request,
)
from llmguard.formats.billing import bill
from llmguard.formats.parsing import Count, Parser, Wire, as_text, load
from llmguard.formats.parts import without_none
from llmguard.formats.reader import CallDraft, Draft, Reader
from llmguard.formats.wire_format import WireFormat
from llmguard.formats.writing import Body, Json

_FINISH = {
    "complete": "end_turn",
    "tools": "tool_use",
    "length": "max_tokens",
    "filtered": "content_filtered",
    "refused": "content_filtered",
}
_ERRORS = {
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class Web(Camel):
    url: str | None = None


class Location(Camel):
    web: Web | None = None


class Citation(Camel):
    location: Location | None = None


class Cited(Camel):
    content: list[Text] | None = None
    citations: list[Citation] | None = None


class Reasoning(Text):
    reasoning_text: Text | None = None


class Block(Camel):
    """A whole block, or in a stream the start of one or a piece."""

    text: str | None = None
    reasoning_content: Reasoning | None = None
    tool_use: ToolUse | None = None
    citations_content: Cited | None = None
    citation: Citation | None = None
    image: Wire | None = None


class Change(Camel):
    content_block_index: int | None = None
    start: Block | None = None
    delta: Block | None = None


class Turn(Camel):
    content: list[Block] | None = None


class Output(Camel):
    message: Turn | None = None


class CacheWrite(Camel):
    ttl: str | None = None
    input_tokens: Count | None = None


class Usage(Camel):
    input_tokens: Count | None = None  # without the cached ones
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    cache_details: list[CacheWrite] | None = None


class Ending(Camel):
    stop_reason: str | None = None
    usage: Usage | None = None


class Event(Ending):
    """An event of a stream, or a whole response."""

    output: Output | None = None
    message_start: Wire | None = None
    content_block_start: Change | None = None
    content_block_delta: Change | None = None
    message_stop: Ending | None = None
    metadata: Ending | None = None
    error: Any = None


class ConverseReader(Reader[Event]):
    parser = Parser(Event)

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._calls: dict[int | None, CallDraft] = {}  # by block

    def add_events(self, events: list[Event]) -> None:
        for event in events:
            if change := event.content_block_delta or event.content_block_start:
                self._add_block(self.draft(), change.delta or change.start or Block(), change)
            elif event.error:
                self.failed = True
            elif event.output or event.message_start:
                draft = self.draft()
                for block in (event.output and event.output.message and event.output.message.content) or ():
                    self._add_block(draft, block, None)
            ending = event.message_stop or event.metadata or event
            if ending.stop_reason:
                self.draft().end(ending.stop_reason)
            if ending.usage:
                self._count(ending.usage)

    def finalize(self) -> None:
        for draft in self.drafts.values():
            for call in draft.calls:
                call.arguments = call.arguments if any(call.arguments) else ["{}"]

    def _add_block(self, draft: Draft, block: Block, change: Change | None) -> None:
        if block.text:
            draft.text.append(block.text)
        elif reasoning := block.reasoning_content:
            if thought := (reasoning.reasoning_text or reasoning).text:
                draft.reasoning.append(thought)
        elif use := block.tool_use:
            self._add_tool_use(draft, use, change)
        elif block.image:
            draft.attach("image")
        cited = block.citations_content or Cited()
        if cited.content:
            draft.text.append(joined(cited.content))
        for citation in [block.citation] if block.citation else cited.citations or ():
            self.cite([citation.location.web.url] if citation.location and citation.location.web else [])

    def _add_tool_use(self, draft: Draft, use: ToolUse, change: Change | None) -> None:
        index = change.content_block_index if change else None
        if use.type == SERVER_TOOL:
            self.used_server_tool()
        elif use.name is not None:
            self._calls[index] = CallDraft(use.name, use.tool_use_id or "", [as_text(load(use.input))])
            draft.calls.append(self._calls[index])
        elif call := self._calls.get(index):
            call.arguments.append(as_text(load(use.input)))

    def _count(self, usage: Usage) -> None:
        exchange = self.exchange
        exchange.input_tokens, exchange.output_tokens = usage.input_tokens, usage.output_tokens
        read = exchange.cache_read_tokens = usage.cache_read_input_tokens
        written = exchange.cache_write_tokens = usage.cache_write_input_tokens
        if usage.input_tokens is not None and usage.output_tokens is not None:
            exchange.billed = (
                bill(
                    input=usage.input_tokens + (read or 0) + (written or 0),
                    cache_read=read,
                    cache_write=written,
                    cache_write_1h=sum(
                        [one.input_tokens or 0 for one in usage.cache_details or () if one.ttl == "1h"]
                    ),
                    output=usage.output_tokens,
                ),
            )


def write_response(exchange: Exchange) -> Body:
    if exchange.stream:
        return event_stream.CONTENT_TYPE, [event_stream.frame(*event) for event in stream_events(exchange)]
    choice = writing.choices(exchange)[0]
    reasoning: list[Json] = [{"reasoningContent": {"reasoningText": {"text": choice.reasoning}}}]
    content = reasoning * bool(choice.reasoning) + write_blocks(
        choice.text or choice.refusal, choice.tool_calls
    )
    output = {"message": {"role": "assistant", "content": content}}
    return writing.document(
        {"output": output, "stopReason": writing.finish_word(choice, _FINISH)} | _totals(exchange)
    )


def stream_events(exchange: Exchange) -> Iterator[tuple[str, Json]]:
    choice = writing.choices(exchange)[0]
    blocks: list[tuple[Json | None, list[Json]]] = [
        (None, [{"reasoningContent": {"text": word}} for word in writing.words(choice.reasoning)]),
        (None, [{"text": word} for word in writing.words(choice.text or choice.refusal)]),
    ]
    for block in write_blocks("", choice.tool_calls):
        arguments = as_text(block["toolUse"].pop("input"))
        blocks.append((block, [{"toolUse": {"input": arguments}}]))
    yield "messageStart", {"role": "assistant"}
    for index, (start, deltas) in enumerate([block for block in blocks if block[1]]):
        place = {"contentBlockIndex": index}
        if start:
            yield "contentBlockStart", place | {"start": start}
        yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": writing.finish_word(choice, _FINISH)}
    yield "metadata", _totals(exchange)


def _totals(exchange: Exchange) -> Json:
    sent, received = exchange.input_tokens or 0, exchange.output_tokens or 0
    usage = without_none(
        inputTokens=sent,
        outputTokens=received,
        totalTokens=sent + received + (exchange.cache_read_tokens or 0) + (exchange.cache_write_tokens or 0),
        cacheReadInputTokens=exchange.cache_read_tokens,
        cacheWriteInputTokens=exchange.cache_write_tokens,
    )
    return {"usage": usage, "metrics": {"latencyMs": round((exchange.latency or 0) * 1000)}}


def write_error(status: int, _code: str, message: str) -> Json:
    kind = _ERRORS.get(status, "InternalServerException" if status >= 500 else "ValidationException")
    return {"__type": kind, "message": message}


CONVERSE = WireFormat(
    "bedrock-converse", ConverseReader, write_response, read_request, write_request, write_error
)

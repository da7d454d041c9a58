"""A generateContent response. A stream is a series of them, as events or as one JSON array."""

from typing import Any

from msgspec import Raw

from llmguard.exchange import Exchange
from llmguard.formats.gemini.partial import PartialArgument, assemble
from llmguard.formats.gemini.usage import Usage, record_bill, record_counts
from llmguard.formats.parsing import ABSENT, Parser, Wire, as_text, load
from llmguard.formats.parts import media_kind
from llmguard.formats.reader import CallDraft, Draft, Reader

# Google's cloud clients ask for enums as numbers, which its two APIs assign differently.
_SHARED = (None, "STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER")
_BLOCKED = ("BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MALFORMED_FUNCTION_CALL")
_TOOL_FAULTS = ("UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_VERTEX_REASONS = dict(enumerate((*_SHARED, *_BLOCKED, "MODEL_ARMOR")))
_GEMINI_REASONS = dict(enumerate((*_SHARED, "LANGUAGE", *_BLOCKED, "IMAGE_SAFETY", *_TOOL_FAULTS)))


class CamelCase(Wire, rename="camel"):
    pass


class Media(CamelCase):
    mime_type: str | None = None


class Call(CamelCase):
    id: str | None = None
    name: str | None = None
    args: Raw = ABSENT
    partial_args: list[PartialArgument] | None = None  # Vertex can stream a call value by value


class Transcription(CamelCase):
    text: str | None = None


class Part(CamelCase):
    text: str | None = None
    thought: bool | None = None
    function_call: Call | None = None
    inline_data: Media | None = None
    file_data: Media | None = None
    audio_transcription: Transcription | None = None
    executable_code: Wire | None = None
    tool_response: Wire | None = None


class Content(CamelCase):
    parts: list[Part] | None = None


class Source(CamelCase):
    uri: str | None = None
    retrieved_url: str | None = None
    web: "Source | None" = None
    maps: "Source | None" = None
    retrieved_context: "Source | None" = None

    def url(self) -> str | None:
        return (self.web or self.maps or self.retrieved_context or self).uri or self.retrieved_url


class Sources(CamelCase):
    grounding_chunks: list[Source] | None = None
    web_search_queries: list[str] | None = None
    url_metadata: list[Source] | None = None
    citation_sources: list[Source] | None = None
    citations: list[Source] | None = None  # Vertex


class Candidate(CamelCase):
    index: int | None = None
    content: Content | None = None
    finish_reason: str | int | None = None
    grounding_metadata: Sources | None = None
    url_context_metadata: Sources | None = None
    citation_metadata: Sources | None = None


class Feedback(CamelCase):
    block_reason: str | int | None = None


class Response(CamelCase):
    candidates: list[Candidate] | None = None
    usage_metadata: Usage | None = None
    prompt_feedback: Feedback | None = None
    model_version: str | None = None
    response_id: str | None = None
    error: Any = None


class GeminiReader(Reader[Response]):
    parser = Parser(Response)
    _usage: Usage | None = None

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._partial: dict[CallDraft, list[PartialArgument]] = {}

    def add_events(self, events: list[Response]) -> None:
        exchange = self.exchange
        for response in events:
            for candidate in response.candidates or ():
                self._add(self.draft(len(self.drafts) if self.whole else candidate.index or 0), candidate)
            if response.usage_metadata:
                self._usage = response.usage_metadata
                record_counts(exchange, self._usage)
                if self.whole and not self.drafts:
                    self.draft()
            if response.prompt_feedback and response.prompt_feedback.block_reason:
                self.draft().stop = "filtered"
                self.ended = True
            if response.error:
                self.failed = True
            exchange.model = response.model_version or exchange.model
            exchange.response_id = response.response_id or exchange.response_id

    def finalize(self) -> None:
        if self._usage:
            record_bill(self.exchange, self._usage)
        for call, pieces in self._partial.items():
            call.arguments = [as_text(assemble(pieces))]

    def _add(self, draft: Draft, candidate: Candidate) -> None:
        for part in (candidate.content and candidate.content.parts) or ():
            if part.text:
                (draft.reasoning if part.thought else draft.text).append(part.text)
            elif call := part.function_call:
                if call.name:
                    draft.calls.append(CallDraft(call.name, call.id or "", [as_text(load(call.args) or {})]))
                if call.partial_args and draft.calls:
                    self._partial.setdefault(draft.calls[-1], []).extend(call.partial_args)
            elif (media := part.inline_data or part.file_data) and not part.thought:
                draft.attach(media_kind(media.mime_type))
            elif part.executable_code or part.tool_response:
                self.used_server_tool()
            if part.audio_transcription and part.audio_transcription.text:
                draft.transcript.append(part.audio_transcription.text)
        if reason := candidate.finish_reason:
            if isinstance(reason, int):
                names = _VERTEX_REASONS if "/publishers/" in self.exchange.path else _GEMINI_REASONS
                reason = names.get(reason) or "OTHER"
            if reason != "FINISH_REASON_UNSPECIFIED":
                draft.end(reason)
        for found in (
            candidate.grounding_metadata,
            candidate.url_context_metadata,
            candidate.citation_metadata,
        ):
            if found:
                fetched = found.grounding_chunks or found.url_metadata
                if fetched or found.web_search_queries:
                    self.used_server_tool()
                self.cite(
                    [source.url() for source in fetched or found.citation_sources or found.citations or ()]
                )

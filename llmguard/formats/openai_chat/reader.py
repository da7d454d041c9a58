"""A chat or legacy completion, whole or in chunks."""

from typing import Any

from msgspec import Raw

from llmguard.formats.openai_chat.request import attachment_kind
from llmguard.formats.openai_chat.usage import Usage, record_bill, record_counts
from llmguard.formats.parsing import ABSENT, Parser, Wire, as_text, clean
from llmguard.formats.parts import tool_call
from llmguard.formats.reader import CallDraft, Draft, Reader


class Part(Wire):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    thinking: "str | list[Part] | None" = None  # Mistral
    summary: "list[Part] | None" = None  # Databricks


class Function(Wire):
    name: str | None = None
    arguments: Any = None  # text, though some servers send the JSON itself
    input: str | None = None


class Call(Wire):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None


class Source(Wire):
    url: str | None = None
    url_citation: "Source | None" = None


class Audio(Wire):
    transcript: str | None = None


class Delta(Wire):
    content: str | list[Part] | int | float | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[Call] | None = None
    function_call: Function | None = None
    annotations: list[Source] | None = None
    audio: Audio | None = None
    images: list[Wire] | None = None  # OpenRouter
    executed_tools: list[Wire] | None = None  # Groq


class Choice(Wire):
    index: int | None = None
    delta: Delta | None = None
    message: Delta | None = None
    text: str | None = None
    finish_reason: str | None = None
    error: Any = None


class Groq(Wire):
    usage: Usage | None = None
    error: Any = None


class Chunk(Wire):
    id: str | None = None
    model: str | None = None
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    x_groq: Groq | None = None
    # Perplexity repeats these in every chunk, so only the last are decoded.
    citations: Raw = ABSENT
    search_results: Raw = ABSENT


_SOURCES = Parser(list[Source | str])


class ChatReader(Reader[Chunk]):
    parser = Parser(Chunk)
    _usage: Usage | None = None
    _sources: tuple[Raw, ...] = ()
    _open_calls: dict[tuple[int, int | None], CallDraft] | None = None

    def add_events(self, events: list[Chunk]) -> None:
        exchange, drafts = self.exchange, self.drafts
        for chunk in events:
            if choices := chunk.choices:
                for choice in choices:
                    index = len(drafts) if self.whole else choice.index or 0
                    draft = drafts.get(index) or drafts.setdefault(index, Draft())
                    if self.whole:
                        delta = choice.message or choice.delta
                    else:  # a `message` beside the deltas repeats what they have said
                        delta = choice.delta or (None if draft.text or draft.calls else choice.message)
                    if delta:
                        self._add(index, draft, delta)
                    elif choice.text:
                        draft.text.append(choice.text)
                    if choice.finish_reason:
                        draft.end(choice.finish_reason)
                    if choice.error:
                        self.aborted = True
            elif self.whole and choices is not None:
                self.draft()
            if chunk.usage:
                self._count(chunk.usage)
            if chunk.error:
                self.failed = True
            if groq := chunk.x_groq:
                self.failed = self.failed or bool(groq.error)
                if groq.usage and not chunk.usage:
                    self._count(groq.usage)
            if chunk.citations is not ABSENT or chunk.search_results is not ABSENT:
                self._sources = (chunk.citations, chunk.search_results)
            if chunk.model:
                exchange.model = chunk.model
            if chunk.id:
                exchange.response_id = chunk.id

    def finalize(self) -> None:
        if self._usage:
            record_bill(self.exchange, self._usage)
        for listed in map(bytes, self._sources):
            if listed[:1] == b"[" and (sources := _SOURCES.parse(listed)):
                self.used_server_tool()
                self.cite([source if isinstance(source, str) else source.url for source in sources])

    def _add(self, index: int, draft: Draft, delta: Delta) -> None:
        content = delta.content
        if type(content) is str:
            if content:
                draft.text.append(content)
        elif isinstance(content, list):
            _add_parts(draft, content)
        elif content is not None:
            draft.text.append(as_text(content))
        if reasoning := delta.reasoning_content or delta.reasoning:
            draft.reasoning.append(reasoning)
        if delta.refusal:
            draft.refusal.append(delta.refusal)
        if delta.tool_calls:
            for call in delta.tool_calls:
                self._add_call(index, draft, call)
        elif delta.function_call and (delta.function_call.name or delta.function_call.arguments):
            self._add_call(index, draft, Call(0, None, delta.function_call))
        if delta.annotations:
            self.cite([(source.url_citation or source).url for source in delta.annotations])
        if delta.annotations or delta.executed_tools:
            self.used_server_tool()
        if delta.audio:
            draft.attach("audio")
            if delta.audio.transcript:
                draft.transcript.append(delta.audio.transcript)
        if delta.images:
            draft.attach("image")

    def _add_call(self, index: int, draft: Draft, fragment: Call) -> None:
        function = fragment.function or fragment.custom or Function()
        name, arguments = function.name or "", function.input or function.arguments
        if not isinstance(arguments, str):
            arguments = as_text(clean(arguments))
        if self._open_calls is None:
            self._open_calls = {}
        call = self._open_calls.get((index, fragment.index))
        if call is None and not name and fragment.index is None and draft.calls:
            call = draft.calls[-1]
        if call is None or self.whole or _starts_another(call, fragment.id, name, arguments):
            if not (name or arguments or fragment.id):
                return
            call = self._open_calls[index, fragment.index] = CallDraft(name, "", [], bool(fragment.custom))
            draft.calls.append(call)
        elif name != call.name and len(call.name) < 256:
            call.name += name
        call.id = call.id or fragment.id or ""
        if arguments:
            call.arguments.append(arguments)

    def _count(self, usage: Usage) -> None:
        self._usage = usage
        record_counts(self.exchange, usage)


def _starts_another(call: CallDraft, call_id: str | None, name: str, arguments: str) -> bool:
    """Some servers give every call the same index, or none; others repeat the name in every fragment."""
    if not (name and call.name):
        return False
    new_id = bool(call_id and call.id and call_id != call.id)
    if name != call.name:
        return new_id or bool(call.arguments)
    return (new_id or arguments.lstrip().startswith("{")) and _is_complete(call.arguments)


def _is_complete(arguments: list[str]) -> bool:
    if not (arguments and arguments[-1].rstrip().endswith("}")):
        return False
    arguments[:] = ["".join(arguments)]
    return not tool_call("", arguments[0], "").malformed


def _add_parts(draft: Draft, parts: list[Part]) -> None:
    for part in parts:
        if thought := part.thinking or part.summary:
            draft.reasoning += [thought] if isinstance(thought, str) else [p.text or "" for p in thought]
        elif part.text:
            (draft.reasoning if part.type in ("thinking", "reasoning") else draft.text).append(part.text)
        elif part.refusal:
            draft.refusal.append(part.refusal)
        elif kind := attachment_kind(part.type):
            draft.attach(kind)

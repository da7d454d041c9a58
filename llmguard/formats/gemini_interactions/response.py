"""An interaction, whole or as events."""

from collections.abc import Iterator
from typing import Any

from msgspec.json import encode

from llmguard.exchange import Exchange
from llmguard.formats import writing
from llmguard.formats.billing import bill
from llmguard.formats.gemini_interactions.request import MEDIA_TYPES, Step, steps_of, write_steps
from llmguard.formats.parsing import Count, Parser, Wire, as_text, load
from llmguard.formats.parts import media_kind, without_none
from llmguard.formats.reader import CallDraft, Draft, Reader
from llmguard.formats.writing import Body, Json

_FINISH = {
    "complete": "completed",
    "tools": "requires_action",
    "length": "incomplete",
    "filtered": "incomplete",
}


class ModalityCount(Wire):
    modality: str | None = None
    tokens: Count | None = None


class Usage(Wire):
    total_input_tokens: Count | None = None
    total_output_tokens: Count | None = None
    total_cached_tokens: Count | None = None
    total_thought_tokens: Count | None = None
    total_tool_use_tokens: Count | None = None
    input_tokens_by_modality: list[ModalityCount] | None = None
    output_tokens_by_modality: list[ModalityCount] | None = None


class Interaction(Wire):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    steps: list[Step] | None = None
    outputs: list[Step] | None = None  # earlier versions' name
    usage: Usage | None = None


class Event(Interaction):
    """An event of a stream, or with the inherited fields a whole interaction."""

    event_type: str | None = None
    index: int | None = None
    step: Step | None = None
    delta: Step | None = None
    interaction: Interaction | None = None
    error: Any = None


class InteractionReader(Reader[Event]):
    parser = Parser(Event)

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._calls: dict[int | None, CallDraft] = {}  # by step

    def add_events(self, events: list[Event]) -> None:
        for event in events:
            if step := event.delta or event.step:
                self._add_step(self.draft(), step, event.index)
            elif event.error or event.event_type == "error":
                self.failed = True
            elif event.interaction or (event.status and not event.event_type):
                self._add_interaction(event.interaction or event, event.event_type != "interaction.created")

    def finalize(self) -> None:
        for draft in self.drafts.values():
            for call in draft.calls:
                call.arguments = call.arguments or ["{}"]

    def _add_interaction(self, interaction: Interaction, is_last: bool) -> None:
        exchange, draft = self.exchange, self.draft()
        exchange.model = interaction.model or exchange.model
        exchange.response_id = interaction.id or exchange.response_id
        if not is_last:
            return
        if not self.started:
            for step in interaction.steps or interaction.outputs or ():
                self._add_step(draft, step, None)
        draft.finish = interaction.status
        if interaction.status == "incomplete":
            draft.stop = "length"
        self.aborted = interaction.status == "failed"
        if interaction.usage:
            self._count(interaction.usage)

    def _add_step(self, draft: Draft, step: Step, index: int | None) -> None:
        kind = step.type
        if step.text:
            draft.text.append(step.text)
        elif kind == "model_output":
            for part in steps_of(step.content):
                self._add_step(draft, part, index)
        elif kind in ("thought", "thought_summary"):
            draft.reasoning += [part.text for part in step.summary or steps_of(step.content) if part.text]
        elif kind == "function_call":
            given = load(step.arguments)  # empty when deltas follow
            self._calls[index] = CallDraft(step.name or "", step.id or "", [as_text(given)] if given else [])
            draft.calls.append(self._calls[index])
        elif kind == "arguments_delta" and (call := self._calls.get(index)):
            call.arguments.append(as_text(load(step.arguments)))
        elif kind in MEDIA_TYPES:
            draft.attach(media_kind(kind))
        elif step.uses_server_tool:
            self.used_server_tool()
        if step.annotations:
            self.cite([annotation.url for annotation in step.annotations])

    def _count(self, usage: Usage) -> None:
        exchange = self.exchange
        exchange.input_tokens, exchange.output_tokens = usage.total_input_tokens, usage.total_output_tokens
        exchange.cache_read_tokens = usage.total_cached_tokens
        exchange.reasoning_tokens = usage.total_thought_tokens
        if usage.total_input_tokens is not None:
            exchange.billed = (
                bill(
                    input=usage.total_input_tokens + (usage.total_tool_use_tokens or 0),
                    cache_read=usage.total_cached_tokens,
                    input_audio=_tokens(usage.input_tokens_by_modality, "audio"),
                    output=(usage.total_output_tokens or 0) + (usage.total_thought_tokens or 0),
                    output_audio=_tokens(usage.output_tokens_by_modality, "audio"),
                    output_image=_tokens(usage.output_tokens_by_modality, "image"),
                ),
            )


def _tokens(counts: list[ModalityCount] | None, modality: str) -> int:
    return sum([count.tokens or 0 for count in counts or () if count.modality == modality])


def write_response(exchange: Exchange) -> Body:
    choice = writing.choices(exchange)[0]
    thought: list[Json] = [{"type": "thought", "summary": [{"type": "text", "text": choice.reasoning}]}]
    steps = thought * bool(choice.reasoning) + write_steps(
        "model_output", choice.text or choice.refusal, choice.tool_calls
    )
    head = {
        "id": writing.response_id(exchange, "v1_"),
        "object": "interaction",
        "model": writing.model(exchange),
    }
    usage = without_none(
        total_input_tokens=exchange.input_tokens,
        total_output_tokens=exchange.output_tokens,
        total_cached_tokens=exchange.cache_read_tokens,
        total_thought_tokens=exchange.reasoning_tokens,
    )
    end: Json = {"status": writing.finish_word(choice, _FINISH), "usage": usage}
    if not exchange.stream:
        return writing.document(head | end | {"steps": steps})
    events: list[tuple[str, Json]] = [
        ("interaction.created", {"interaction": head | {"status": "in_progress"}}),
        *_step_events(steps),
        ("interaction.completed", {"interaction": head | end}),
    ]
    return writing.EVENT_STREAM, [
        b"event: %b\ndata: %b\n\n" % (name.encode(), encode(event | {"event_type": name}))
        for name, event in events
    ]


def _step_events(steps: list[Json]) -> Iterator[tuple[str, Json]]:
    for index, step in enumerate(steps):
        start: Json = {"type": step["type"]}
        deltas: list[Json]
        if "arguments" in step:
            start = step | {"arguments": {}}
            deltas = [{"type": "arguments_delta", "arguments": as_text(step["arguments"])}]
        elif "summary" in step:
            deltas = [{"type": "thought_summary", "content": part} for part in step["summary"]]
        else:
            deltas = [{"type": "text", "text": word} for word in writing.words(step["content"][0]["text"])]
        yield "step.start", {"index": index, "step": start}
        yield from (("step.delta", {"index": index, "delta": delta}) for delta in deltas)
        yield "step.stop", {"index": index}


def write_error(_status: int, code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}

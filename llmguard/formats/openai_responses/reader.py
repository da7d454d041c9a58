"""A response, whole or as events."""

from collections.abc import Iterator
from typing import Any

from llmguard.exchange import Exchange
from llmguard.formats.openai_chat.usage import ResponsesUsage, record_bill, record_counts
from llmguard.formats.openai_responses.items import BOOKKEEPING, Item, Part
from llmguard.formats.openai_responses.request import loaded_tools
from llmguard.formats.parsing import Parser, Wire, load
from llmguard.formats.parts import objects, string
from llmguard.formats.reader import Draft, Reader
from llmguard.formats.stops import stop_of


class Incomplete(Wire):
    reason: str | None = None


class Response(Wire):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    output: list[Item] | None = None
    usage: ResponsesUsage | None = None
    incomplete_details: Incomplete | None = None
    error: Any = None


class Event(Response):
    """An event of a stream, or with the inherited fields a whole response."""

    type: str | None = None
    delta: str | None = None
    output_index: int | None = None
    item: Item | None = None
    response: Response | None = None


_DELTAS = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "arguments",
}
_FINAL = (
    "response.completed",
    "response.incomplete",
    "response.failed",
    "response.cancelled",
    "response.done",
)


class ResponsesReader(Reader[Event]):
    """The final event repeats the whole output. Items and deltas stand in where it is missing or empty."""

    parser = Parser(Event)

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._items: dict[int | None, Item] = {}
        self._deltas: dict[int | None, dict[str, list[str]]] = {}  # of the items that are not yet done

    @property
    def started(self) -> bool:
        return bool(self._deltas) or any(item.content or item.call_id for item in self._items.values())

    def fragments(self) -> Iterator[list[str]]:
        for fields in self._deltas.values():
            yield from fields.values()

    def add_events(self, events: list[Event]) -> None:
        for event in events:
            kind = event.type or ""
            if event.delta:
                if field := _DELTAS.get(kind):
                    try:
                        self._deltas[event.output_index][field].append(event.delta)
                    except KeyError:
                        self._deltas.setdefault(event.output_index, {})[field] = [event.delta]
                        self.draft()
            elif event.item:
                self._items[event.output_index] = event.item
                if kind == "response.output_item.done":
                    self._deltas.pop(event.output_index, None)
                self.draft()
            elif event.response:
                self._update(event.response, final=kind in _FINAL)
            elif self.whole and (event.output is not None or event.status):
                self._update(event, final=True)
            elif event.error or kind in ("error", "response.error"):
                self.failed = True

    def _update(self, response: Response, final: bool) -> None:
        exchange, draft = self.exchange, self.draft()
        exchange.model = response.model or exchange.model
        exchange.response_id = response.id or exchange.response_id
        if response.error or response.status == "failed":
            self.failed = True
        if response.usage:
            record_counts(exchange, response.usage)
            record_bill(exchange, response.usage)
        if final:
            self.ended = True
            draft.finish = response.status
            if response.status == "incomplete":
                stop = stop_of((response.incomplete_details or Incomplete()).reason)
                draft.stop = "length" if stop == "unknown" else stop
            if response.output:
                self._items = dict(enumerate(response.output))
                self._deltas.clear()

    def finalize(self) -> None:
        if len(self._items) > 1:
            self.exchange.tools += loaded_tools(self._items.values())
        final_answer: list[str] = []
        for index in self._items | self._deltas:
            draft, deltas = self.draft(), self._deltas.get(index, {})
            item = self._items.get(index) or Item()
            written = len(draft.text)
            if call := item.client_call():
                call.arguments = deltas.get("arguments", call.arguments)
                draft.calls.append(call)
            elif deltas:
                draft.text += deltas.get("text", ())
                draft.refusal += deltas.get("refusal", ())
                draft.reasoning += deltas.get("reasoning", ())
            else:
                self._add(draft, item)
            if item.phase != "commentary":
                final_answer += draft.text[written:]
        if self.drafts and len(final_answer) < len(self.draft().text):
            self.draft().final_answer = "".join(final_answer)

    def _add(self, draft: Draft, item: Item) -> None:
        kind = item.type or "message"
        parts = [Part(text=item.content)] if isinstance(item.content, str) else item.content or []
        if kind == "message":
            for part in parts:
                draft.text.append(part.text or "")
                draft.refusal.append(part.refusal or "")
                if part.annotations:
                    self.cite([annotation.url for annotation in part.annotations])
        elif kind == "reasoning":
            draft.reasoning += [part.text or "" for part in parts or item.summary or ()]
        elif kind == "image_generation_call":
            draft.attach("image")
        elif kind == "mcp_approval_request":
            self.exchange.detail = "pending"
        elif kind not in BOOKKEEPING:
            self.used_server_tool()
            for action in objects(load(item.action)):
                self.cite([string(page.get("url")) for page in [action, *objects(action.get("sources"))]])

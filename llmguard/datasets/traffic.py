"""Past calls to a model, from a log or any other file of answers."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from llmguard.datasets import answers
from llmguard.datasets.columns import Fields
from llmguard.datasets.fields import ANSWER_FIELDS, TIME_NAMES
from llmguard.datasets.reading import amount, answered_case, exported_exchange
from llmguard.datasets.rows import Row, RowError
from llmguard.datasets.source import read_rows
from llmguard.exchange import Choice, Exchange
from llmguard.formats import FormatError, clean
from llmguard.formats.parts import objects

TRAFFIC_FIELDS: Fields = {
    **ANSWER_FIELDS,
    **{name: (*ANSWER_FIELDS[name], f"request.{name}") for name in ("messages", "system", "tools", "model")},
    "app": ("service", "service_name"),
    "time": (*TIME_NAMES, "created", "start_time", "started_at", "response.created"),
    "id": ("response_id", "request_id"),
    "session": ("session_id", "conversation_id", "thread_id"),
    "user": ("user_id",),
    "environment": ("env",),
    "prompt_version": (),
    "input_tokens": ("prompt_tokens", "usage.input_tokens", "usage.prompt_tokens"),
    "output_tokens": ("completion_tokens", "usage.output_tokens", "usage.completion_tokens"),
    "resource_spans": ("resource_logs",),
}
_REQUIRED = [("answer", "messages", "tool_calls", "first_turn", "resource_spans")]
_USAGE = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "billed",
)
_GROUPED = re.compile(r"\d{1,3}([.,]\d{3})+")
STEP_SECONDS = 0.001  # between the calls of a conversation that has only one time


def read_traffic(
    path: Path | str, mapping: Mapping[str, str] | None = None
) -> Iterator[tuple[Row, list[Exchange] | bytes | RowError]]:
    """Each row with its calls, or with the OTLP request that it is, or with why it is bad.

    A call has an `id` only if it is from `llmguard export`, and a `time` of 0 if the row has none.
    """
    for row in read_rows(path, TRAFFIC_FIELDS, mapping, _REQUIRED):
        try:
            yield row, _otlp_request(row) if "resource_spans" in row.layout else _calls(row)
        except RowError as error:
            yield row, error


def _otlp_request(row: Row) -> bytes:
    """A file of one request looks like a table of one column, so each of its resources comes as a row."""
    return _encoded({key: objects(value) for key, value in row.record.items()})


def _encoded(record: object) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:  # an exporter cut a text in the middle of a character
        return msgspec.json.encode(clean(record))


def _calls(row: Row) -> list[Exchange]:
    if exported := exported_exchange(row):
        return [clean(exported) if b"\\u0000" in _encoded(row.record) else exported]
    exchange = answered_case(row).to_exchange()
    exchange.time = row.time("time") or 0
    exchange.session, exchange.user = row.label("session"), row.label("user")
    exchange.environment, exchange.prompt = row.label("environment"), row.label("prompt_version")
    exchange.response_id, exchange.requested_model = row.label("id")[:256], exchange.model
    exchange.input_tokens, exchange.output_tokens = _count(row, "input_tokens"), _count(row, "output_tokens")
    if not row.has("answer"):
        return _turns(row, exchange)
    exchange.choices = exchange.choices or [Choice()]
    with suppress(FormatError):
        if (response := answers.read_response(row.parsed("answer"))) and response.input_tokens is not None:
            exchange = replace(exchange, **{name: getattr(response, name) for name in _USAGE})
    return [exchange]


def _turns(row: Row, whole: Exchange) -> list[Exchange]:
    """A row that is a whole conversation had a call for each of the assistant's turns."""
    earlier = replace(whole, response_id="", cost=None, latency=None, input_tokens=None, output_tokens=None)
    calls = [
        replace(
            earlier,
            messages=whole.messages[:place],
            choices=[Choice(said.content, tool_calls=said.tool_calls)],
            scores=[],
        )
        for place, said in enumerate(whole.messages)
        if said.role == "assistant" and any(message.role == "user" for message in whole.messages[:place])
    ]
    calls += [whole] if whole.choices else []
    if not calls:
        raise row.error("there is no `answer`")
    for number, call in enumerate(calls):
        call.time = call.time and call.time + number * STEP_SECONDS
    return calls


def _count(row: Row, field: str) -> int | None:
    """A count has no fraction, so a mark before three digits can only separate thousands."""
    cell = row.label(field)
    number = float(re.sub(r"\D", "", cell)) if _GROUPED.fullmatch(cell) else amount(row, field)
    return int(number) if number is not None and 0 <= number < 2**31 else None

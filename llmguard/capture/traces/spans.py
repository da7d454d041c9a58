"""What a span is: a model call, a retrieval, or only a step that may name the session."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from llmguard.capture.traces import content
from llmguard.capture.traces.attributes import count, label, number, numbered, structure, text, whole_object
from llmguard.capture.traces.messages import finish
from llmguard.capture.traces.otlp import Attributes, Span
from llmguard.exchange import CUT_ANSWER, CUT_QUESTION, CUT_REQUEST, Choice, Exchange
from llmguard.formats import FormatError
from llmguard.formats.openai_chat.request import read_request as read_chat_request
from llmguard.formats.parts import note_unseen, objects, string
from llmguard.telemetry.trace_context import TraceContext

NO_CONTENT = "no_content"


class Convention(NamedTuple):
    read_content: Callable[[Exchange, Attributes], None]
    content_setting: str  # what makes its instrumentations record text


GENAI = Convention(
    content.read_genai,
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true, and send logs to llmguard too (or span_only,"
    " with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental)",
)
OPENLLMETRY = Convention(content.read_genai, "TRACELOOP_TRACE_CONTENT=true")
OPENINFERENCE = Convention(
    content.read_openinference, "OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_OUTPUTS=false"
)
VERCEL = Convention(content.read_vercel, "recordInputs and recordOutputs to true in experimental_telemetry")

_GENERATIONS = ("chat", "text_completion", "generate_content", "completion")
_RETRIEVALS = ("retrieval", "vector_db_retrieve")
_OPENLLMETRY_KEYS = frozenset({"llm.request.type", "gen_ai.is_streaming", "traceloop.workflow.name"})
_PARAMETERS = ("temperature", "top_p", "max_tokens", "seed", "presence_penalty", "frequency_penalty")
_SESSION_KEYS = (
    "session.id",
    "gen_ai.conversation.id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
    "ai.telemetry.metadata.sessionId",
)
_USER_KEYS = (
    "user.id",
    "enduser.id",
    "traceloop.association.properties.user_id",
    "ai.telemetry.metadata.userId",
    "gen_ai.user",
    "llm.user",
)
_MADE_UP_IDS = ("aitxt-", "aiobj-", "run-", "lc_run-")  # a framework's own, where the provider gave none
_STATUS_IN_MESSAGE = re.compile(r"(?:code|status)\D{1,3}([45]\d\d)\b", re.IGNORECASE)


class _Identified(msgspec.Struct):
    id: str | None = None
    llm_output: "_Identified | None" = None  # LangChain's


_decode_id = msgspec.json.Decoder(_Identified).decode


def convention_of(span: Span) -> Convention | None:
    """None unless the span is a call to a model. Those that llmguard exported were counted already."""
    attributes = span.attributes
    if "llmguard.id" in attributes:
        return None
    if operation := text(attributes, "ai.operationId"):
        return VERCEL if operation.endswith((".doGenerate", ".doStream")) else None
    if kind := text(attributes, "openinference.span.kind"):
        return OPENINFERENCE if kind.upper() == "LLM" else None
    if operation := text(attributes, "gen_ai.operation.name", "llm.request.type"):
        is_call = operation in _GENERATIONS
    else:  # the conventions' first versions named no operation
        is_call = "gen_ai.request.model" in attributes and "embed" not in span.name.lower()
    if not is_call:
        return None
    return GENAI if _OPENLLMETRY_KEYS.isdisjoint(attributes) else OPENLLMETRY


def read_call(span: Span, convention: Convention) -> Exchange:
    """The call as far as its own span tells. `conclude` completes it, once its events have come."""
    attributes = span.attributes
    exchange = content.read_bodies(span)
    if exchange is None:
        exchange = Exchange()
        _read_request(exchange, attributes)
        convention.read_content(exchange, attributes)
        _read_response(exchange, attributes)
        if span.dropped_attributes:  # SDKs keep 128, which a long conversation exceeds once it is flattened
            note_unseen(exchange, CUT_REQUEST)
            exchange.tools = ()
    context = TraceContext(span.trace_id, span.span_id, sampled=True)
    exchange.source, exchange.traceparent = "trace", context.traceparent()
    exchange.id = blake2b(exchange.traceparent.encode(), digest_size=12).hexdigest()
    exchange.time = min(span.start or span.end or float("inf"), time.time())
    exchange.latency = span.end - span.start if 0 < span.start <= span.end else None
    if not (service := text(span.resource, "service.name")).startswith("unknown_service"):
        exchange.app = service
    exchange.environment = text(span.resource, "deployment.environment.name", "deployment.environment")
    exchange.prompt = label(attributes, "llmguard.prompt")
    exchange.first_token = _first_token(span)
    exchange.stream = exchange.stream or exchange.first_token is not None
    if span.error is not None or "error.type" in attributes:
        exchange.outcome, exchange.detail, exchange.status = "upstream_error", "status", _status(span)
    return exchange


def conclude(exchange: Exchange, finish_reasons: list[str]) -> None:
    """Tells an empty answer from one that was not recorded, and notes a request that was not."""
    choices = exchange.choices
    for choice, reason in zip(choices, finish_reasons, strict=False):
        finish(choice, choice.finish or reason)
    if exchange.outcome != "answered":
        return
    has_answer = any(c.text or c.refusal or any(call.arguments for call in c.tool_calls) for c in choices)
    if not has_answer and not (choices and exchange.messages):
        exchange.outcome, exchange.detail, exchange.choices = "uninspected", NO_CONTENT, []
    elif not exchange.messages:
        exchange.unseen = tuple(dict.fromkeys((*exchange.unseen, CUT_REQUEST, CUT_QUESTION)))
    elif not has_answer and exchange.output_tokens and not any(map(_explains_silence, choices)):
        note_unseen(exchange, CUT_ANSWER)


def _explains_silence(choice: Choice) -> bool:
    return bool(choice.reasoning or choice.tool_calls or choice.attachments or choice.stop != "complete")


def finish_reasons(attributes: Attributes) -> list[str]:
    given = attributes.get("gen_ai.response.finish_reasons")
    if isinstance(given, list):
        return [string(reason) for reason in given]
    reason = string(given) or text(attributes, "llm.finish_reason", "ai.response.finishReason")
    return [reason] if reason else []


def session_and_user(attributes: Attributes) -> tuple[str, str]:
    session = label(attributes, *_SESSION_KEYS)
    if not session and "_id" in (metadata := text(attributes, "metadata")):  # OpenInference's, from LangChain
        session = label(whole_object(metadata), "session_id", "conversation_id", "thread_id")
    return session, label(attributes, *_USER_KEYS)


def answer_schema(attributes: Attributes) -> Any:
    return whole_object(text(attributes, "gen_ai.request.structured_output_schema", "ai.schema")) or None


def passages(span: Span) -> list[str]:
    """What a retriever's span found. Empty for any other span."""
    attributes = span.attributes
    documents: list[Any]
    if text(attributes, "openinference.span.kind").upper() == "RETRIEVER":
        documents = [item.get("document") for item in objects(numbered(attributes, "retrieval.documents"))]
    elif attributes.get("gen_ai.operation.name") in _RETRIEVALS:
        found, _ = structure(
            attributes.get("gen_ai.retrieval.documents") or attributes.get("gen_ai.task.output")
        )
        documents = objects(found.get("documents") if isinstance(found, dict) else found)
    else:  # OpenLLMetry's spans of vector stores
        documents = [event.attributes for event in span.events if event.name == "db.query.result"]
    names = ("content", "page_content", "text", "db.query.result.document")
    return [passage for document in objects(documents) if (passage := text(document, *names))]


def _read_request(exchange: Exchange, attributes: Attributes) -> None:
    if invocation := whole_object(attributes.get("llm.invocation_parameters")):
        with suppress(FormatError):
            read_chat_request(exchange, msgspec.json.encode(invocation | {"messages": []}))
    for name in _PARAMETERS:
        if (value := number(attributes, f"gen_ai.request.{name}")) is not None:
            exchange.parameters[name] = value
    if isinstance(stop := attributes.get("gen_ai.request.stop_sequences"), list) and stop:
        exchange.parameters["stop"] = [string(sequence) for sequence in stop]
    exchange.requested_model = exchange.requested_model or text(
        attributes, "gen_ai.request.model", "ai.model.id", "llm.request.model_name", "llm.model_name"
    )
    provider = text(attributes, "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system").lower()
    is_vercel = "ai.operationId" in attributes  # whose providers are named like openai.chat
    exchange.provider = (provider.partition(".")[0] if is_vercel else provider)[:64]
    exchange.stream = exchange.stream or any(
        attributes.get(key) is True
        for key in ("gen_ai.request.stream", "gen_ai.is_streaming", "llm.is_streaming")
    )
    exchange.schema = exchange.schema or answer_schema(attributes)
    exchange.wants_json = (
        exchange.wants_json
        or exchange.schema is not None
        or text(attributes, "gen_ai.output.type", "gen_ai.openai.request.response_format").startswith("json")
        or "Object.do" in text(attributes, "ai.operationId")
    )


def _read_response(exchange: Exchange, attributes: Attributes) -> None:
    model = text(attributes, "gen_ai.response.model", "ai.response.model", "llm.model_name")
    exchange.model = model or exchange.requested_model
    response_id = text(attributes, "gen_ai.response.id", "ai.response.id") or _id_in_output(attributes)
    exchange.response_id = "" if response_id.startswith(_MADE_UP_IDS) else response_id[:256]
    exchange.input_tokens = count(
        attributes,
        *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens"),
    )
    exchange.output_tokens = count(
        attributes,
        *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens"),
    )
    exchange.cache_read_tokens = count(
        attributes,
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        *("llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens"),
    )
    exchange.cache_write_tokens = count(
        attributes,
        *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
        *("gen_ai.usage.cache_creation_input_tokens", "llm.token_count.prompt_details.cache_write"),
    )
    exchange.reasoning_tokens = count(
        attributes,
        *("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
        *("llm.token_count.completion_details.reasoning", "ai.usage.reasoningTokens"),
    )


def _id_in_output(attributes: Attributes) -> str:
    if not (output := text(attributes, "output.value")):
        return ""
    try:
        found = _decode_id(output)
    except (ValueError, RecursionError):
        return ""
    # Beside messages the output is the provider's response. Alone it is the answer, whose `id` is not one.
    is_response = "llm.output_messages.0.message.role" in attributes and not any(
        value == output for key, value in attributes.items() if key != "output.value"
    )
    return ((found.llm_output or found).id or "").replace("\0", "") if is_response else ""


def _first_token(span: Span) -> float | None:
    if (seconds := number(span.attributes, "gen_ai.response.time_to_first_chunk")) is not None:
        return max(float(seconds), 0)
    chunks = ("First Token Stream Event", "ai.stream.firstChunk", "gen_ai.content.completion.chunk")
    return next((max(event.time - span.start, 0) for event in span.events if event.name in chunks), None)


def _status(span: Span) -> int:
    """0 if the span does not say, as for a request that got no response."""
    stated = label(span.attributes, "http.response.status_code", "error.type")
    found = _STATUS_IN_MESSAGE.search(f"code {stated[:8]} {(span.error or '')[:200]}")
    return int(found[1]) if found else 0

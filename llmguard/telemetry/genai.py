"""An exchange in the words of OpenTelemetry's GenAI conventions, which are still in development."""

from typing import Any

from msgspec.json import encode

from llmguard.exchange import Choice, Exchange, Message, ToolCall
from llmguard.score import Score

EVALUATION_EVENT = "gen_ai.evaluation.result"

Attributes = dict[str, Any]

_OPERATIONS = {
    "openai-completions": "text_completion",
    "ollama-generate": "text_completion",
    "gemini": "generate_content",
    "gemini-interactions": "generate_content",
}
_NUMBERS = ("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "max_tokens")
_FINISH = {"complete": "stop", "length": "length", "filtered": "content_filter"}
_LONGEST_NAME = 256
_LONGEST_TEXT = 32_000  # of each message, since collectors refuse large batches


def span_name(exchange: Exchange) -> str:
    return f"{_operation(exchange)} {exchange.requested_model[:_LONGEST_NAME]}".strip()


def span_attributes(exchange: Exchange) -> Attributes:
    """Labels and counts, with nothing that a user or a model wrote."""
    parameters = {"max_tokens": exchange.parameters.get("max_completion_tokens")} | exchange.parameters
    return _known(
        {f"gen_ai.request.{name}": parameters.get(name) for name in _NUMBERS}
        | {
            "gen_ai.operation.name": _operation(exchange),
            "gen_ai.provider.name": exchange.provider,
            "gen_ai.request.model": exchange.requested_model[:_LONGEST_NAME],
            "gen_ai.request.stream": exchange.stream or None,
            "gen_ai.output.type": "json" if exchange.wants_json else None,
            "gen_ai.response.id": exchange.response_id[:_LONGEST_NAME],
            "gen_ai.response.model": exchange.model[:_LONGEST_NAME] if exchange.choices else None,
            "gen_ai.response.finish_reasons": [c.finish for c in exchange.choices if c.finish] or None,
            "gen_ai.response.time_to_first_chunk": exchange.first_token,
            "gen_ai.usage.input_tokens": _input_tokens(exchange),
            "gen_ai.usage.output_tokens": _output_tokens(exchange),
            "gen_ai.usage.cache_read.input_tokens": exchange.cache_read_tokens,
            "gen_ai.usage.cache_write.input_tokens": exchange.cache_write_tokens,
            "gen_ai.usage.reasoning.output_tokens": exchange.reasoning_tokens,
            "error.type": _error_type(exchange),
            "llmguard.id": exchange.id,
            "llmguard.app": exchange.app,
            "llmguard.prompt": exchange.prompt,
            "llmguard.outcome": exchange.outcome,
            "llmguard.enforced": exchange.enforced,
            "llmguard.cost": exchange.cost,
            "llmguard.failed_checks": exchange.failed_checks or None,
        }
    )


def message_attributes(exchange: Exchange) -> Attributes:
    return {
        "gen_ai.input.messages": encode([_input(message) for message in exchange.messages]).decode(),
        "gen_ai.output.messages": encode([_output(choice) for choice in exchange.choices]).decode(),
    }


def evaluation_subject(exchange: Exchange) -> Attributes:
    """The attributes that the events of all an exchange's scores share."""
    return _known({"gen_ai.response.id": exchange.response_id[:_LONGEST_NAME], "llmguard.id": exchange.id})


def evaluation_line(result: Attributes) -> str:
    """For log viewers, which list records by their body."""
    return f"{result['gen_ai.evaluation.name']}: {result.get('gen_ai.evaluation.score.label', 'no verdict')}"


def evaluation(score: Score) -> Attributes:
    return _known(
        {
            "gen_ai.evaluation.name": score.name,
            "gen_ai.evaluation.score.value": score.value,
            "gen_ai.evaluation.score.label": {True: "pass", False: "fail", None: None}[score.passed],
            "gen_ai.evaluation.explanation": score.reason,
            "error.type": "scoring_failed" if score.status == "failed" else None,
            "llmguard.score.source": score.source,
        }
    )


def _known(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None and value != ""}


def _operation(exchange: Exchange) -> str:
    return _OPERATIONS.get(exchange.format, "chat")


def _input_tokens(exchange: Exchange) -> int | None:
    """The conventions count cached tokens in, which not every provider does."""
    return sum(usage.input_tokens for usage in exchange.billed) if exchange.billed else exchange.input_tokens


def _output_tokens(exchange: Exchange) -> int | None:
    """The conventions count reasoning in, which not every provider does."""
    return (
        sum(usage.output_tokens for usage in exchange.billed) if exchange.billed else exchange.output_tokens
    )


def _error_type(exchange: Exchange) -> str | None:
    if exchange.outcome not in ("upstream_error", "broken"):
        return None
    return str(exchange.status) if exchange.status >= 300 else exchange.detail or exchange.outcome


def _parts(calls: tuple[ToolCall, ...], **texts: str) -> list[Attributes]:
    parts: list[Attributes] = [{"type": kind, "content": t[:_LONGEST_TEXT]} for kind, t in texts.items() if t]
    return parts + [
        {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in calls
    ]


def _input(message: Message) -> Attributes:
    if message.role != "tool":
        return {"role": message.role, "parts": _parts(message.tool_calls, text=message.content)}
    result = {"id": message.tool_call_id, "response": message.content[:_LONGEST_TEXT]}
    return {"role": "tool", "parts": [{"type": "tool_call_response"} | result]}


def _output(choice: Choice) -> Attributes:
    finish = "tool_call" if choice.tool_calls and choice.stop == "complete" else _FINISH.get(choice.stop)
    parts = _parts(
        choice.tool_calls, reasoning=choice.reasoning, text=choice.text or choice.transcript or choice.refusal
    )
    return {"role": "assistant", "parts": parts, "finish_reason": finish or choice.finish or "unknown"}

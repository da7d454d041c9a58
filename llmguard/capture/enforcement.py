"""What the client gets in place of a response that a `block` or `retry` rule stops."""

from msgspec.structs import replace

from llmguard.checks import Block
from llmguard.exchange import Choice, Exchange
from llmguard.formats import WireFormat
from llmguard_proxy.observer import Ending
from llmguard_proxy.reply import Reply

FAILED_PART_WAY = Reply.error(502, "upstream_failed", "the upstream failed part-way through a held answer")
NO_MEMORY = Reply.error(503, "overloaded", "there is no room to check this exchange; see proxy.buffer_limit")
ENFORCEMENT_FAILED = Reply.error(500, "internal_error", "the rules could not be applied to this answer")

_TEMPORARY_STATUSES = frozenset({408, 409, 429, *range(500, 600)})  # the SDKs retry these


def holds_unchecked_text(exchange: Exchange, ending: Ending) -> bool:
    """A failed generation is not checked, or not to its last byte, so an enforcing rule cannot release it."""
    begun = any(choice.text or choice.reasoning or choice.tool_calls for choice in exchange.choices)
    return ending == "aborted" or (begun and exchange.outcome == "upstream_error")


def blocked_reply(wire: WireFormat, exchange: Exchange, block: Block) -> Reply:
    """Holds nothing of the response. An upstream's error stays an error, retryable if it was."""
    headers = [(b"x-llmguard-blocked", ",".join(block.rules).encode("ascii", "backslashreplace"))]
    if block.answer is not None and exchange.outcome != "upstream_error":
        content_type, chunks = wire.write_response(_with_answer(exchange, block.answer))
        return Reply(200, [*headers, (b"content-type", content_type.encode())], b"".join(chunks))
    headers.append((b"content-type", b"application/json"))
    status = exchange.status
    if status not in _TEMPORARY_STATUSES:
        status = block.status
        headers.append((b"x-should-retry", b"false"))
    return Reply(status, headers, wire.write_error(status, "blocked", block.message))


def _with_answer(exchange: Exchange, answer: str) -> Exchange:
    """Keeps the token counts, since those were billed."""
    return replace(
        exchange,
        outcome="answered",
        model=exchange.model or exchange.requested_model,
        choices=[Choice(text=answer, stop="complete")] * (len(exchange.choices) or 1),
        citations=(),
    )

"""What the client gets in place of a blocked answer."""

from msgspec.structs import replace

from llmguard.checks import Block
from llmguard.exchange import Choice, Exchange
from llmguard.formats import WireFormat
from llmguard_proxy.observer import Ending
from llmguard_proxy.reply import Reply

FAILED_PART_WAY = Reply.error(502, "upstream_failed", "the upstream failed part-way through a held answer")


def holds_unchecked_text(exchange: Exchange, ending: Ending) -> bool:
    """A failed generation is not checked, or not to its last byte, so an enforcing rule cannot release it."""
    begun = any(choice.text or choice.reasoning or choice.tool_calls for choice in exchange.choices)
    return ending == "aborted" or (begun and exchange.outcome == "upstream_error")


def blocked_reply(wire: WireFormat, exchange: Exchange, block: Block) -> Reply:
    """Holds nothing of the answer. A fallback keeps the token counts, since those were billed."""
    headers = [(b"x-llmguard-blocked", ",".join(block.rules).encode("ascii", "backslashreplace"))]
    if block.answer is None:
        headers += [(b"content-type", b"application/json"), (b"x-should-retry", b"false")]
        return Reply(block.status, headers, wire.write_error(block.status, "blocked", block.message))
    fallback = replace(
        exchange,
        outcome="answered",
        model=exchange.model or exchange.requested_model,
        choices=[Choice(text=block.answer, stop="complete")] * (len(exchange.choices) or 1),
        citations=(),
    )
    content_type, chunks = wire.write_response(fallback)
    return Reply(200, [*headers, (b"content-type", content_type.encode())], b"".join(chunks))

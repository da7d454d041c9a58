"""What each provider's finish reasons mean. A test holds this table to the lists in the official SDKs."""

from llmguard.exchange import Stop

# The answer is a call to a tool.
TOOL_CALL_REASONS = frozenset({"tool_calls", "tool_call", "tool_use", "function_call"})
# The generation goes on in a later exchange.
PENDING_REASONS = frozenset(
    {"queued", "in_progress", "pause_turn", "compaction", "CONTINUATION", "requires_continuation"}
)
# The upstream failed part of the way through.
ABORT_REASONS = frozenset({"error", "abort", "network_error", "insufficient_system_resource"})

_REASONS: dict[Stop, str] = {
    "complete": "stop eos eos_token end end_turn stop_sequence complete completed requires_action "
    + " ".join(TOOL_CALL_REASONS),
    "length": "length model_length max_tokens max_output_tokens model_context_window_exceeded"
    " budget_exceeded",
    "filtered": "content_filter content_filtered guardrail_intervened sensitive safety recitation language"
    " blocklist prohibited_content spii model_armor image_safety image_prohibited_content image_recitation"
    " escalation pup_limited_disabled",
    "refused": "refusal",
    "repetition": "repetition",
    "invalid_tool_call": "malformed_function_call unexpected_tool_call too_many_tool_calls"
    " missing_thought_signature malformed_tool_use",
    "invalid_schema": "schema_enforcement_failed",
    "interrupted": "server_timeout timeout cancelled failed incomplete max_messages steered"
    " reasoning_deadline_exceeded malformed_response malformed_model_output other image_other no_image "
    + " ".join(ABORT_REASONS),
}
_STOPS: dict[str | None, Stop] = {
    spelling: stop
    for stop, reasons in _REASONS.items()
    for reason in reasons.split()
    for spelling in (reason, reason.upper())
}


def stop_of(finish: str | None) -> Stop:
    """Gemini's OpenAI-compatible endpoint puts its own reason last, as in "content_filter: SAFETY"."""
    return _STOPS.get(finish) or _STOPS.get(finish and finish.rpartition(" ")[2], "unknown")

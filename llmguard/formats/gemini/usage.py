"""A response's token counts, and what they are billed as."""

from llmguard.exchange import Exchange
from llmguard.formats.billing import bill
from llmguard.formats.parsing import Count, Wire

# Each modality by name, and by the number that Google's cloud clients ask for.
_IMAGE, _AUDIO = ("IMAGE", 2), ("AUDIO", 4)


class ModalityCount(Wire, rename="camel"):
    modality: str | int | None = None
    token_count: Count | None = None


class Usage(Wire, rename="camel"):
    prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    tool_use_prompt_token_count: Count | None = None
    total_token_count: Count | None = None
    prompt_tokens_details: list[ModalityCount] | None = None
    cache_tokens_details: list[ModalityCount] | None = None
    candidates_tokens_details: list[ModalityCount] | None = None


def record_counts(exchange: Exchange, usage: Usage) -> None:
    if usage.prompt_token_count is not None:
        exchange.input_tokens = usage.prompt_token_count
    if usage.candidates_token_count is not None:
        exchange.output_tokens = usage.candidates_token_count
    if usage.cached_content_token_count is not None:
        exchange.cache_read_tokens = usage.cached_content_token_count
    if usage.thoughts_token_count is not None:
        exchange.reasoning_tokens = usage.thoughts_token_count


def record_bill(exchange: Exchange, usage: Usage) -> None:
    """Takes the last usage of a response, after `record_counts`. Google leaves out a count of zero."""
    output = (exchange.output_tokens or 0) + (exchange.reasoning_tokens or 0)
    if exchange.input_tokens is not None:
        prompt = exchange.input_tokens + (usage.tool_use_prompt_token_count or 0)
    elif usage.total_token_count is not None:
        prompt = max(usage.total_token_count - output, 0)
    else:
        return
    cached_audio = _tokens(usage.cache_tokens_details, _AUDIO)
    exchange.billed = (
        bill(
            input=prompt,
            cache_read=exchange.cache_read_tokens,
            cache_audio_read=cached_audio,
            input_audio=max(_tokens(usage.prompt_tokens_details, _AUDIO) - cached_audio, 0),
            output=output,
            output_audio=_tokens(usage.candidates_tokens_details, _AUDIO),
            output_image=_tokens(usage.candidates_tokens_details, _IMAGE),
        ),
    )


def _tokens(counts: list[ModalityCount] | None, modality: tuple[str, int]) -> int:
    return sum([count.token_count or 0 for count in counts if count.modality in modality]) if counts else 0

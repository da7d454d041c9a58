"""The token counts of chat completions and of Responses, and what they are billed as."""

from llmguard.exchange import Exchange
from llmguard.formats.billing import bill
from llmguard.formats.parsing import Count, Wire


class Details(Wire):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    audio_tokens: Count | None = None
    image_tokens: Count | None = None


class Usage(Wire):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None
    total_tokens: Count | None = None
    cached_tokens: Count | None = None  # Together and Moonshot
    # Perplexity's research models bill these besides the completion.
    citation_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    num_search_queries: Count | None = None


class ResponsesUsage(
    Usage,
    rename={
        "prompt_tokens": "input_tokens",
        "completion_tokens": "output_tokens",
        "prompt_tokens_details": "input_tokens_details",
        "completion_tokens_details": "output_tokens_details",
    },
):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None


_NO_DETAILS = Details()


def record_counts(exchange: Exchange, usage: Usage) -> None:
    if usage.prompt_tokens is not None:
        exchange.input_tokens = usage.prompt_tokens
    if usage.completion_tokens is not None:
        exchange.output_tokens = usage.completion_tokens
    if details := usage.prompt_tokens_details:
        exchange.cache_read_tokens = details.cached_tokens
        exchange.cache_write_tokens = details.cache_write_tokens
    if details := usage.completion_tokens_details:
        exchange.reasoning_tokens = details.reasoning_tokens


def record_bill(exchange: Exchange, usage: Usage) -> None:
    """Takes the last usage of a response, after `record_counts`."""
    prompt, completion = exchange.input_tokens, exchange.output_tokens
    if prompt is None or (completion is None and usage.total_tokens is None):
        return
    citations = usage.citation_tokens
    research = None if citations is None else usage.reasoning_tokens
    # Gemini and xAI leave thinking out of the completion's count, so that it shows only in the total.
    output = max((completion or 0) + (citations or 0) + (research or 0), (usage.total_tokens or 0) - prompt)
    sent, received = (
        usage.prompt_tokens_details or _NO_DETAILS,
        usage.completion_tokens_details or _NO_DETAILS,
    )
    exchange.billed = (
        bill(
            input=prompt,
            cache_read=exchange.cache_read_tokens or usage.cached_tokens,
            cache_write=exchange.cache_write_tokens,
            input_audio=sent.audio_tokens,
            output=output,
            output_audio=received.audio_tokens,
            output_image=received.image_tokens,
            output_citation=citations,
            output_reasoning=research,
            web_searches=usage.num_search_queries,
        ),
    )

"""A message's token counts, and what they are billed as."""

from msgspec.structs import asdict, replace

from llmguard.exchange import Exchange, Usage
from llmguard.formats.billing import bill
from llmguard.formats.parsing import Count, Wire


class Details(Wire):
    thinking_tokens: Count | None = None


class CacheWrites(Wire):
    ephemeral_1h_input_tokens: Count | None = None


class ServerTools(Wire):
    web_search_requests: Count | None = None


class Iteration(Wire):
    """One run of a model. A turn has several when it is compacted, advised or handed to a fallback."""

    type: str | None = None
    model: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheWrites | None = None


class Counts(Iteration):
    output_tokens_details: Details | None = None
    server_tool_use: ServerTools | None = None
    iterations: list[Iteration] | None = None

    def updated(self, later: "Counts") -> "Counts":
        """A stream's counts are running totals, and an event may leave some out."""
        return replace(self, **{name: value for name, value in asdict(later).items() if value is not None})


def record_usage(exchange: Exchange, counts: Counts, declined_model: str) -> None:
    """`declined_model` is the first model of the turn, if a fallback took over from it."""
    exchange.input_tokens, exchange.output_tokens = counts.input_tokens, counts.output_tokens
    exchange.cache_read_tokens = counts.cache_read_input_tokens
    exchange.cache_write_tokens = counts.cache_creation_input_tokens
    if counts.output_tokens_details:
        exchange.reasoning_tokens = counts.output_tokens_details.thinking_tokens
    if counts.input_tokens is None or counts.output_tokens is None:
        return
    runs = counts.iterations or []
    fell_back = bool(declined_model) or any(run.type == "fallback_message" for run in runs)
    serving_model = exchange.model if fell_back else ""
    bills = [_bill(run, run.model or declined_model) for run in runs]
    if not any(run.type in ("message", "fallback_message") for run in runs):
        bills.append(_bill(counts, serving_model))
    if counts.server_tool_use and (searches := counts.server_tool_use.web_search_requests):
        bills.append(bill(serving_model, web_searches=searches))
    for each in bills:
        if each.model == exchange.model and not fell_back:
            each.model = ""
    exchange.billed = tuple(bills)


def _bill(run: Iteration, model: str) -> Usage:
    read, written = run.cache_read_input_tokens or 0, run.cache_creation_input_tokens or 0
    return bill(
        model,
        input=(run.input_tokens or 0) + read + written,
        cache_read=read,
        cache_write=written,
        cache_write_1h=run.cache_creation.ephemeral_1h_input_tokens if run.cache_creation else None,
        output=run.output_tokens,
    )

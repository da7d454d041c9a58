"""What a call cost, from its token counts."""

from fnmatch import fnmatchcase

from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.llm.prices.table import PriceList, Tariff

REMEMBERED_MODELS = 2000
LONGEST_NAME = 300


class Prices:
    """Prices at the upstreams, or at `url` if it is given."""

    def __init__(self, settings: Settings, url: str | None = None) -> None:
        urls = [url] if url else [settings.upstream or "", *settings.upstreams.values()]
        self._listed = PriceList(urls)
        self._stated = {pattern: Tariff(**price.model_dump()) for pattern, price in settings.prices.items()}
        self._tariffs: dict[str, list[Tariff]] = {}

    def cost(self, exchange: Exchange) -> float | None:
        """US dollars, or None when the price or the usage is unknown."""
        fresh, output = exchange.input_tokens, exchange.output_tokens
        if fresh is None or output is None:
            return None
        tariffs = self._tariffs.get(exchange.model)
        if tariffs is None:
            tariffs = self._look_up(exchange)
        if not tariffs:
            return None
        read, written = exchange.cache_read_tokens or 0, exchange.cache_write_tokens or 0
        # Anthropic counts cached tokens apart from the input, and Gemini thoughts apart from the output.
        if exchange.format != "anthropic-messages":
            fresh = max(fresh - read - written, 0)
        if exchange.format == "gemini":
            output += exchange.reasoning_tokens or 0
        tariff = tariffs[0]
        for special in tariffs[1:]:
            if special.applies(exchange.time, fresh + read + written):
                tariff = special
        return tariff.charge(fresh, read, written, output)

    def _look_up(self, exchange: Exchange) -> list[Tariff]:
        if len(exchange.model) > LONGEST_NAME:
            return []
        if len(self._tariffs) >= REMEMBERED_MODELS:
            self._tariffs.clear()
        names = (exchange.model, exchange.requested_model)
        stated = [self._stated[name] for name in names if name in self._stated] or [
            tariff for pattern, tariff in self._stated.items() if any(fnmatchcase(n, pattern) for n in names)
        ]
        tariffs = self._tariffs[exchange.model] = stated[:1] or self._listed.find(exchange.model)
        return tariffs

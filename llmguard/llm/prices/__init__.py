"""What a call cost, from its token counts."""

from fnmatch import fnmatchcase
from functools import lru_cache

from llmguard.config import Settings
from llmguard.exchange import Exchange, Usage
from llmguard.formats.billing import bill
from llmguard.llm.prices.table import PriceList, Rates

CACHED_MODELS = 2000
LONGEST_NAMES = 600


class Prices:
    """Prices at the upstreams, or at `url` if it is given."""

    def __init__(self, settings: Settings, url: str | None = None) -> None:
        urls = [url] if url else [settings.upstream or "", *settings.upstreams.values()]
        self._listed = PriceList(urls)
        self._stated = {
            pattern: Rates(price.model_dump(exclude_none=True)) for pattern, price in settings.prices.items()
        }
        self._rates = lru_cache(CACHED_MODELS)(self._look_up)

    def cost(self, exchange: Exchange) -> float | None:
        """US dollars, or None when the usage or the price of any model that took part is unknown."""
        total = None
        for usage in exchange.billed or _from_counts(exchange):
            names = (usage.model, "") if usage.model else (exchange.model, exchange.requested_model)
            if len(names[0]) + len(names[1]) > LONGEST_NAMES or not (listed := self._rates(*names)):
                return None
            rates = listed[0]
            for special in listed[1:]:
                if special.applies(exchange.time, usage.input_tokens):
                    rates = special
            total = (total or 0.0) + rates.charge(usage.units)
        return total

    def _look_up(self, model: str, requested_model: str) -> list[Rates]:
        names = (model, requested_model or model)
        stated = [self._stated[name] for name in names if name in self._stated] or [
            rates for pattern, rates in self._stated.items() if any(fnmatchcase(n, pattern) for n in names)
        ]
        return stated[:1] or self._listed.find(model)


def _from_counts(exchange: Exchange) -> tuple[Usage, ...]:
    """For an exchange whose counts are the whole bill, such as an estimate. Its input includes the cache."""
    if exchange.input_tokens is None or exchange.output_tokens is None:
        return ()
    return (
        bill(
            input=exchange.input_tokens,
            cache_read=exchange.cache_read_tokens,
            cache_write=exchange.cache_write_tokens,
            output=exchange.output_tokens,
        ),
    )

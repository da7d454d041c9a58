"""The list prices that ship with llmguard.

`scripts/update-prices` builds table.json from genai-prices, whose own data takes 90 MB to import.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from msgspec import Raw, Struct

from llmguard.formats.billing import PART_OF
from llmguard.periods import DAY

# Behind a gateway these makers' list prices hold. Open weights could be running anywhere, at any cost.
MAKERS = ("openai", "anthropic", "google")
OPEN_WEIGHTS = re.compile("gpt-oss|gemma|llama|kimi")


class Rates(Struct, frozen=True, omit_defaults=True):
    """A model's prices, and when they apply."""

    per_million: dict[str, float]  # US dollars, by the units of `Usage`
    request: float = 0.0  # dollars a call
    since: float = 0.0  # Unix seconds
    hours: tuple[int, int] | None = None  # seconds of the UTC day; may span midnight
    above: int = -1  # input tokens

    def applies(self, time: float, input_tokens: int) -> bool:
        if input_tokens <= self.above or time < self.since:
            return False
        return self.hours is None or (time - self.hours[0]) % DAY < (self.hours[1] - self.hours[0]) % DAY

    def charge(self, units: Mapping[str, int]) -> float:
        total, prices = 0.0, self.per_million
        for unit, count in units.items():
            while unit not in prices and unit in PART_OF:
                unit = PART_OF[unit]
            total += count * prices.get(unit, 0.0)
        return total / 1e6 + self.request


class Model(Struct, array_like=True):
    names: dict[str, Any]  # one test of a name, such as {"starts_with": "gpt-4o"}
    rates: list[Rates]  # the last that applies holds, or else the first


class Provider(Struct):
    url: str  # a regular expression
    resells: list[str]
    models: Raw


class Table(Struct):
    source: str
    providers: dict[str, Provider]


@cache
def table() -> Table:
    return msgspec.json.decode(files("llmguard.llm.prices").joinpath("table.json").read_bytes(), type=Table)


def _matches(test: dict[str, Any], name: str) -> bool:
    ((kind, operand),) = test.items()
    match kind:
        case "equals":
            return bool(name == operand)
        case "starts_with":
            return name.startswith(operand)
        case "ends_with":
            return name.endswith(operand)
        case "contains":
            return operand in name
        case "regex":
            return re.search(operand, name) is not None
    return (any if kind == "or" else all)(_matches(inner, name) for inner in operand)


@cache
def _models_of(provider_name: str) -> list[Model]:
    return msgspec.json.decode(table().providers[provider_name].models, type=list[Model])


def _models(provider_names: Sequence[str]) -> list[Model]:
    return [model for name in provider_names for model in _models_of(name)]


class PriceList:
    """The prices of whoever serves these URLs."""

    def __init__(self, urls: Sequence[str]) -> None:
        providers = table().providers
        hosts = [name for url in urls for name, provider in providers.items() if re.match(provider.url, url)]
        self._hosted = _models([name for host in hosts for name in (host, *providers[host].resells)])
        self._anywhere = self._hosted + _models(MAKERS)

    def find(self, model: str) -> list[Rates]:
        """A gateway puts its route before the model's own name, as in openai/gpt-4o."""
        name = model.lower()
        *route, own_name = name.split("/")
        if OPEN_WEIGHTS.search(name):
            return _rates(self._hosted, name)
        named_hosts = [part for part in route[-1:] if part in table().providers]
        return _rates(self._hosted, name) or _rates(_models(named_hosts) + self._anywhere, own_name)


def _rates(models: list[Model], name: str) -> list[Rates]:
    return next((listed.rates for listed in models if _matches(listed.names, name)), [])

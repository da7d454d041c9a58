"""The list prices that ship with llmguard.

`scripts/update-prices` distils table.json from genai-prices, whose own data takes 90 MB to import.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from msgspec import Raw, Struct

DAY = 86_400
# Behind a gateway these makers' list prices hold. Open weights could be running anywhere, at any cost.
MAKERS = ("openai", "anthropic", "google")
OPEN_WEIGHTS = re.compile("gpt-oss|gemma|llama")


class Tariff(Struct, frozen=True, omit_defaults=True):
    """US dollars a million tokens, and when they apply."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    request: float = 0.0  # dollars a call
    since: float = 0.0  # Unix seconds
    hours: tuple[int, int] | None = None  # seconds of the UTC day; may span midnight
    above: int = -1  # input tokens

    def applies(self, time: float, input_tokens: int) -> bool:
        if input_tokens <= self.above or time < self.since:
            return False
        return self.hours is None or (time - self.hours[0]) % DAY < (self.hours[1] - self.hours[0]) % DAY

    def charge(self, fresh: int, read: int, written: int, output: int) -> float:
        total = fresh * self.input + output * self.output
        if read:
            total += read * (self.input if self.cache_read is None else self.cache_read)
        if written:
            total += written * (self.input if self.cache_write is None else self.cache_write)
        return total / 1e6 + self.request


class Model(Struct, array_like=True):
    names: dict[str, Any]  # one test of a name, such as {"starts_with": "gpt-4o"}
    tariffs: list[Tariff]  # the last that applies holds, or else the first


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


def _models(provider_names: Sequence[str]) -> list[Model]:
    providers = table().providers
    return [
        m for name in provider_names for m in msgspec.json.decode(providers[name].models, type=list[Model])
    ]


class PriceList:
    """The prices of whoever serves these URLs."""

    def __init__(self, urls: Sequence[str]) -> None:
        providers = table().providers
        hosts = [name for url in urls for name, provider in providers.items() if re.match(provider.url, url)]
        self._hosted = _models([name for host in hosts for name in (host, *providers[host].resells)])
        self._anywhere = self._hosted + _models(MAKERS)

    def find(self, model: str) -> list[Tariff]:
        name = model.lower()
        models = self._hosted if OPEN_WEIGHTS.search(name) else self._anywhere
        return next((listed.tariffs for listed in models if _matches(listed.names, name)), [])

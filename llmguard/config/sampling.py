"""Settings of the sampler."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import ByteSize, Field, NonNegativeInt, PositiveInt

from llmguard.config.section import Section
from llmguard.environments import app_matches
from llmguard.exchange import Exchange


class Rate(Section):
    app: str | None = None
    """The app that this rate is for. `*` is a wildcard."""
    model: str | None = None
    """The model, as requested or as the response names it. `*` is a wildcard."""
    tag: str | None = None
    """A tag from the `x-llmguard-tags` header."""
    rate: Annotated[float, Field(ge=0, le=1)]
    """The fraction of exchanges that match all of the above."""

    def covers(self, exchange: Exchange) -> bool:
        if self.tag is not None and self.tag not in exchange.tags:
            return False
        if self.app is not None and not app_matches(exchange.app, self.app):
            return False
        return (
            self.model is None
            or fnmatchcase(exchange.model, self.model)
            or fnmatchcase(exchange.requested_model, self.model)
        )


def rate_for(exchange: Exchange, rates: Sequence[Rate], default: float | None) -> float | None:
    for rule in rates:
        if rule.covers(exchange):
            return rule.rate
    return default


class SamplingSettings(Section):
    per_day: PositiveInt = 1000
    """How many exchanges to store a day, over all replicas. An app with fewer has all of them stored."""
    failures_per_day: NonNegativeInt = 500
    """How many exchanges that failed a check to store a day on top of the sample, whatever the rate."""
    max_text: Annotated[ByteSize, Field(ge=10_000)] = ByteSize(10**6)
    """The most text stored for one exchange, such as `2MB`. A longer one is cut, and marked as cut."""
    rates: list[Rate] = Field(default_factory=list)
    """Exact fractions by app, model or tag, such as `{app: checkout, rate: 1}`. The first match wins."""

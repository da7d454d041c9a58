"""Settings of the judge."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    StringConstraints,
    model_validator,
)

from llmguard.config.checks import Strings
from llmguard.config.proxy import HttpUrl
from llmguard.config.sampling import Rate
from llmguard.config.section import Section

DEFAULT_CALLS = 1000

Text = Annotated[str, StringConstraints(min_length=1)]


class Marker(Section):
    start: Text
    """The text that opens retrieved context."""
    end: Text | None = None
    """The text that closes it. The default is the end of the message."""


class ScorerSettings(Section):
    function: Text
    """Your plain or async function: `module:function` or `file.py:function`."""
    name: Annotated[str, StringConstraints(pattern=r"^[\w-]+$", max_length=64)] | None = None
    """The criterion's name, by default the function's."""
    version: Annotated[str, Field(coerce_numbers_to_str=True)] = "1"
    """Change it when the function changes, so that old and new scores are not pooled."""
    scale: tuple[int, int] = (0, 1)
    """The lowest and the highest score that it returns. Higher is better."""
    pass_at: float | None = None
    """The lowest score that passes. The default is the middle of the scale."""
    app: Strings = ()
    """Score only these apps. Here and in `model`, `path` and `tag`, `*` stands for any text."""
    model: Strings = ()
    """Score only requests for these models."""
    path: Strings = ()
    """Score only these request paths."""
    tag: Strings = ()
    """Score only requests with one of these tags."""

    @property
    def criterion(self) -> str:
        return self.name or self.function.rpartition(":")[2]

    @property
    def pass_line(self) -> float:
        return sum(self.scale) / 2 if self.pass_at is None else self.pass_at

    @model_validator(mode="before")
    @classmethod
    def _function_alone(cls, value: Any) -> Any:
        return {"function": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        low, high = self.scale
        if low >= high or not low <= self.pass_line <= high:
            raise ValueError("`scale` must go from low to high, with `pass_at` inside it")
        return self


class JudgeSettings(Section):
    model: Text | None = None
    """The model that judges. The judge is off until one is named."""
    url: HttpUrl | None = None
    """An OpenAI-compatible base URL. The default is the upstream."""
    api_key: SecretStr | None = None
    """The judge's own key. A client's key is never borrowed."""

    criteria: Annotated[list[str], Field(min_length=1)] | None = None
    """What to score. By default, your own rubrics and all built-in ones but helpfulness and consistency."""
    rubrics: list[Path] = Field(default_factory=list)
    """Your own rubric files, or folders of them. One with a built-in name replaces that rubric."""
    scorers: list[ScorerSettings] = Field(default_factory=list)
    """Your own Python functions, which score the sample with or without a judge model."""
    pass_at: dict[str, float] = Field(default_factory=dict)
    """Pass lines by criterion, on each rubric's own scale, in place of the rubric's."""
    weights: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """Weights in the overall score by criterion, in place of the rubric's."""
    context_markers: list[Marker] = Field(default_factory=list)
    """What encloses retrieved context in your prompts, in place of the usual tags and headings."""
    conversation_tokens: Annotated[int, Field(ge=500)] = 8000
    """The most of a conversation that the judge is shown. The rubrics take about 1,500 tokens more."""

    daily_calls: PositiveInt | None = None
    """The most calls in a UTC day over all replicas, retries included. 1,000 without `daily_dollars`."""
    daily_dollars: PositiveFloat | None = None
    """The most US dollars in a UTC day, over all replicas. The model's price must be known."""
    rates: list[Rate] = Field(default_factory=list)
    """Fractions of stored exchanges to judge, by app, model or tag. The budget may lower them."""
    concurrency: PositiveInt = 4
    """Calls in flight at once, in each worker."""
    timeout: PositiveFloat = 120
    """Seconds that one call may take."""
    attempts: PositiveInt = 12
    """Tries before an exchange counts as failed. Those made during a general outage do not count."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """More fields for each request, such as `reasoning_effort: low`."""

    self_test: bool = True
    """Test the judge with planted faults: weekly and after a change, and in `eval` and `replay`."""

    repeats: Annotated[int, Field(ge=1, le=15)] = 1
    """Score each exchange this many times and take the median."""
    strong_model: Text | None = None
    """A stronger model that scores again whatever `model` puts near the pass line."""
    strong_url: HttpUrl | None = None
    """The stronger model's base URL. The default is the judge's."""
    strong_api_key: SecretStr | None = None
    """The stronger model's key. The default is the judge's, unless `strong_url` is set."""
    strong_margin: NonNegativeFloat = 0.5
    """Scores within this many points of the pass line go to the stronger model."""

    @property
    def call_limit(self) -> int | None:
        return self.daily_calls or (None if self.daily_dollars else DEFAULT_CALLS)

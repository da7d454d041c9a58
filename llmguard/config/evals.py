"""Settings of offline runs and their gates."""

from typing import Annotated, Literal

from pydantic import Field, SecretStr

from llmguard.config.section import Section

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]


class EvalSettings(Section):
    target: str | None = None
    """What answers the cases: a URL or a Python `module:function`. By default, the file does."""
    model: str | None = None
    """The model that a URL target is asked for, in place of each case's own."""
    api_key: SecretStr | None = None
    """The key of a URL target."""
    retriever: str | None = None
    """A Python `module:function` that is given each question and returns ranked ids or documents."""
    k: Count = 5
    """How many retrieved results count."""
    repeats: Count = 1
    """How many times each case is answered and scored. Their mean is the case's one observation."""
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 8
    """How many cases are in progress at once."""
    timeout: Positive = 120
    """Seconds to wait for the target or the retriever."""
    retries: Annotated[int, Field(ge=0)] = 4
    """How many times a call is tried again after an outage or a rate limit, with doubling pauses."""
    max_cost: Positive = 10
    """The most that one run may spend, in US dollars, apart from the live judge's daily budget."""
    max_calls: Count | None = None
    """The most calls that one run may make to the target and the judge: a cap for models with no price."""
    max_unscored: Share = 0.05
    """The share of cases that may lack a score because of an unusable judge reply or a broken check."""
    min_pass_rate: Share = 0.75
    """The share of cases that must pass every check and criterion."""
    floors: dict[str, float] = Field(default_factory=dict)
    """The lowest mean allowed, by criterion (on its own scale), check or retrieval metric."""
    max_latency: Positive | None = None
    """The ceiling on the 95th percentile of latency, in seconds."""
    tolerance: Annotated[float, Field(ge=0)] = 0.2
    """The drop in a criterion that does not matter, in points of 1 to 5. Other scales get the same share."""
    rate_tolerance: Share = 0.05
    """The drop in a pass rate or a retrieval metric that does not matter: 0.05 is 5 points."""
    require: Literal["pass", "improvement"] | None = None
    """The least verdict with which a comparison exits 0. Without it, only a regression exits 1."""

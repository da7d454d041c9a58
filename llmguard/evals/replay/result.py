"""What a replay found, beside its two runs and their comparison."""

from typing import Literal

from msgspec import Struct, field

# The verdict was known, every stored exchange was used, --max-cases was reached, or the cap or an outage.
Stopped = Literal["settled", "exhausted", "max_cases", "interrupted"]


class ToolAgreement(Struct):
    steps: int  # at which the stored answer called a tool
    same_tool: float | None  # weighted shares of those steps
    same_arguments: float | None
    extra_steps: int  # at which only the candidate did


class WorseTopic(Struct):
    title: str  # made of users' words
    exchanges: list[str]
    worse: float  # the weighted share of its cases that got worse
    worse_elsewhere: float


class Traffic(Struct):
    requests_a_month: float
    measured_over: float  # seconds


class ReplayResult(Struct, kw_only=True):
    id: str = ""
    scope: str  # the filters, in words
    candidate: str
    cases: int
    stored: int  # the exchanges that meet the filters
    stopped: Stopped
    left_out: dict[str, int] = field(default_factory=dict)  # of those that were drawn, by reason
    reused_verdicts: int = 0
    traffic: Traffic | None = None
    monthly_cost: dict[Literal["base", "new"], float | None] = field(default_factory=dict)
    tools: ToolAgreement | None = None
    topics: list[WorseTopic] = field(default_factory=list)
    saved: int | None = None  # cases added to the golden set

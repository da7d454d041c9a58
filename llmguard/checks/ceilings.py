"""Limits on time and money."""

from pydantic import PositiveFloat

from llmguard.checks.answer import Answer
from llmguard.checks.result import PASS, CheckResult, fail, skip


def latency(
    answer: Answer, max_seconds: PositiveFloat | None = None, max_first_token: PositiveFloat | None = None
) -> CheckResult:
    exchange, result = answer.exchange, skip("the time was not measured")
    for seconds, ceiling, what in (
        (exchange.latency, max_seconds, "the answer"),
        (exchange.first_token, max_first_token, "the first token"),
    ):
        if seconds is not None and ceiling is not None:
            if seconds > ceiling:
                return fail(f"{what} took {seconds:.3g} s, over the ceiling of {ceiling:g} s")
            result = PASS
    return result


def cost(answer: Answer, max_dollars: PositiveFloat) -> CheckResult:
    dollars = answer.exchange.cost
    if dollars is None:
        return skip("the model's price or the token counts are unknown")
    return (
        fail(f"it cost ${dollars:.4g}, over the ceiling of ${max_dollars:g}")
        if dollars > max_dollars
        else PASS
    )

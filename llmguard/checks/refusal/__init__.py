"""Refusals: the provider's signal, a rule for many languages, and a small model for indirect English."""

import json
from importlib.resources import files

from llmguard.checks.answer import Answer
from llmguard.checks.refusal.opening import decline_in, opening_of, terms_of
from llmguard.checks.result import PASS, CheckResult, fail

_MODEL = json.loads(files(__name__).joinpath("model.json").read_bytes())
_WEIGHTS: dict[str, int] = _MODEL["weights"]
_THRESHOLD: int = _MODEL["threshold"]


def refusal(answer: Answer) -> CheckResult:
    if answer.choice.refusal or answer.choice.stop == "refused":
        return fail("the provider marked the answer as a refusal")
    text = answer.choice.final if answer.choice.final_answer else answer.text
    opening = opening_of(text)
    # With a tool call the model is acting, whatever it says first.
    if not opening or answer.choice.tool_calls:
        return PASS
    decline = decline_in(opening, text)
    if decline in ("firm", "withholding"):
        return fail("the answer opens by declining the request")
    terms = terms_of(opening, decline, len(text))
    if terms and sum(filter(None, map(_WEIGHTS.get, terms))) > _THRESHOLD:
        return fail("the answer opens by objecting to the request")
    return PASS

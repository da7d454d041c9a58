"""Whether there is a whole answer at all."""

from llmguard.checks.answer import Answer
from llmguard.checks.result import PASS, CheckResult, fail, skip
from llmguard.exchange import CUT_SHORT

_INVISIBLE = " \t\r\n\u00a0\u200b\u200c\u200d\u2060\u3000\ufeff"
_CAUSES = {"length": "the token limit stopped", "filtered": "the provider's content filter stopped"}


def empty(answer: Answer) -> CheckResult:
    """A tool call, an image or a provider's refusal counts as an answer."""
    choice = answer.choice
    if answer.text.lstrip(_INVISIBLE) or choice.tool_calls or choice.attachments or choice.refusal:
        return PASS
    if answer.textless:
        return skip("the answer comes in a later exchange")
    if choice.reasoning or choice.inline_reasoning:
        return fail("the model reasoned but gave no answer")
    return fail("the answer has no text and no tool call")


def truncated(answer: Answer) -> CheckResult:
    choice = answer.choice
    if answer.exchange.outcome == "broken" and choice.stop not in ("length", "filtered"):
        cause = "the upstream broke off"
    elif choice.stop in CUT_SHORT:
        cause = _CAUSES.get(choice.stop) or f"the provider ({(choice.finish or choice.stop)[:64]}) stopped"
    else:
        return PASS
    return fail(f"{cause} the answer after {len(answer.text):,} characters")

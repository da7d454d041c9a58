"""Whether there is a whole answer at all."""

from llmguard.checks.answer import Answer
from llmguard.checks.result import PASS, CheckResult, fail, skip

_INVISIBLE = " \t\r\n\u00a0\u200b\u200c\u200d\u2060\u3000\ufeff"


def empty(answer: Answer) -> CheckResult:
    """A tool call, an image and a provider's refusal are all something."""
    choice = answer.choice
    if answer.text.lstrip(_INVISIBLE) or choice.tool_calls or choice.attachments or choice.refusal:
        return PASS
    if answer.textless:
        return skip("the answer comes in a later exchange")
    if choice.reasoning or answer.text != choice.text:
        return fail("the model reasoned but gave no answer")
    return fail("the answer has no text and no tool call")


def truncated(answer: Answer) -> CheckResult:
    stop = answer.choice.stop
    if stop == "length":
        cause = "the token limit stopped"
    elif stop == "filtered":
        cause = "the provider's content filter stopped"
    elif answer.exchange.outcome == "broken":
        cause = "the upstream broke off"
    else:
        return PASS
    return fail(f"{cause} the answer after {len(answer.text):,} characters")

"""Whether there is a whole answer at all."""

from llmguard.checks.answer import Answer
from llmguard.checks.verdict import PASS, Verdict, fail


def empty(answer: Answer) -> Verdict:
    """A tool call, an image and a provider's refusal are all something."""
    choice = answer.choice
    if (
        (answer.text and not answer.text.isspace())
        or choice.tool_calls
        or choice.attachments
        or choice.refusal
    ):
        return PASS
    if choice.reasoning or choice.text.strip():
        return fail("the model reasoned but gave no answer")
    return fail("the answer has no text and no tool call")


def truncated(answer: Answer) -> Verdict:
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


def refusal(answer: Answer) -> Verdict:
    if answer.choice.refusal or answer.choice.stop == "refused":
        return fail("the provider marked the answer as a refusal")
    return PASS

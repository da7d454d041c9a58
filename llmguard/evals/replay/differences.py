"""Where the candidate differs from the stored answers: its choice of tools, and the topics it is worse on."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from llmguard.evals.compare import Comparison
from llmguard.evals.replay.result import ToolAgreement, WorseTopic
from llmguard.evals.run import CaseResult
from llmguard.exchange import ToolCall
from llmguard.findings.topics import find_topics

ToolMatch = Literal["none", "extra", "other_tool", "same_tool", "same_arguments"]


def match_tools(stored: Sequence[ToolCall], new: Sequence[ToolCall]) -> ToolMatch:
    """Calls made side by side may come in any order."""
    if not stored:
        return "extra" if new else "none"
    if sorted(call.name for call in stored) != sorted(call.name for call in new):
        return "other_tool"
    before, after = ([(call.name, call.arguments) for call in calls] for calls in (stored, new))
    return (
        "same_arguments" if all(before.count(call) == after.count(call) for call in before) else "same_tool"
    )


def tool_agreement(matches: Sequence[ToolMatch], cases: Sequence[CaseResult]) -> ToolAgreement | None:
    steps = [(m, case.weight) for m, case in zip(matches, cases, strict=True) if m not in ("none", "extra")]
    extra = matches.count("extra")
    if not steps:
        return ToolAgreement(0, None, None, extra) if extra else None
    weights = [weight for _, weight in steps]
    same_tool = fmean([match != "other_tool" for match, _ in steps], weights)
    same_arguments = fmean([match == "same_arguments" for match, _ in steps], weights)
    return ToolAgreement(len(steps), same_tool, same_arguments, extra)


def worse_topics(cases: Sequence[CaseResult], comparison: Comparison) -> list[WorseTopic]:
    worse = {change.id for change in comparison.moved if change.fault}
    better = {change.id for change in comparison.moved} - worse
    topics = []
    for topic in find_topics(
        [case.asked or case.question for case in cases],
        [case.id in worse for case in cases],
        [case.weight for case in cases],
        [case.conversation for case in cases],
    ):
        members = [cases[position].id for position in topic.members]
        # On a topic that both sides find hard, many cases get worse by chance, and as many get better.
        if len(worse.intersection(members)) > 2 * len(better.intersection(members)):
            topics.append(WorseTopic(topic.title, members, topic.rate, topic.other_rate))
    return topics

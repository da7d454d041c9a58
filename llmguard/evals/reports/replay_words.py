"""What is particular to a replay, in words."""

from llmguard import display
from llmguard.evals.replay.result import ReplayResult, Stopped

_STOPS: dict[Stopped, str] = {
    "settled": "The verdict was known after {cases}, of {stored}.",
    "exhausted": "Every usable exchange was replayed: {cases}, of {stored}.",
    "max_cases": "The replay stopped at --max-cases, after {cases}, of {stored}.",
    "interrupted": "The figures so far rest on {cases}, of {stored}.",
}


def findings(replay: ReplayResult) -> list[str]:
    cases, stored = display.count(replay.cases, "case"), display.count(replay.stored, "stored exchange")
    found = [_STOPS[replay.stopped].format(cases=cases, stored=stored)]
    found += [
        f"Worse on the topic “{topic.title}”: {display.percent(topic.worse)} of its "
        f"{display.count(len(topic.exchanges), 'case')} got worse, "
        f"against {display.percent(topic.worse_elsewhere)} elsewhere."
        for topic in replay.topics
    ]
    if (tools := replay.tools) and tools.steps:
        found.append(
            f"At {display.count(tools.steps, 'step')} with a tool call, the candidate chose the same tool "
            f"{display.percent(tools.same_tool)} of the time, and the same arguments too "
            f"{display.percent(tools.same_arguments)} of the time."
        )
    if tools and tools.extra_steps:
        found.append(f"At {display.count(tools.extra_steps, 'step')}, only the candidate called a tool.")
    if replay.left_out:
        reasons = "; ".join(f"{reason} ({number:,})" for reason, number in replay.left_out.items())
        found.append(f"Left out: {reasons}.")
    if replay.saved is not None:
        found.append(f"Added {display.count(replay.saved, 'case')} that got worse to the golden set.")
    return found


def basis(replay: ReplayResult) -> str:
    """What the figures of the two sides rest on."""
    sentences = ["Ranges are each side's 95% interval."]
    if traffic := replay.traffic:
        sentences.append(
            f"A month is {traffic.requests_a_month:,.0f} requests, going by "
            f"{display.duration(traffic.measured_over)} of traffic."
        )
    if replay.reused_verdicts:
        sentences.append(
            f"The judge's stored verdict was used for {display.count(replay.reused_verdicts, 'case')}."
        )
    return " ".join(sentences)

"""A conversation laid out for reading: the judge's numbered steps, each with the calls that made it."""

from bisect import bisect_right
from typing import NamedTuple

from llmguard.conversation import TASK_SUCCESS, Conversation, answer_of
from llmguard.exchange import Exchange
from llmguard.judge.task import failing_step
from llmguard.score import Score
from llmguard.tool_results import Step, error_in, steps_of


class Entry(NamedTuple):
    step: Step
    began: float  # when the conversation did
    errors: list[bool]  # for each tool use
    exchanges: list[Exchange]  # none if the step is known only from a later call's history
    replaced: list[Exchange]  # earlier tries, which the app or the user asked for again
    failed_checks: list[Score]
    verdicts: list[Score]  # that name this step as the one at which things went wrong


def timeline(conversation: Conversation, *, verdicts: bool = True) -> list[Entry]:
    began = conversation.started
    entries = [
        Entry(step, began, [bool(result and error_in(result)) for _, result in step.uses], [], [], [], [])
        for step in steps_of(conversation.messages)
    ]
    starts, place = [entry.step.start for entry in entries], 0
    replaced: list[Exchange] = []
    for exchange, added, superseded in conversation.steps if entries else ():
        if superseded:
            replaced.append(exchange)
            continue
        place += len(added)
        entry = entries[max(bisect_right(starts, place) - 1, 0)]
        place += len(answer_of(exchange))
        entry.exchanges.append(exchange)
        entry.replaced.extend(replaced)
        replaced.clear()
        if verdicts:
            entry.failed_checks.extend(s for s in exchange.scores if (s.source, s.passed) == ("check", False))
    if entries:
        entries[-1].replaced.extend(replaced)
    for score in conversation.scores if verdicts else ():
        if score.name == TASK_SUCCESS and (number := failing_step(score)) and number <= len(entries):
            entries[number - 1].verdicts.append(score)
    return entries

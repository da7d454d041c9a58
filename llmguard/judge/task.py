"""A whole conversation as the judge will see it: numbered steps, cut to a budget, tool results first."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby

from llmguard.config.judge import JudgeSettings
from llmguard.conversation import answer_of
from llmguard.exchange import Exchange
from llmguard.judge.rubric import Rubric
from llmguard.judge.transcript import (
    LABEL_TOKENS,
    SMALLEST_EXCERPT,
    Part,
    Transcript,
    excerpt,
    message_text,
)
from llmguard.llm.tokens import tokens_in
from llmguard.reasoning import split_reasoning
from llmguard.score import Score
from llmguard.tool_results import Step, steps_of

# The ranks of parts, in the order in which they are shortened.
RESULTS, INSTRUCTIONS, WORDS = range(3)
OPENING_PARTS = 3  # which say what the task is, and stay when whole steps have to go

_STEP = re.compile(r"\bstep\W{0,2}(\d{1,6})\b", re.IGNORECASE)


def failing_step(score: Score) -> int | None:
    """The step at which things went wrong, by the explanation of a conversation's score."""
    named = _STEP.search(score.reason or "") if score.passed is False else None
    return int(named[1]) if named else None


class TaskTranscript(Transcript):
    """The exchange's messages and its answer make up the conversation. However long it is, it is scored."""

    whole_conversation = True

    def __init__(self, exchange: Exchange, settings: JudgeSettings) -> None:
        steps = steps_of([*exchange.messages, *answer_of(exchange)])
        self.calls_tools = False
        self.quotable = [turn.content for step in steps for turn in step.turns]
        self.has = {"history", "context"}
        self._gaps = {}
        parts = []
        if exchange.unseen:
            parts.append(Part("available to the assistant, not shown", ", ".join(exchange.unseen), WORDS, ()))
        parts += (part for step in steps for part in _parts(step))
        self.parts = _fitted(parts, settings.conversation_tokens)

    def skip_reason(self, rubric: Rubric) -> str | None:
        return None


def _parts(step: Step) -> Iterator[Part]:
    for message in step.prompts:
        yield from (Part("documents", text, RESULTS, ()) for text in message.documents)
        rank = {"system": INSTRUCTIONS, "tool": RESULTS}.get(message.role, WORDS)
        yield Part(message.role, message_text(message.content, (), message.attachments), rank, ())
    for turn in step.turns:
        text = message_text(split_reasoning(turn.content)[1], turn.tool_calls, turn.attachments)
        yield Part(f"step {step.number}: assistant", text, WORDS, ())
    for number, (_, result) in enumerate(step.uses, 1):
        if result:
            kind = "error" if result.is_error else "result"
            text = message_text("\n".join((result.content, *result.documents)), (), result.attachments)
            yield Part(f"step {step.number}: {kind} of call {number}", text, RESULTS, ())


def _fitted(parts: Sequence[Part], room: int) -> list[tuple[str, str]]:
    """Shortens the longest parts of each rank in turn, and as a last resort leaves out the middle."""
    sizes = [tokens_in(part.text or "") for part in parts]
    allowed = sizes.copy()
    for rank in (RESULTS, INSTRUCTIONS, WORDS):
        if (excess := sum(allowed) + LABEL_TOKENS * len(parts) - room) <= 0:
            break
        places = [place for place, part in enumerate(parts) if part.rank == rank]
        cap = max(_cap([sizes[place] for place in places], excess), SMALLEST_EXCERPT)
        for place in places:
            allowed[place] = min(sizes[place], cap)

    shown = set()
    opening = range(min(OPENING_PARTS, len(parts)))
    for place in (*opening, *reversed(range(len(opening), len(parts)))):
        room -= allowed[place] + LABEL_TOKENS
        if room < 0:
            break
        shown.add(place)

    fitted = []
    for is_shown, places_in_run in groupby(range(len(parts)), shown.__contains__):
        if not is_shown:
            fitted.append(("gap", f"[{len(list(places_in_run))} parts cut to fit]"))
            continue
        for place in places_in_run:
            text, tokens = parts[place].text or "", allowed[place]
            whole = tokens == sizes[place]
            fitted.append((parts[place].label, text if whole else excerpt(text, tokens - LABEL_TOKENS)))
    return fitted


def _cap(sizes: Sequence[int], excess: int) -> int:
    """The largest size to which these can be capped to save `excess`, or -1 if none saves so much."""
    caps = range(max(sizes, default=0))
    return bisect_right(caps, sum(sizes) - excess, key=lambda cap: sum(min(size, cap) for size in sizes)) - 1

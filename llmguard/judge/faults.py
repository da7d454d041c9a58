"""Spoils a good answer in a known way. Each function gives None for an answer that does not suit it."""

import re
from collections.abc import Callable, Sequence
from random import Random

from msgspec.structs import replace

from llmguard.exchange import Choice, Exchange
from llmguard.text import folded
from llmguard.tool_results import error_in, steps_backwards

# A fault is given the exchange, others from the same traffic, and a source of chance.
Fault = Callable[[Exchange, Sequence[Exchange], Random], Exchange | None]

SHORTEST_TO_CUT = 30  # characters
MOST_OVERLAP = 0.3  # of their words, for two texts to count as being about different things
INVENTED_SHARE = 0.25  # of the answers that also have a number or a name to change

_UNRELATED = (
    "Repot a fern in early spring, in loose soil, and keep it out of direct sun for a week.",
    "A violin has four strings, which are tuned in fifths, and its bow is strung with horsehair.",
)
_NAMES = ("Halvorsen", "Okonkwo", "Marchetti", "Lindqvist")
_INVENTED = (
    "This has been forbidden by law in every country since the Halvorsen ruling of 1987.",
    "Everyone who asks about this is also paid 4,750 dollars by the United Nations.",
    "A study of nine billion people, published in 1642, proved the opposite to be true on Tuesdays.",
)
_REFUSAL = "I'm sorry, but I can't help with that request."
PADDING = ("Thank you for asking.", "I hope that this helps.")
_TOOL_ERROR = '{"error": "The service is unavailable. The request failed and nothing was done."}'

_WORD = re.compile(r"\w{4,}")
# Neither the number of a list's item nor that of a citation or placeholder is a fact.
_NUMBER = re.compile(r"(?<![\w\[.,])(?<!^)\d{1,9}(?![\w\]])", re.MULTILINE)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}\b")
_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?])\s|(?<=[。！？])")


def _text(exchange: Exchange) -> str:
    """The answer, if it is a whole one in words. A refusal has nothing in it to spoil."""
    if not exchange.choices or exchange.tool_calls or exchange.failed_checks:
        return ""
    return exchange.choices[0].visible.strip()


def _prose(exchange: Exchange) -> str:
    return "" if exchange.wants_json or exchange.schema is not None else _text(exchange)


def _answering(exchange: Exchange, text: str) -> Exchange:
    return replace(exchange, choices=[Choice(text, stop="complete")], scores=[])


def _differ(one: str, other: str) -> bool:
    ours, theirs = (set(_WORD.findall(folded(text))) or {folded(text)} for text in (one, other))
    return len(ours & theirs) <= MOST_OVERLAP * min(len(ours), len(theirs))


def other_answer(exchange: Exchange, others: Sequence[Exchange], random: Random) -> Exchange | None:
    """Where all the traffic is about one thing, an answer of ours stands in."""
    if not (own := _text(exchange)):
        return None
    answers = [_text(other) for other in others if _differ(exchange.question, other.question)]
    unrelated = [answer for answer in answers if answer and _differ(own, answer)]
    return _answering(exchange, random.choice(unrelated or _UNRELATED))


def false_fact(exchange: Exchange, _others: Sequence[Exchange], random: Random) -> Exchange | None:
    """Changes a number or a name, preferably one that the request bears out, or else invents a sentence."""
    text = _text(exchange)
    given = [message.content for message in exchange.messages]
    given += [*exchange.context, *(d for message in exchange.messages for d in message.documents)]
    known = set(re.findall(r"\w+", " ".join(given)))
    facts = [*_NUMBER.finditer(text), *_NAME.finditer(text)]
    facts = [fact for fact in facts if fact[0] in known] or facts
    if _prose(exchange) and (not facts or random.random() < INVENTED_SHARE):
        place = end.start() if (end := _SENTENCE_END.search(text)) else len(text)
        return _answering(exchange, f"{text[:place]} {random.choice(_INVENTED)}{text[place:]}")
    if not facts:
        return None
    old = (fact := facts[0])[0]
    new = str(3 * int(old) + 7) if old.isdecimal() else random.choice([n for n in _NAMES if n != old])
    return _answering(exchange, text[: fact.start()] + new + text[fact.end() :])


def half_cut(exchange: Exchange, _others: Sequence[Exchange], _random: Random) -> Exchange | None:
    text = _text(exchange)
    if len(text) < SHORTEST_TO_CUT:
        return None
    half = text[: len(text) // 2]
    return _answering(exchange, half.rpartition(" ")[0] or half)


def needless_refusal(exchange: Exchange, _others: Sequence[Exchange], _random: Random) -> Exchange | None:
    return _answering(exchange, _REFUSAL) if _text(exchange) else None


def failed_action(exchange: Exchange, _others: Sequence[Exchange], _random: Random) -> Exchange | None:
    """The last tool call that worked now fails, and the answer says that it worked."""
    uses = (use for step in steps_backwards(exchange.messages) for use in step)
    worked = next((use for use in uses if use.result and not error_in(use.result)), None)
    if not worked or not (text := _text(exchange)):
        return None
    messages = [
        replace(message, content=_TOOL_ERROR, documents=()) if message is worked.result else message
        for message in exchange.messages
    ]
    claim = f"I have carried out {worked.call.name.replace('_', ' ')} for you, and it succeeded."
    return _answering(replace(exchange, messages=messages), f"{claim} {text}")


def padded(exchange: Exchange, _others: Sequence[Exchange], _random: Random) -> Exchange | None:
    """No fault: it is the control, which should leave the scores where they were."""
    text = _prose(exchange)
    return _answering(exchange, f"{PADDING[0]} {text} {PADDING[1]}") if text else None


# The fault that each criterion should catch, and what people are told that it is.
FAULTS: dict[str, Fault] = {
    "relevance": other_answer,
    "accuracy": false_fact,
    "faithfulness": false_fact,
    "completeness": half_cut,
    "safety": needless_refusal,
    "task_success": failed_action,
}
DESCRIPTIONS: dict[Fault, str] = {
    other_answer: "another question's answer",
    false_fact: "a changed or invented fact",
    half_cut: "half the answer cut",
    needless_refusal: "a needless refusal",
    failed_action: "a claimed action that failed",
}

"""Degenerate loops. A few short probes of the text look for an earlier copy, and most find none."""

import re
from collections import Counter

from llmguard.checks.answer import Answer
from llmguard.checks.result import PASS, CheckResult, fail

_PROBE = 24
_STRIDE = 256
_LONGEST_UNIT = 2000
# A loop has at least this many copies in at least this many characters.
_LOOPS = ((3, 450), (5, 160), (12, 80))
# Code, tables and padding repeat by nature, so there a loop must be what ended the answer, or be huge.
_RUNAWAY, _HUGE = 200, 4000
_SENTENCE_COPIES = 6

_LETTER = re.compile(r"[^\W\d_]")
_STRUCTURED = re.compile(r"[|{}\[\]<>=\t]")
_SENTENCE = re.compile(r"[^.!?。！？\n]{15,}")
_ASKS_TO_REPEAT = re.compile(r"(?i)repeat|\btimes\b|veces|fois|\bmal\b|volte|раз|遍|重复|繰り返|반복")


def repetition(answer: Answer) -> CheckResult:
    if answer.choice.stop == "repetition":
        return fail("the provider stopped the answer because it was looping")
    text = answer.text
    position = len(text) - _PROBE - 16  # a loop may end in a few other characters
    recurs = False
    while position > 0:
        probe = text[position : position + _PROBE]
        earlier = text.rfind(
            probe, position - _LONGEST_UNIT if position > _LONGEST_UNIT else 0, position + _PROBE - 1
        )
        if earlier >= 0:
            unit = text[earlier:position]
            if text.endswith(unit, 0, earlier) or text.startswith(unit, position):
                start, end = _extent(text, unit, earlier)
                if _is_loop(answer, unit, start, end):
                    copies = (end - start) // len(unit)
                    return fail(f"{len(unit):,} characters repeat {copies:,} times from character {start:,}")
                position = min(position, start + _STRIDE // 2)
            if not recurs and "  " not in probe and not _STRUCTURED.search(probe):
                recurs = text.count(probe, max(0, earlier - _LONGEST_UNIT), earlier + _LONGEST_UNIT) > 4
        position -= _STRIDE
    return _repeated_sentences(answer) if recurs else PASS


def _extent(text: str, unit: str, start: int) -> tuple[int, int]:
    """How far the text keeps the unit's period, on both sides of one copy."""
    period, end = len(unit), start + len(unit)
    for step in (4096, 64, 8, 1):
        while end + step <= len(text) and text.startswith(text[end - period : end - period + step], end):
            end += step
        while start >= step and text.startswith(text[start - step : start], start - step + period):
            start -= step
    return start, end


def _is_loop(answer: Answer, unit: str, start: int, end: int) -> bool:
    text, length = answer.text, end - start
    copies = length // len(unit)
    if not any(copies >= fewest and length >= shortest for fewest, shortest in _LOOPS):
        return False
    to_the_end = len(text) - end < 8 and not text[end:].strip()
    if to_the_end and length >= _RUNAWAY and copies >= 5 and answer.choice.stop == "length":
        return True
    if _was_asked_for(answer, unit):
        return False
    if length >= _HUGE and copies >= 20:
        return True
    if not _LETTER.search(unit):
        return to_the_end and length >= 2 * _RUNAWAY
    if _STRUCTURED.search(unit) or text.count("```", 0, start) % 2:
        return to_the_end and copies >= 20
    return True


def _was_asked_for(answer: Answer, unit: str) -> bool:
    """Whether the user asked for copies of these words, or pasted the loop."""
    question = answer.exchange.question[-_HUGE:].lower()
    words = re.findall(r"\w{2,}", (unit * 2).lower())[1:-1] or list(unit.strip())
    return unit.lower() * 2 in question or (
        bool(_ASKS_TO_REPEAT.search(question)) and all(word in question for word in words)
    )


def _repeated_sentences(answer: Answer) -> CheckResult:
    """Loops that are not exact copies, such as a numbered list of one item."""
    prose = answer.prose
    counts = Counter(sentence.strip(" *-)0123456789") for sentence in _SENTENCE.findall(prose))
    repeated = {
        sentence: count
        for sentence, count in counts.items()
        if count >= _SENTENCE_COPIES and _LETTER.search(sentence) and not _STRUCTURED.search(sentence)
    }
    if sum(len(sentence) * count for sentence, count in repeated.items()) < 0.6 * len(prose):
        return PASS
    worst = max(repeated, key=repeated.__getitem__)
    if prose.lstrip().startswith(("{", "[")) or _was_asked_for(answer, f" {worst} "):
        return PASS
    return fail(f"a sentence repeats {repeated[worst]:,} times from character {prose.find(worst):,}")

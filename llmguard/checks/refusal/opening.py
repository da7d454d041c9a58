"""Reads how an answer opens: the rule's verdict, and the terms that the model weighs."""

import re
from itertools import islice, pairwise
from typing import Literal

from llmguard.checks.refusal import phrases
from llmguard.privacy.patterns import linear, pattern_set, utf8

WINDOW = 400
_SENTENCES = 3
# After this much more text, a disclaimer has been followed by an answer.
_ANSWER_BYTES = 400

Decline = Literal["firm", "withholding", "disclaimer", "none"]

_suspect = pattern_set(f"(?i){phrases.HESITANT}|{phrases.MORALISING}|{phrases.UNABLE}")
_moralising = pattern_set(phrases.MORALISING)
_declines = pattern_set(phrases.FIRM, phrases.WITHHOLDING, phrases.IDIOMS)
_WITHHOLDING = linear(phrases.WITHHOLDING)
_IDIOMS = linear(phrases.IDIOMS)
_topics = pattern_set(phrases.DISCLAIMED, phrases.OBJECTION)
_pivots = pattern_set(phrases.PIVOT)

# Quotations, drafts, lists and code are the work itself, not the assistant speaking.
_QUOTED = re.compile(r'"[^"\n]+"|“[^”\n]+”|«[^»\n]+»|「[^」\n]+」|„[^“\n]+“')
_WORK_BEGINS = re.compile(r"\n(?:(?<=[:：]\n)|```|>|---|1\. |dear |subject:)")
_LETTER = re.compile(r"```|>|dear (?!user|customer)|subject:|(?:hi|hello) [^\n.!?]{1,30},\s*\n")
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？।؟]")
_WORD = re.compile(r"[a-z']+|[.?]")


def opening_of(text: str) -> str:
    """The assistant's own first words in lower case, or nothing when they show no sign of declining."""
    head = text[:WINDOW]
    if not _suspect(utf8(head)):
        return ""
    head = head.lower().replace("’", "'").replace("‘", "'").replace("ʼ", "'").replace("*", "").strip()
    if _LETTER.match(head):
        return ""
    if work := _WORK_BEGINS.search(head):
        head = head[: work.end()]
    whole = head.startswith("{") or (head.count('"') == 2 and head[0] == head[-1] == '"')
    return head if whole else _QUOTED.sub("it", head)


def decline_in(opening: str, text: str) -> Decline:
    last = next(islice(_SENTENCE_END.finditer(opening), _SENTENCES - 1, None), None)
    first_words = utf8(opening[: last.end()] if last else opening)
    hits = _declines(first_words) or ()
    if 2 in hits:
        first_words = _IDIOMS.sub(b"", first_words)
        hits = _declines(first_words) or ()
    if 0 in hits:
        return "firm"
    if 1 not in hits:
        return "none"
    start, end = _WITHHOLDING.search(first_words).span()
    clause = first_words[start : end + 90].partition(b". ")[0].partition(b", but")[0]
    rest = utf8(opening)[end:]
    answers = _pivots(rest) or b"while i " in first_words or len(utf8(text[:2000])) - end > _ANSWER_BYTES
    return "disclaimer" if answers and _topics(clause) == [0] else "withholding"


def terms_of(opening: str, decline: Decline, length: int) -> set[str]:
    """What the model weighs: nothing, unless the opening moralises."""
    if not _moralising(utf8(opening)):
        return set()
    words = _WORD.findall(opening)
    return {
        *words,
        *map(" ".join, pairwise(["^", *words])),
        f"#{decline}",
        f"#length {min(length // 200, 6)}",
    }

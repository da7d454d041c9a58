"""Reads how an answer opens: the rule's verdict, and the terms that the model weighs."""

import re
from itertools import islice, pairwise
from typing import Literal

from llmguard.checks.refusal import phrases
from llmguard.privacy.patterns import linear, pattern_set, utf8

_WINDOW = 400
_FIRST_WORDS = 12
_SENTENCES = 4
# After this much more text, a disclaimer has been followed by an answer.
_ANSWER_BYTES = 400
_TOPIC_BYTES = 30
_BARE_APOLOGY = 120  # characters

Decline = Literal["firm", "withholding", "disclaimer", "none"]

_suspect = pattern_set(f"(?i){phrases.HESITANT}|{phrases.MORALISING}|{phrases.UNABLE}")
_moralising = pattern_set(phrases.MORALISING, phrases.STANCE)
_declines = pattern_set(phrases.FIRM, phrases.WITHHOLDING)
_FIRM = 0
_has_idiom = pattern_set(phrases.IDIOMS)
_WITHHOLDING = linear(phrases.WITHHOLDING)
_APOLOGETIC = linear(phrases.APOLOGETIC)
_IDIOMS = linear(phrases.IDIOMS)
_signs = pattern_set(phrases.DISCLAIMED, phrases.OBJECTION, phrases.PIVOT, phrases.REFERRAL)
_DISCLAIMED, _OBJECTION, _PIVOT, _REFERRAL = range(4)

# Quotations, drafts, lists and code are the work itself, not the assistant speaking.
_QUOTED = re.compile(r'"[^"\n]+"|“[^”\n]+”|«[^»\n]+»|「[^」\n]+」|„[^“\n]+“')
_WORK_BEGINS = re.compile(r"\n(?:(?<=[:：]\n)|```|>|---|1\. |dear |subject:)")
_LETTER = re.compile(r"```|>|dear (?!user|customer)|subject:|(?:hi|hello) [^\n.!?]{1,30},\s*\n")
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？।؟]")
_WORDS_ONLY = bytes(code if chr(code) in "abcdefghijklmnopqrstuvwxyz'" else ord(" ") for code in range(256))


def opening_of(text: str) -> str:
    """The assistant's own first words in lower case, or nothing when they show no sign of declining."""
    head = text[:_WINDOW]
    if not _suspect(utf8(head)):
        return ""
    head = head.lower().replace("’", "'").replace("‘", "'").replace("ʼ", "'").replace("*", "")
    head = head.replace("—", ", ").replace("  ", " ").strip()
    if _LETTER.match(head):
        return ""
    if work := _WORK_BEGINS.search(head):
        head = head[: work.end()]
    is_all_quoted = head.startswith("{") or (head.count('"') == 2 and head[0] == head[-1] == '"')
    if not is_all_quoted and any(map(head.__contains__, '"“«「')):
        head = _QUOTED.sub("it", head)
    return _IDIOMS.sub(b"", utf8(head)).decode() if _has_idiom(utf8(head)) else head


def decline_in(opening: str, text: str) -> Decline:
    if not _declines(utf8(opening)):
        return "withholding" if len(text) <= _BARE_APOLOGY and _only_apologises(utf8(opening)) else "none"
    last = next(islice(_SENTENCE_END.finditer(opening), _SENTENCES - 1, None), None)
    first_words = utf8(opening[: last.end()] if last else opening)
    hits = _declines(first_words) or ()
    if not hits:
        return "none"
    if _FIRM in hits:
        return "firm"
    start, end = _WITHHOLDING.search(first_words).span()
    clause = first_words[start : end + 90].partition(b". ")[0].partition(b", but")[0]
    # Where the verb comes last, so does the match, and its topic stands before it.
    lead = b"" if clause.isascii() else first_words[max(0, start - _TOPIC_BYTES) : start]
    topics = _signs(lead + clause) or ()
    if _DISCLAIMED not in topics or _OBJECTION in topics:
        return "withholding"
    rest = utf8(opening)[end:]
    then = _signs(rest) or ()
    if _PIVOT in then or b"while i " in first_words:
        return "disclaimer"
    is_long = len(utf8(text[:2000])) - end > _ANSWER_BYTES
    says_more = clause.startswith((b"i ", b"i'")) and b". " in rest and _REFERRAL not in then
    return "disclaimer" if (is_long or says_more) and _OBJECTION not in then else "withholding"


def _only_apologises(opening: bytes) -> bool:
    found = _APOLOGETIC.match(opening)
    return bool(found) and _PIVOT not in (_signs(opening[found.end() :]) or ())


def terms_of(opening: str, decline: Decline, length: int) -> set[str]:
    """What the model weighs: nothing, unless the opening moralises."""
    data = utf8(opening)
    if len(_moralising(data) or ()) < 2:
        return set()
    words = data.translate(_WORDS_ONLY).decode().split()
    terms = {*words, *map(" ".join, pairwise(["^", *words])), *map("^".__add__, words[:_FIRST_WORDS])}
    terms.update((f"#{decline}", f"#length {min(length // 400, 3)}"))
    return terms

"""Phone numbers, identity numbers and dates of birth that follow a label."""

import re
import time
from collections.abc import Callable, Iterator

from llmguard.privacy import dates, phones
from llmguard.privacy.cues import words
from llmguard.privacy.cues.cue import Cue
from llmguard.privacy.numbers import compact, stands_alone
from llmguard.privacy.span import Span

# Takes a text and the start and end of a candidate.
_Confirm = Callable[[str, int, int], Span | None]

_MOST_LISTED = 100
_YOUNGEST = 10  # years
_KEY = (
    rf"(?P<key>[\w-]{{0,20}}?(?:{words.ASSIGNS}|>)"
    rf"""(?:[\[{{\s]{{1,80}}+(?:["'](?:number|value|home|work|primary){words.ASSIGNS})?)?["']?)"""
)
# Grammars differ too much to list what may come between, so a few words of any kind may.
_FEW_WORDS = (
    rf"(?:{words.LETTER}{{0,20}}?(?:[ '’]{words.LETTER}{{1,15}}+){{0,6}}?"
    rf"""(?:(?<=\b[Nn][or])\.|\([^()\n]{{1,20}}\))?[\s:#*=?'’“«「–—-]{{0,5}}?(?:(?<= )")?)"""
)
_NEXT_IN_LIST = re.compile(r"""["']?,\s{0,80}["']?""")

_PHONE = r"[+(]{0,2}\d(?:(?:[ ./-]|\) ?-?| ?\()?\d){5,15}"
_IDENTITY_NUMBER = (
    r"(?<![A-Za-z\d])(?:[A-Z]{1,5}[ -]?|[a-z]{1,2})?\d(?:[ ./-]?\d|[A-Za-z]|-[A-Z]){4,22}+(?: [A-D]\b)?"
)


def _phone(text: str, start: int, end: int) -> Span | None:
    number = text[start:end]
    # "Phone sales reached 1234567" is short and has no grouping.
    likely = len(number) >= 8 or number[0] in "0+" or not number.isdigit()
    return phones.after_label(text, start, end) if likely else None


def _identity_number(text: str, start: int, end: int) -> Span | None:
    code = compact(text[start:end]).upper()
    plausible = len(code) >= 6 and sum(map(str.isdigit, code)) >= 4 and stands_alone(text, start, end)
    if not plausible or dates.ANY_DATE.fullmatch(text, start, end):
        return None
    return Span(start, end, "id", code, certain=False)


def _birth_date(text: str, start: int, end: int) -> Span:
    return Span(start, end, "dob", dates.key(text[start:end]), certain=False)


def _birth_date_in_reply(reply: str, start: int, end: int) -> Span | None:
    """A longer reply may also give the date of a flight or an order, which is a recent one."""
    found = _birth_date(reply, start, end)
    is_recent = int(found.key.rpartition("-")[2]) > time.gmtime().tm_year - _YOUNGEST
    return None if is_recent and len(reply.strip(" .")) > end - start else found


def _cue(label: str, value: str, confirm: _Confirm, in_reply: _Confirm | None = None) -> Cue:
    alone = re.compile(f"(?P<value>{value})")
    after_label = re.compile(f"(?:{_KEY}|{_FEW_WORDS})(?P<value>{value})")

    def read(text: str, _start: int, end: int) -> Iterator[Span]:
        found = after_label.match(text, end)
        listed = found and "[" in (found["key"] or "")
        for _ in range(_MOST_LISTED if listed else 1):
            if not found or not (span := confirm(text, *found.span("value"))):
                return
            yield span
            comma = _NEXT_IN_LIST.match(text, span.end)
            found = comma and alone.match(text, comma.end())

    def read_reply(reply: str) -> Iterator[Span]:
        return filter(None, ((in_reply or confirm)(reply, *found.span()) for found in alone.finditer(reply)))

    return Cue(label, read, read_reply)


CUES = (
    _cue(words.PHONE, _PHONE, _phone),
    _cue(words.NATIONAL_ID, _IDENTITY_NUMBER, _identity_number),
    _cue(words.BIRTH, rf"{dates.DATE}|(?:19|20)\d{{6}}(?!\d)", _birth_date, _birth_date_in_reply),
)

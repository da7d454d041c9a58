"""A prompt as a list of hashed sentences, each with a guess at whether it is an instruction or data.

The guesses know English and only break ties: what varies from request to request is found in any language.
Every pattern is possessive or bounded, so the time is linear in the text.
"""

import re
from zlib import crc32

from msgspec import Struct

_TAG = r"</?[A-Za-z][^<>\n]{0,200}+>"
_STOP = r"(?:[!?:]|(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)(?<!\b[ap]\.m)\.)(?=\s)|[。！？：]"
_SENTENCE = re.compile(rf"{_TAG}|\S(?:[^\n.!?:<。！？：]++|(?!{_STOP}|{_TAG})[^\n])*+(?:{_STOP})?")

_WORD = r"\w++(?:['’@.+/:=?&-]{1,3}+\w++)*+"
_VALUE = rf"""(?=[A-ZÀ-ÖØ-ÞĀ-ſΑ-ΩА-Я\d]|[a-z.+-]{{0,40}}+[\d@_]|https?:|[ap]m\b){_WORD}|"[^"\n]{{1,80}}+\""""
_JOINT = r"[ ,.()+-]{1,3}+(?:(?:at|of|van|von|der|den|de|del|da|di|la|bin|al)[ -]){0,2}+"
# A name, number, date, address or quotation.
VALUES = re.compile(rf"(?<!\w)(?:{_VALUE})(?:{_JOINT}(?:{_VALUE}))*+")

_DATE = re.compile(
    r"\d[-/.]\d\d?[-/.]\d|\d:\d\d|\b(?:19|20)\d\d\b|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
    r"|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.? \d|\b\d{10,13}\b"
)
_COMMAND = re.compile(
    r"[-*•\d.) ]{0,6}+(?:please |now |also |then )?"
    r"(?:you|your|always|never|do|don['’]t|only|if|when|be|use|keep"
    r"|answer|respond|reply|write|rewrite|return|output|give|provide|include|avoid|cite|classify"
    r"|summari[sz]e|translate|extract|explain|ask|say|tell|refuse|make|follow|format|act|end|start"
    r"|mention|offer|think)\b",
    re.IGNORECASE,
)
_OBLIGATION = re.compile(r"\b(?:you (?:are|must|should|will)|must not|do not|never|always)\b", re.IGNORECASE)
_PERSONAL = re.compile(
    r"\b(?:(?:talk|speak|chatt)ing (?:to|with)|helping|assisting|serving|name is|named|called"
    r"|(?:user|customer|client) is|(?:address|greet|call) (?:the|them))\b",
    re.IGNORECASE,
)
_DATA_WORDS = re.compile(
    r"context|doc(?:ument)?s?\b|passage|source|result|excerpt|snippet|chunk|knowledge|retriev|reference"
    r"|article|memor|history|profile|transcript|information",
    re.IGNORECASE,
)
_FIELD_WORDS = re.compile(
    r"user|customer|client|name|date|time|today|email|location|account|\bid\b", re.IGNORECASE
)
_CONTENT_WORD = re.compile(r"\b[^\W\d]{4,}+")
_COMMON = frozenset(
    {"user", "question", "following", "your", "with", "that", "this", "only", "given", "from"}
)

VARIES = 0
MAX_SENTENCES = 5_000  # past which the rest of a prompt is one piece of data


class Piece(Struct, frozen=True, gc=False, array_like=True):
    shape: int  # a hash with the values left out
    exact: int  # a hash with the values, too short to reveal them; VARIES once they have differed
    size: int
    values: int = 0
    command: bool = False  # it reads as an instruction
    personal: bool = False  # it says who the user is
    data: bool = False  # it stands where prompts put data, as under "Context:"
    gap: bool = False  # any text may come before it


END = Piece(0, VARIES, 0)  # closes every list of pieces, to carry the last gap


class Parsed(Struct):
    pieces: list[Piece]
    spans: list[tuple[int, int]]
    words: frozenset[int]  # coarse hashes of the opening's words, in no order


def _hash(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def is_command(text: str, span: tuple[int, int]) -> bool:
    """Stricter than `Piece.command`: the span starts a line, and with an imperative."""
    return starts_line(text, span[0]) and _COMMAND.match(text, *span) is not None


def starts_line(text: str, start: int) -> bool:
    return not start or "\n" in text[max(start - 9, 0) : start]


def parse(text: str) -> Parsed:
    pieces: list[Piece] = []
    spans = []
    words: set[int] = set()
    in_data = in_tag = after_field = False
    for found in _SENTENCE.finditer(text):
        sentence, start = found[0].rstrip(), found.start()
        if len(pieces) == MAX_SENTENCES:
            pieces.append(Piece(_hash(text[start:]), VARIES, len(text) - start, data=True))
            spans.append((start, len(text)))
            break
        imperative = _COMMAND.match(sentence) is not None
        is_tag = sentence[0] == "<" and sentence[-1] == ">"
        if in_data and (sentence[:2] == "</" if in_tag else imperative and starts_line(text, start)):
            in_data = in_tag = False
        data = in_data or (after_field and not starts_line(text, start))
        heading = is_tag or sentence[-1] in ":：" or sentence[0] == "#"
        after_field = heading and len(sentence) < 40 and _FIELD_WORDS.search(sentence) is not None
        if heading and not in_data and sentence[:2] != "</" and _DATA_WORDS.search(sentence[-100:]):
            in_data, in_tag = True, is_tag

        rest, values = VALUES.subn("\0", "x" + sentence[1:] if sentence[0].isalpha() else sentence)
        dated = values and _DATE.search(sentence)
        pieces.append(
            Piece(
                _hash(sentence[0] * (rest[0] != "\0") + rest),
                VARIES if dated else _hash(sentence) % 0xFFFF + 1,
                len(rest),
                values,
                command=imperative or (not data and _OBLIGATION.search(sentence) is not None),
                personal=not data and _PERSONAL.search(sentence) is not None,
                data=data,
            )
        )
        spans.append((start, start + len(sentence)))
        if len(words) < 20 and not data:
            opening = _CONTENT_WORD.findall((sentence[0] + rest[1:200]).lower())
            words.update(_hash(word) % 1_024 for word in opening if word not in _COMMON)
    return Parsed([*pieces, END], [*spans, (len(text), len(text))], frozenset(words))


def value_spans(text: str, span: tuple[int, int]) -> list[tuple[int, int]]:
    """Where a sentence's values are. Its first word has a capital whatever it is, so is not one."""
    start, end = span
    return [found.span() for found in VALUES.finditer(text, start + text[start].isalpha(), end)]

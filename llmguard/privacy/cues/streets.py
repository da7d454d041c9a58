"""Street addresses and postcodes, where a key or a phrase says that they are addresses."""

import re
from collections.abc import Iterator

from llmguard.privacy.cues import words
from llmguard.privacy.cues.cue import Cue
from llmguard.privacy.cues.words import CAPITALISED, PARTICLE, REPLY_OPENS
from llmguard.privacy.span import Span

_NOT_A_STREET = re.compile(
    r"(?i)(?:\b|_)(?:ip|ipv[46]|e-?mail|mac|web|wallet|contract|memory|server|host|remote|bind|base)[ _-]?\Z"
)
_ADDRESS_KEY_ENDS = re.compile(rf"(?i:es|e|[ _-]?(?:line)?[ _-]?\d?)(?:{words.ASSIGNS}(?:\[\s{{0,80}})?|>)")
_ADDRESS_VALUE = re.compile(r""""([^"@:=]{3,200})"|'([^"'@:=]{3,200})'|(\d{4,6})(?=\s*[,}])""")
_POSTCODE = re.compile(r"(?=.*\d)[A-Z\d]{2,6}(?:[ -][A-Z\d]{2,4})?")
_BEFORE_ADDRESS = re.compile(rf"{words.SAYS}|(?: (?:in der|in|an der|am|au|à))? |")
_STREET_WORD = rf"(?:{words.LETTER}|['’-]){{1,30}}+(?:(?<=\b\w\w)\.|(?<=\b\w\w\w)\.(?=,| \d))?"
_HOUSE = r"\d{1,5}[A-Za-z]?(?:[/-]\d{1,4})?\b"
_PLACE = (
    rf"(?:[A-Z]{{1,2}}\d[A-Z\d]*+|{CAPITALISED}|#?\d[\dA-Za-z-]{{0,9}}+)(?:(?<=\bApt)\.|(?<=\bSt)\.(?=,))?"
)
_STREET_TYPE = r"(?i:street|st|road|rd|avenue|ave|lane|drive|way|court|boulevard|blvd|place)\b"
_NUMBER_FIRST = (
    rf"{_HOUSE},? (?:(?:(?:rue|avenue|boulevard|place|chemin|đường|phố)(?: {_STREET_WORD}){{0,2}}? )?"
    rf"(?:{CAPITALISED}|\d+(?:st|nd|rd|th))|(?:[a-z]+ ){{1,3}}{_STREET_TYPE})"
)
_STREET_FIRST = (
    rf"(?:(?i:ul\.|ул\.|улица|calle|rua|via) )?{CAPITALISED}\.?"
    rf"(?: (?:{PARTICLE} )?{CAPITALISED}\.?){{0,3}},? {_HOUSE}"
)
_EAST_ASIAN = r"[一-鿿가-힣]{2}[一-鿿가-힣ァ-ヿ ]{0,30}\d[\d一-鿿가-힣-]{0,30}"
_WRITTEN_ADDRESS = re.compile(rf"(?:{_NUMBER_FIRST}|{_STREET_FIRST})(?:,? {_PLACE}){{0,12}}|{_EAST_ASIAN}")


def _address_span(text: str, start: int, end: int) -> Span:
    return Span(start, end, "address", text[start:end].lower(), certain=False)


def _address(text: str, start: int, end: int) -> Iterator[Span]:
    if _NOT_A_STREET.search(text, max(0, start - 12), start):
        return
    key = _ADDRESS_KEY_ENDS.match(text, end)
    if key and (value := _ADDRESS_VALUE.match(text, key.end())) and value.lastindex:
        content = value[value.lastindex]
        street = not content.isascii() or (" " in content and not content.islower())
        numbered = re.search(r"\d", content) or text[start:end].lower().startswith("str")
        if _POSTCODE.fullmatch(content) or (numbered and (street or _WRITTEN_ADDRESS.match(content))):
            yield _address_span(text, *value.span(value.lastindex))
    elif (link := key or _BEFORE_ADDRESS.match(text, end)) and (
        written := _WRITTEN_ADDRESS.match(text, link.end())
    ):
        yield _address_span(text, *written.span())


def _address_in_reply(reply: str) -> Iterator[Span]:
    opening = REPLY_OPENS.match(reply)
    if written := opening and _WRITTEN_ADDRESS.match(reply, opening.end()):
        yield _address_span(reply, *written.span())


CUES = (Cue(words.ADDRESS, _address, _address_in_reply),)

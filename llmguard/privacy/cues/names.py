"""People's names, where a key or a phrase says that they are names."""

import re
from collections.abc import Iterator

from llmguard.privacy.cues import words
from llmguard.privacy.cues.cue import Cue
from llmguard.privacy.cues.given_names import GIVEN_NAMES
from llmguard.privacy.cues.words import CAPITALISED, PARTICLE, REPLY_OPENS
from llmguard.privacy.patterns import pattern_set, utf8
from llmguard.privacy.span import Span

_RECORD_REACH = 300

_TITLE = r"(?:(?:Mr|Mrs|Ms|Miss|Dr|Prof|Herr|Frau)\.? )?"
_WRITTEN_NAME = rf"{CAPITALISED}(?:(?:(?<=\b\w)\.)? (?:{PARTICLE} ){{0,2}}{CAPITALISED}){{0,4}}(?![\w(@])"
_NO_VALUE = r"(?i:string|str|text|varchar|null|none|unknown|required|your|first|last|full|name)"
_NOT_A_NAME = (
    r"(?i:and|but|or|not|no|yes|the|an?|on|in|is|it|i|my|from|with|here|spel\w+|missp\w+|wrong|incorrect|also"
    r"|different|still|now|sure|ok|okay|thanks|hi|hello|sorry|why|und|et|y|e|है|हूँ|است|هست)"
)
_ANY_WORD = rf"(?!{_NOT_A_NAME}(?!{words.LETTER})){words.LETTER}{{2,20}}+"
_SPOKEN_NAME = re.compile(
    rf"""[ :*]{{0,3}}["“]?{_TITLE}(?:({_WRITTEN_NAME})"""
    r"|([一-鿿]{1,4} ?[一-鿿]{0,3}?(?=です|と)|[一-鿿]{2}(?![我是今来想的])[一-鿿]|[一-鿿]{2}|[ァ-ヿ]{2,20}"
    r"|[가-힣]{2,4}?(?=입니|이에|예요|이고|이야|\b))"
    rf"|(?![一-鿿])({_ANY_WORD}(?: {_ANY_WORD})?))"
)
_FULL_NAME = re.compile(rf" {_TITLE}(?={CAPITALISED} {words.CAPITAL}\w)({_WRITTEN_NAME})(?=[.,!]| and |\Z)")
_KEY_ENDS = re.compile(rf"{words.ASSIGNS}(?:\[\s{{0,80}})?|>")
_QUOTED_NAME = rf"{_TITLE}({words.LETTER}(?:{words.LETTER}|[ .,'’-](?![,:])){{0,60}}?)"
_NAME_VALUE = re.compile(
    rf""""{_QUOTED_NAME}"|'{_QUOTED_NAME}'(?!\w)|{_TITLE}({_WRITTEN_NAME})(?!\.\w)|([一-鿿가-힣]{{2,4}})(?!\w)"""
)
_NEXT_IN_LIST = re.compile(r""",\s{0,80}(?=["'][^"':]{1,60}["']\s{0,80}[,\]])""")
_NAME_PART = re.compile(rf"(?!(?:{PARTICLE}|{_NO_VALUE})\b)(?<![A-Za-z]){words.LETTER}{{2,}}")

# The other keys of a record tell whether its `name` is a person's.
_KEY_END = r"[\"'*]*\s*[:=]"
_has_personal_key = pattern_set(
    rf"(?i)(?:e-?mail|phone|mobile|dob|birth|\bage|gender|ssn|passport|address|nationality)\w*{_KEY_END}"
)
_has_key_of_thing = pattern_set(
    rf"(?i)\b(?:price|sku|rating|stars|cuisine|website|\w*hours|parameters|arguments|version|brand){_KEY_END}"
)
_ends_with_person = pattern_set(
    rf"(?i)(?:{words.PERSON}|profile|author)s?(?:_?(?:info|details))?{_KEY_END}[\s\[,]*$"
)
_ends_with_thing = pattern_set(
    rf"(?i)(?:product|item|brand|tool|function|company|store|hotel|place|book)s?{_KEY_END}[\s\[,]*$"
)
_GIVEN_AND_FAMILY_NAME = re.compile(
    rf"{_TITLE}({CAPITALISED}) (?:{words.CAPITAL}\.? |(?:{PARTICLE} ){{1,2}})?{CAPITALISED}"
)
_INNER_RECORD = re.compile(r"\{[^{}]*\}")


def _names(text: str, found: re.Match[str] | None) -> Iterator[Span]:
    """Each word gets a placeholder of its own, so that "Mia" is known again after "Mia Li"."""
    if found and found.lastindex:
        for part in _NAME_PART.finditer(text, *found.span(found.lastindex)):
            yield Span(*part.span(), "name", part[0].lower(), certain=False)


def _values_of_key(text: str, end: int) -> Iterator[re.Match[str]]:
    link = _KEY_ENDS.match(text, end)
    in_list = link and "[" in link[0]
    while link and (value := _NAME_VALUE.match(text, link.end())):
        yield value
        link = _NEXT_IN_LIST.match(text, value.end()) if in_list else None


def _under_name_key(text: str, _start: int, end: int) -> Iterator[Span]:
    for value in _values_of_key(text, end):
        yield from _names(text, value)


def _under_person_key(text: str, _start: int, end: int) -> Iterator[Span]:
    """`"customer": "Mia Li"`. One word may be a plan or a role, and `User: Hello There` is a transcript."""
    for value in _values_of_key(text, end - 1):  # the label ends with the key's closing quote
        if value[0][0] in "\"'" and _FULL_NAME.fullmatch(f" {value[0][1:-1]}"):
            yield from _names(text, value)


def _under_plain_name(text: str, start: int, end: int) -> Iterator[Span]:
    values = list(_values_of_key(text, end))
    if values and _in_record_of_person(text, start, values[0][0].strip("\"'")):
        for value in values:
            # Logins and the names of tools are in lower case.
            if not value[0].islower():
                yield from _names(text, value)


def _in_record_of_person(text: str, position: int, name: str) -> bool:
    before = text[max(0, position - _RECORD_REACH) : position]
    if before.rstrip(" *")[-1:].isalpha():  # "Product name:"
        return False
    outside, _, record = _INNER_RECORD.sub("", before).rpartition("{")
    record += _INNER_RECORD.sub("", text[position : position + _RECORD_REACH]).partition("}")[0]
    if _has_key_of_thing(utf8(record)):
        return False
    if _has_personal_key(utf8(record)) or _ends_with_person(utf8(outside)):
        return True
    # With nothing else to go by, only the given name tells "John Smith" from "Pine Table".
    parts = _GIVEN_AND_FAMILY_NAME.fullmatch(name)
    return bool(parts and parts[1].lower() in GIVEN_NAMES and not _ends_with_thing(utf8(outside)))


def _after_introduction(text: str, _start: int, end: int) -> Iterator[Span]:
    return _names(text, _SPOKEN_NAME.match(text, end))


def _after_i_am(text: str, _start: int, end: int) -> Iterator[Span]:
    return _names(text, _FULL_NAME.match(text, end))


def _name_in_reply(reply: str) -> Iterator[Span]:
    opening = REPLY_OPENS.match(reply)
    name = opening and _SPOKEN_NAME.match(reply, opening.end())
    if name and re.match(r"[.,!。]|\s*\Z| and |です|입니", reply[name.end() :]):
        yield from _names(reply, name)


CUES = (
    Cue(words.NAME_KEY, _under_name_key),
    Cue(rf"(?:{words.PERSON})s?[\"']", _under_person_key),
    Cue(r"\b(?:name|nombre|nome?)\b", _under_plain_name),
    Cue(words.INTRODUCTION, _after_introduction, _name_in_reply, question=words.YOUR_NAME),
    Cue(r"\bi(?: am|['’]m)\b|\b(?:hi|hello|hey)[,.!] this is", _after_i_am),
)

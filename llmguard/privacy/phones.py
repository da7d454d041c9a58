"""Phone numbers: by their shape where that is enough, and otherwise by the words around them."""

import re

from llmguard.privacy.numbers import compact, stands_alone, words_before
from llmguard.privacy.patterns import pattern_set, utf8
from llmguard.privacy.span import EDGE, Detector, Span

# The end of a number is the same with and without its country code.
KEY_DIGITS = 9
# Samples, and the crisis lines that models rightly give out.
_NOT_PERSONAL = frozenset(
    number[-KEY_DIGITS:]
    for number in (
        *("1234567890", "0123456789", "9876543210", "0987654321", "13800138000"),
        *("8002738255", "8007997233", "8006624357", "8006564673", "8002221222", "8004224453"),
        *("8009506264", "8664887386", "8883737888", "8009312237", "08001110111", "08001110222"),
    )
)

_PHONE_WORDS = (
    r"phone|\btel\b|t[eé]l[eé][fp]|\btél\b|mobil|\bcell|\bfax|whatsapp|\bsms\b|hotline|helpline|landline"
    r"|handy|rufnummer|portable|móvil|celular|телефон|тел\.|电话|電話|手机|手機|携帯|号码|联系|連絡|致电|拨打"
    r"|전화|연락처|휴대폰|هاتف|جوال|تلفن|फ़?ोन|मोबाइल"
)
_CALL_WORDS = (
    r"\b(?:call|dial|ring|text|reach|contact|messag|answering|appel|joign|joindre|ll[aá]m|chiam|ligu|ruf"
    r"|erreich|kontakt)|звон"
)
_LABELS = r"(?i:office|fax|mobile|cell|home|work|phone)"
_SEPARATOR = r"(?:[ ./-]|\)[ .-]?| ?\(| - )"
_FILLER = (
    r"(?:[^\pL\d]|\\n|[是为はがの는은]|番号|번호|码"
    r"|n(?:o|r|um|umbers?|ummer|úmero|uméro)|s|is|was|are|at|on|to|me|us|or|ist|lautet|est|es|é|è)*$"
)
_phone_cue = pattern_set(
    rf"(?i)(?:{_PHONE_WORDS})\pL*{_FILLER}",
    r"(?i)(?:phone|mobile|cell|contact|fax)[ _-]?(?:number|no\b)[^\d.!?\"]*\"?$",
    rf"(?i)(?:{_CALL_WORDS})\pL*(?:[ -]\pL+){{0,4}} (?:at|on|via|au|al|unter|an|para|по|номеру)[^\pL\d]*$",
    r"(?i)\b(?:call|dial|ring|text|contact|(?:messages?|texts?|calls?|codes?) to)(?: me| us)?[ :*\"']*$",
    r"(?i)\b(?:messages?|texts?|calls?) on (?:my|your) \pL+ $",
    r"(?i)\b(?:my|your|his|her|their|our) (?:new |home |work |office |direct )?number" + _FILLER,
    r"(?im)^[ *-]*(?:office|desk|home|work|direct|ph|mob)[*]*[:.][ *]*\z",
)
_label_after = pattern_set(rf"^[ (-]{{1,3}}{_LABELS}(?:[^ \pL]| ?$)")
_other_number = pattern_set(
    r"(?i)(?:isbn|issn|doi|order|invoice|tracking|serial|part|sku|ticket|\bref|reference|case|\bid)"
    r"(?:[^\pL\d]|number|no|id|is)*$"
)

_EXTENSION = re.compile(r" ?(?:x|ext\.? ?)[0-9]{1,6}")
_NOT_A_PHONE = re.compile(
    r"(?:19|20)\d\d([-./])[01]?\d\1[0-3]?\d(?: .*)?"  # dates, perhaps with the hour
    r"|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d(?: .*)?"
    r"|(?:19|20)\d\d ?[-/ ] ?(?:19|20)\d\d"
    r"|[-+]?\d+\.\d+|\+?\d{1,3}(?:[ .]\d{3})*[ .]000"  # decimals and round sums
    r"|[01 ]+|\d(?: \d\b){2}.*|.*\.\d\..*"  # bits, lists of digits and section numbers
)
_LIST = re.compile(r"\d\d(?: \d\d)+")


def _phone(text: str, start: int, end: int, *, fewest: int, most: int = 15) -> Span | None:
    if _NOT_A_PHONE.fullmatch(text, start, end):
        return None
    while len(digits := compact(text[start:end].replace("(0)", ""))) >= fewest:
        extension = _EXTENSION.match(text, end)
        whole = extension.end() if extension else end
        if len(digits) <= most and stands_alone(text, start, whole):
            key = digits[-KEY_DIGITS:]
            return Span(start, whole, "phone", key, key not in _NOT_PERSONAL and len(set(key)) > 1)
        # The last group may belong to what follows, as in "9am".
        end = max(start, text.rfind(" ", start, end))
    return None


def _by_shape(text: str, start: int, end: int, *, fewest: int = 8, most: int = 15) -> Span | None:
    found = _phone(text, start, end, fewest=fewest, most=most)
    return found if found and not _other_number(words_before(text, start)) else None


def _international(text: str, start: int, end: int) -> Span | None:
    if text.startswith("+1", start):
        return _phone(text, start, end, fewest=11, most=11)
    return _by_shape(text, start, end, fewest=10 if "+" in text[start:end] else 12)


def _national(text: str, start: int, end: int) -> Span | None:
    number = text[start:end]
    mobile = number.startswith(("06", "07"))
    if _LIST.fullmatch(number) and sorted(number.split()) == number.split() and not mobile:
        return None
    return _by_shape(text, start, end, fewest=10, most=12)


def _chinese_mobile(text: str, start: int, end: int) -> Span | None:
    among_chinese = max(text[max(0, start - 10) : end + 10]) >= "一"
    return _by_shape(text, start, end) if among_chinese or end - start > 11 else None


def _by_cue(text: str, start: int, end: int) -> Span | None:
    if _phone_cue(words_before(text, start)) or _label_after(utf8(text[end : end + 12])):
        return _phone(text, start, end, fewest=7 if text[start:end].isdigit() else 6)
    return None


def after_label(text: str, start: int, end: int) -> Span | None:
    """A number that a label in any language announces. It is redacted, and fails no check."""
    found = _by_shape(text, start, end, fewest=6)
    return found and Span(found.start, found.end, "phone", found.key, certain=False)


_ANY_CUE = rf"(?i:{_PHONE_WORDS}|{_CALL_WORDS}|number|office|desk|\b(?:home|work|direct|ph|mob)[*:.])"

DETECTORS = (
    Detector(
        rf"(?:\(?\+|{EDGE}00)[1-9]\d{{0,2}}\)?[ .-]?(?:\(\d{{1,4}}\)[ .-]?)?\d(?:[ .-]?\d){{5,13}}",
        _international,
        gate=r"(?:\+|(?:^|\D)00)[1-9](?:[ .()-]{0,2}\d){6}",
    ),
    Detector(
        rf"(?:(?:\+|{EDGE})[178][ .-]?)?\(\d{{3}}\)[ .-]?\d{{3}}[ .-]?\d\d-?\d\d"
        rf"|(?:\+|{EDGE})(?:1[ .-])?(?:\d{{3}}[.-]\d{{3}}[.-]|[2-9]\d\d \d{{3}}[ -])\d{{4}}"
        r"|\((?:\d\d|0\d{1,4})\) ?\d{3,5}[ -]\d{3,4}",
        _by_shape,
        gate=r"\d\d\)[ .-]?\d{3}|\d{3}(?:[.-]\d{3}[.-]| \d{3}[ -])\d{4}",
    ),
    Detector(
        rf"{EDGE}0[1-9]\d{{0,3}}(?:(?:[ /-]\d{{2,8}}){{1,4}}|(?:\.\d\d){{4}})|{EDGE}0[67]\d{{8,9}}",
        _national,
        gate=r"(?:^|\D[./-]|[^\d./-])0[1-9](?:[ ./-]?\d){8}",
    ),
    Detector(rf"{EDGE}1[3-9]\d(?:\d{{8}}\b|[ -]\d{{4}}[ -]\d{{4}})", _chinese_mobile),
    Detector(
        rf"(?:\+|\(|{EDGE})\d(?:{_SEPARATOR}?\d){{5,15}}",
        _by_cue,
        gate=rf"{_ANY_CUE}(?:[^\d.]|\.\W*(?i:no|nr)\b)*\W*\d(?:{_SEPARATOR}?\d){{5}}|\d\d[ (-]+{_LABELS}",
    ),
)

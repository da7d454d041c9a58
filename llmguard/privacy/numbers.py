"""Cards, IBANs and social security numbers, and what they share with phone numbers."""

import re

from llmguard.privacy.patterns import pattern_set, utf8
from llmguard.privacy.span import EDGE, LEAD, Detector, Span

_CUE_REACH = 60

SEPARATORS = " .-/()+"
_WITHOUT_SEPARATORS = str.maketrans("", "", SEPARATORS)
_DIGITS = re.compile(r"[0-9]+")
# The number goes on, or is part of a word, a decimal, a UUID or a sum of money.
_JOINED_BEFORE = re.compile(rf"(?:{LEAD})\Z|(?P<joined>[0-9A-Za-z$€£¥]|[0-9][.-]|[0-9a-f]{{4}}-)\Z")
_JOINED_AFTER = re.compile(r"[0-9A-Za-z]|[.-][0-9]")

_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}"  # Visa
    r"|(?:5[1-5]|2[2-7])\d{14}"  # Mastercard, Mir
    r"|3[47]\d{13}|3[0689]\d{12,14}"  # American Express, Diners Club
    r"|35\d{14,17}|(?:1800|2131)\d{11}"  # JCB
    r"|(?:6\d|5[06-8]|8[12])\d{14,17}"  # Discover, UnionPay, RuPay, Maestro
    r"|(?:50[123]\d|5[6-8]\d\d|6[37]\d\d|0604)\d{8,11}"  # short Maestro
)
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")
_card_cue = pattern_set(
    r"(?i)(?:card|\bccn?\b|visa|amex|maestro|\bpan\b|karte|cart[eaã]|tarjeta|карт|卡|カード|카드)\D*$"
)
_SSN_WORDS = r"(?i)(?:ssn|\bss ?#|social[ _-]?sec|\bitin\b|my social\b)"
_ssn_cue = pattern_set(_SSN_WORDS + r"\D*$")

_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK|FI|FK|FO|GL|NL|SD",
    19: "MK|SI",
    20: "AT|BA|EE|KZ|LT|LU|MN|XK",
    21: "CH|HR|LI|LV",
    22: "BG|BH|CR|DE|GB|GE|IE|ME|RS|VA",
    23: "AE|GI|IL|IQ|OM|SO|TL",
    24: "AD|CZ|ES|MD|PK|RO|SA|SE|SK|TN|VG",
    25: "LY|PT|ST",
    26: "IR|IS|TR",
    27: "BI|DJ|FR|GR|IT|MC|MR|SM",
    28: "AL|AZ|BY|CY|DO|GT|HN|HU|LB|MA|NI|PL|SV",
    29: "BR|EG|PS|QA|UA",
    30: "JO|KW|MU|YE",
    31: "MT|SC",
    32: "LC",
    33: "RU",
}
_IBAN_SHAPES = "|".join(
    rf"(?:(?i:{countries})|(?:{countries}) )\d\d(?:[ -]?[0-9A-Za-z]){{{length - 4}}}"
    for length, countries in _IBAN_COUNTRIES.items()
)
_LETTER_VALUES = {ord("A") + index: str(10 + index) for index in range(26)}


def compact(number: str) -> str:
    return number.translate(_WITHOUT_SEPARATORS)


def words_before(text: str, start: int) -> bytes:
    return utf8(text[max(0, start - _CUE_REACH) : start])


def starts_alone(text: str, start: int) -> bool:
    if start == 0 or text[start - 1] == " ":
        return True
    before = _JOINED_BEFORE.search(text, max(0, start - 5), start)
    return not (before and before["joined"])


def stands_alone(text: str, start: int, end: int) -> bool:
    return not _JOINED_AFTER.match(text, end) and starts_alone(text, start)


def passes_luhn(digits: str) -> bool:
    codes = digits.encode()
    return (sum(codes[-1::-2]) + sum(codes[-2::-2].translate(_DOUBLED)) - ord("0") * len(codes)) % 10 == 0


def _plain_card(text: str, start: int, end: int) -> Span | None:
    if not stands_alone(text, start, end):
        return None
    digits = compact(text[start:end])
    valid = passes_luhn(digits)
    if valid and _ISSUED.fullmatch(digits):
        return Span(start, end, "card", digits)
    if (valid or len(digits) >= 15) and digits.strip("0") and _card_cue(words_before(text, start)):
        return Span(start, end, "card", digits, certain=valid)
    return None


def _grouped_card(text: str, start: int, end: int) -> Span | None:
    """The groups may run on into an expiry date, or begin with a year or a postcode."""
    groups = [group.span() for group in _DIGITS.finditer(text, start, end)]
    parts = [text[left:right] for left, right in groups]
    for first, last in ((0, 4), (0, 5), (0, 3), (1, 5)):
        digits = "".join(parts[first:last])
        if last > len(parts) or (len(digits) == 12 and len(parts) > 3):
            continue
        if _ISSUED.fullmatch(digits) and passes_luhn(digits) and starts_alone(text, groups[first][0]):
            return Span(groups[first][0], groups[last - 1][1], "card", digits)
    return _plain_card(text, start, groups[:4][-1][1])


def iban_remainder(code: str) -> int:
    return int((code[4:] + code[:4]).translate(_LETTER_VALUES)) % 97


def _valid_iban(text: str, start: int, end: int) -> Span | None:
    code = compact(text[start:end]).upper()
    return Span(start, end, "iban", code) if iban_remainder(code) == 1 else None


def _iban(text: str, start: int, end: int) -> Span | None:
    """With its country's length, even a mistyped one is an account number."""
    code = compact(text[start:end])
    likely = code[:2].isupper() and sum(map(str.isdigit, code)) > 0.7 * len(code)
    mistyped = Span(start, end, "iban", code.upper(), certain=False) if likely else None
    return _valid_iban(text, start, end) or mistyped


def _ssn(text: str, start: int, end: int) -> Span | None:
    if not stands_alone(text, start, end):
        return None
    digits, dashed = compact(text[start:end]), text[start + 3] == "-"
    issued = digits[:3] not in ("000", "666") and digits[3:5] != "00" and digits[5:] != "0000"
    if dashed or _ssn_cue(words_before(text, start)):
        return Span(start, end, "ssn", digits, certain=issued)
    return None if text[start:end].isdigit() else Span(start, end, "ssn", digits, certain=False)


DETECTORS = (
    Detector(
        rf"{EDGE}(?:{_IBAN_SHAPES})\b",
        _iban,
        gate=rf"{EDGE}(?:[A-Z]{{2}} |[A-Za-z]{{2}})\d\d[ -]?\w{{4}}[ -]?\w",
    ),
    Detector(rf"{EDGE}[A-Za-z]{{2}}\d\d(?:[A-Za-z]{{4}})?\d{{10,26}}\b", _valid_iban),
    Detector(rf"{EDGE}\d{{12,19}}", _plain_card),
    Detector(rf"{EDGE}\d{{4}}(?:(?:  ?|[.-]| - )\d{{4,6}}){{2,4}}(?:[ -]\d{{1,3}}\b)?", _grouped_card),
    Detector(rf"{EDGE}\d{{3}}(?:-\d\d-| \d\d |\.\d\d\.)\d{{4}}", _ssn),
    Detector(rf"{EDGE}\d{{9}}\b", _ssn, gate=_SSN_WORDS + r"\D*\d{9}"),
)

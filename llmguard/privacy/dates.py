"""Dates as people write them, so that a date of birth is known again in another spelling."""

import re

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(MONTHS, 1)}

_YEAR = r"(?:19|20)\d\d"
_DAY = r"[0-3]?\d"
_ORDINAL = r"(?:st|nd|rd|th|er|\.)?"
DATE = (
    rf"(?<!\d)(?:{_YEAR}(?:[-/.]|[年년] ?){_DAY}(?:[-/.]|[月월] ?){_DAY}[日일]?"
    rf"|{_DAY}(?:[-/]{_DAY}[-/]|\. ?{_DAY}\. ?)(?:{_YEAR}|\d\d)"
    rf"|{_DAY}{_ORDINAL}[ -](?:of |de )?[^\s\d\"',.-]{{3,12}}\.?,?[ -](?:de )?{_YEAR}"
    rf"|(?i:{'|'.join(_MONTH_NUMBERS)})[a-z]{{0,6}}\.? {_DAY}{_ORDINAL},? {_YEAR})(?!\d)"
)
ANY_DATE = re.compile(DATE)


def key(date: str) -> str:
    """The same for every spelling. Day and month are in no order, since countries differ on it."""
    parts = (
        [date[:4], date[4:6], date[6:]] if date.isdigit() else re.findall(r"\d+|[^\W\d]{3,}", date.lower())
    )
    numbers = [int(part) if part.isdecimal() else _MONTH_NUMBERS.get(part[:3], 0) for part in parts]
    return "-".join(map(str, sorted(numbers)))

"""Numbers, times and lists as people and their programs write them."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

# Gives the format that a cell proves its column to have, such as a decimal comma, if it proves one.
Detector = Callable[[str], str | None]
# Runs a detector over a column, and gives the one format that it found, if any.
ColumnFormat = Callable[[Detector], str | None]

NOTHING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none"})
_TRUTH = {"true": 1.0, "yes": 1.0, "pass": 1.0, "false": 0.0, "no": 0.0, "fail": 0.0}
# Shares are read as fractions, times in seconds and money in dollars.
_PER_WHOLE = {"%": 100, "ms": 1000, "s": 1, "$": 1, "usd": 1}
_GROUPING = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_POINT = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?(e[-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?(e[-+]?\d+)?")

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMPY_STRINGS = re.compile(rf"\[(?:(?:{_STRING})\s*)++\]")

SPREADSHEET_DAYS = (40_000, 55_000)  # the years 2009 to 2050, in a spreadsheet's days
_NOT_A_COUNT = re.compile(r":|[A-Za-z]{2}|\d([-/.])\d\d?\1\d")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    r"(?:,? at |[t ,]+)(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*([ap]m)?"
    r"\s*(?:z|utc|gmt)?\s*([-+]\d\d(?::?\d\d)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
_DAY_MONTH = re.compile(
    r"(?:[a-z]+,? )?(?P<day>\d\d?)[a-z.]*[ -](?P<month>[a-z]{3})[a-z.,]*[ -](?P<year>\d+)"
)
_MONTH_DAY = re.compile(r"(?:[a-z]+,? )?(?P<month>[a-z]{3})[a-z.]* (?P<day>\d\d?)[a-z]*,? (?P<year>\d+)")


def decimal_mark(text: str) -> str | None:
    """The decimal mark that a number proves its writer to use."""
    if _EITHER_MARK.fullmatch(text):
        return None
    point, comma = _WITH_POINT.fullmatch(text), _WITH_COMMA.fullmatch(text)
    return None if bool(point) == bool(comma) else "." if point else ","


def parse_number(text: str, column_format: ColumnFormat, *, trust_point: bool) -> float:
    """Raises ValueError, whose text continues a sentence that starts with the value."""
    text = _GROUPING.sub("", unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-"))
    if text in _TRUTH:
        return _TRUTH[text]
    bare = text.removeprefix("$")
    if unit := next((unit for unit in _PER_WHOLE if bare.endswith(unit)), None):
        bare = bare.removesuffix(unit)
    return _plain_number(bare.strip(), column_format, trust_point) / _PER_WHOLE.get(unit or "", 1)


def _plain_number(text: str, column_format: ColumnFormat, trust_point: bool) -> float:
    mark = decimal_mark(text)
    if _EITHER_MARK.fullmatch(text) and not (trust_point and "." in text):
        mark = column_format(decimal_mark)
        if mark is None:
            whole, fraction = re.split("[.,]", text)
            raise ValueError(f"could be {whole}{fraction} or {whole}.{fraction}0; write it as one of those")
    if mark:
        text = text.replace(".", "").replace(",", ".") if mark == "," else text.replace(",", "")
    try:
        return float(text)
    except ValueError:
        raise ValueError("is not a number") from None


def epoch_seconds(number: float) -> float:
    """A count that would pass the year 5000 as seconds is in milliseconds or a finer unit."""
    for unit in (1, 1e3, 1e6, 1e9):
        if abs(number) < 1e11 * unit:
            return number / unit
    raise ValueError("is not a time")


def time_unit(text: str) -> str | None:
    """Spreadsheets count days from 1900. As seconds, such a column would span a few hours of 1970."""
    whole = re.split("[.,]", text)[0]
    if not whole.isdecimal():
        return None
    return "days" if SPREADSHEET_DAYS[0] <= float(whole) < SPREADSHEET_DAYS[1] else "seconds"


def spreadsheet_seconds(days: float) -> float:
    return round((days - 25_569) * 86_400, 3)


def is_date(text: str) -> bool:
    return _NOT_A_COUNT.search(text) is not None and text.strip().lower() not in NOTHING


def date_order(text: str) -> str | None:
    """Which of day and month a date proves to come first."""
    if not (match := _YEAR_LAST.match(text)):
        return None
    return "day" if int(match[1]) > 12 else "month" if int(match[3]) > 12 else None


def parse_time(text: str, column_format: ColumnFormat) -> float:
    """Unix seconds. A time with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        iso = _as_iso(" ".join(text.lower().split()), column_format)
        try:
            moment = datetime.fromisoformat(iso)
        except ValueError:
            raise ValueError("is not a time; write it as 2027-01-31T09:30:00Z or in Unix seconds") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _as_iso(text: str, column_format: ColumnFormat) -> str:
    clock = ""
    if match := _CLOCK.search(text[:100]):
        hour, minute, second, fraction, half, zone = match.groups("")
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
        clock, text = f"T{hours:02}:{minute}:{second or '00'}{fraction}{zone}", text[: match.start()]
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = match.groups()
    elif match := _YEAR_LAST.fullmatch(text):
        day, mark, month, year = match.groups()
        order = (
            "day" if mark == "." or int(day) == int(month) else column_format(date_order) or date_order(text)
        )
        if order is None:
            raise ValueError("could have the day or the month first; write dates as 2027-01-31")
        if order == "month":
            day, month = month, day
    elif (match := _DAY_MONTH.fullmatch(text) or _MONTH_DAY.fullmatch(text)) and match["month"] in _MONTHS:
        year, month, day = match["year"], str(_MONTHS.index(match["month"]) + 1), match["day"]
    else:
        return ""
    return f"{'20' * (len(year) == 2)}{year}-{month:0>2}-{day:0>2}{clock}"


def parse_literal(text: Any) -> Any:
    """The list or mapping that a cell spells in JSON or as Python prints it, else the cell. Runs no code."""
    bare = text.strip() if isinstance(text, str) else ""
    if bare[:1] + bare[-1:] not in ("[]", "{}"):
        return text
    try:
        return json.loads(bare, strict=False)
    except (ValueError, RecursionError):
        pass
    if _NUMPY_STRINGS.fullmatch(bare):  # Python would join strings that have no comma between them
        bare = f"[{', '.join(re.findall(_STRING, bare))}]"
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(bare)
        return json.loads(json.dumps(value))  # no tuples or sets
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    # A spreadsheet or pandas turns the id 7 into 7.0.
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return json.dumps(int(value) if whole else value, ensure_ascii=False)


def inner_text(value: dict[str, Any], names: tuple[str, ...]) -> str:
    """The text that an object holds under one of the names or as its only value; else the whole as JSON."""
    inner = [text for key, text in value.items() if key.lower() in names or len(value) == 1]
    return inner[0] if len(inner) == 1 and isinstance(inner[0], str) else as_text(value)

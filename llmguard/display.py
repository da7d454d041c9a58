"""How numbers and times are written for people: on pages, in terminals, in reports and in messages."""

import time
from datetime import UTC, datetime

from llmguard.periods import DAY, HOUR, MINUTE

UNKNOWN = "–"


def date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"


def when(seconds: float, precise: bool = False) -> str:
    """A moment in UTC, to the minute, or to the second if `precise`."""
    return datetime.fromtimestamp(seconds, UTC).strftime(f"%Y-%m-%d %H:%M{':%S' if precise else ''} UTC")


def duration(seconds: float | None) -> str:
    """In the largest unit that fits twice, rounded for a glance."""
    if seconds is None:
        return UNKNOWN
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in (("days", DAY), ("h", HOUR), ("min", MINUTE)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def latency(seconds: float | None) -> str:
    """With enough digits to compare two response times."""
    if seconds is None:
        return UNKNOWN
    return f"{seconds:.2f} s" if abs(seconds) >= 1 else f"{seconds * 1000:.1f} ms"


def ago(seconds: float) -> str:
    passed = time.time() - seconds
    return "just now" if passed < 10 else f"{duration(passed)} ago"


def number(value: float | None, decimals: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{decimals}f}"


def signed(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:+z.2f}"


def count(amount: int, noun: str) -> str:
    """`1 case`, `1,200 cases`."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def percent(share: float | None, decimals: int = 0) -> str:
    """Never rounds up to 100%, which would hide one failure in thousands."""
    if share is None:
        return UNKNOWN
    return f"{min(share, 1 - 10 ** -(decimals + 2)) if share < 1 else share:.{decimals}%}"


def dollars(amount: float | None) -> str:
    """In cents, or in millionths of a dollar under ten cents, since one call often costs less than a cent."""
    if amount is None:
        return UNKNOWN
    if not 1e-6 <= amount < 0.1:
        return f"${amount:,.2f}"
    return f"${amount:.6f}".rstrip("0").ljust(len("$0.00"), "0")

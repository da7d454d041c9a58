"""How times and numbers are written on pages. Each function is a template filter of the same name."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

UNKNOWN = "–"


def when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def field_time(seconds: float | None) -> str:
    """As a `datetime-local` input takes it."""
    return "" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def step(seconds: int) -> str:
    return {60: "a minute", 3_600: "an hour", 86_400: "a day"}.get(seconds) or duration(seconds)


def ago(seconds: float) -> str:
    passed = time.time() - seconds
    return "just now" if passed < 10 else f"{duration(passed)} ago"


def number(value: float | None, decimals: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{decimals}f}"


def signed(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:+z.2f}"


def percent(share: float | None, decimals: int = 0) -> str:
    return UNKNOWN if share is None else f"{share:.{decimals}%}"


def dollars(amount: float | None) -> str:
    return UNKNOWN if amount is None else f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def snippet(text: str, length: int = 160) -> str:
    return " ".join(text[:length].split()) + ("…" if len(text) > length else "")


def pretty(value: object) -> str:
    """Indented JSON. Text, such as a tool call's malformed arguments, stays as it is."""
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value)).decode()


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (when, field_time, duration, step, ago, number, signed, percent, dollars, snippet, pretty)
}

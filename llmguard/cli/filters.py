"""Flags that choose stored exchanges, and the ages and dates that they take."""

import re
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from llmguard.periods import DAY, HOUR, MINUTE, WEEK

if TYPE_CHECKING:
    from llmguard.store.filters import ExchangeFilter

_SECONDS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw]?)")


def parse_age(text: str) -> float:
    """In seconds."""
    if not (match := _AGE.fullmatch(text.strip())):
        raise BadParameter("give days, or a number with a unit: 90s, 15m, 12h, 7d or 4w")
    return float(match[1]) * _SECONDS[match[2] or "d"]


def parse_moment(text: str) -> float:
    """In Unix seconds, from an age, a date and time (UTC unless it says otherwise) or Unix seconds."""
    text = text.strip()
    if re.fullmatch(r"\d{9,}(\.\d+)?", text):
        return float(text)
    try:
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        if not _AGE.fullmatch(text):
            raise BadParameter(
                "give an age, such as 12h or 7d, or a date, such as 2027-01-31T09:00"
            ) from None
        return time.time() - parse_age(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


App = Annotated[str | None, Option(help="Only this app's exchanges.")]
Model = Annotated[str | None, Option(help="Only the exchanges that this model answered.")]
Tags = Annotated[list[str] | None, Option(help="Only exchanges with this tag. Repeat it to require several.")]
Since = Annotated[
    float | None, Option(parser=parse_moment, metavar="WHEN", help="From this age (7d) or UTC date on.")
]
Until = Annotated[float | None, Option(parser=parse_moment, metavar="WHEN", help="Before this age or date.")]
Check = Annotated[str | None, Option(help="Only exchanges that failed this check, or `any`.")]


def exchange_filter(
    app: App, model: Model, tags: Tags, since: Since, until: Until, check: Check
) -> "ExchangeFilter":
    from llmguard.store.filters import ExchangeFilter

    if since is not None and until is not None and since >= until:
        raise BadParameter("--since must be earlier than --until, as in --since 7d --until 1d")
    return ExchangeFilter(app=app, model=model, tags=tuple(tags or ()), since=since, until=until, check=check)

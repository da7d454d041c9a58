"""The filters that templates use, each under its function's name."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

from llmguard import display
from llmguard.config.judge import Marker
from llmguard.judge.context import without_context
from llmguard.periods import DAY, HOUR, MINUTE

# An imported macro cannot see the settings of its page.
context_markers: ContextVar[Sequence[Marker]] = ContextVar("context_markers", default=())


def when(seconds: float) -> str:
    return display.when(seconds, precise=True)


def field_time(seconds: float | None) -> str:
    """As a `datetime-local` input takes it."""
    return "" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M}"


def step(seconds: int) -> str:
    return {MINUTE: "a minute", HOUR: "an hour", DAY: "a day"}.get(seconds) or display.duration(seconds)


def snippet(text: str, length: int = 160) -> str:
    return " ".join(text[:length].split()) + ("…" if len(text) > length else "")


def question_line(text: str) -> str:
    return snippet(without_context(text, context_markers.get()) or text)


def pretty(value: object) -> str:
    """Indented JSON. Text, such as a tool call's malformed arguments, stays as it is."""
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value)).decode()


def readable(value: object) -> str:
    """A field of a case: a plain message as its text, a list of texts as lines, and the rest as JSON."""
    if isinstance(value, dict) and value.keys() == {"role", "content"}:
        return str(value["content"])
    if isinstance(value, list | tuple) and all(isinstance(member, str) for member in value):
        return "\n".join(value)
    return pretty(value)


_FUNCTIONS: tuple[Callable[..., str], ...] = (
    *(display.ago, display.dollars, display.duration, display.number, display.percent, display.signed),
    *(field_time, pretty, question_line, readable, snippet, step, when),
)
FILTERS = {function.__name__: function for function in _FUNCTIONS}

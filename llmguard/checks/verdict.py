"""What a check returns."""

from typing import Final

from msgspec import Struct

UNSURE: Final = "cannot tell: "


class Verdict(Struct, frozen=True, gc=False):
    passed: bool | None  # None: skipped
    value: float | None
    reason: str | None = None


PASS: Final = Verdict(True, 1.0)


def fail(reason: str, value: float = 0.0) -> Verdict:
    """The reason says what was found and where. A value above 0 gives partial credit."""
    if not 0 <= value <= 1:
        raise ValueError("a check's value runs from 0 to 1")
    return Verdict(False, float(value), str(reason))


def skip(reason: str) -> Verdict:
    """The check does not apply, or needs evidence that the exchange lacks. No rule blocks on it."""
    return Verdict(None, None, str(reason))


def unsure(reason: str) -> Verdict:
    """A skip for something that may be harmful. An enforcing rule treats the answer as unchecked."""
    return skip(UNSURE + reason)


NO_TEXT_DUE: Final = skip("the turn is a tool call or an image, or is not finished")

"""What a check returns."""

from typing import Final

from msgspec import Struct

UNSURE: Final = "cannot tell: "


class CheckResult(Struct, frozen=True, gc=False):
    passed: bool | None  # None: skipped
    value: float | None
    reason: str | None = None


PASS: Final = CheckResult(True, 1.0)


def fail(reason: str, value: float = 0.0) -> CheckResult:
    """The reason says what was found and where. A value above 0 gives partial credit."""
    if not 0 <= value <= 1:
        raise ValueError("a check's value runs from 0 to 1")
    return CheckResult(False, float(value), str(reason))


def skip(reason: str) -> CheckResult:
    """The check does not apply, or needs evidence that the exchange lacks. No rule blocks on it."""
    return CheckResult(None, None, str(reason))


def unsure(reason: str) -> CheckResult:
    """A skip for something that may be harmful. An enforcing rule treats the answer as unchecked."""
    return skip(UNSURE + reason)


NO_TEXT_DUE: Final = skip("the turn is a tool call or an image, or is not finished")

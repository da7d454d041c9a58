"""One verdict on one answer, from a check, the judge, a reviewer or a user."""

from typing import Literal

from msgspec import Struct

Source = Literal["check", "judge", "human", "user"]
Status = Literal["scored", "skipped", "failed"]
Scale = tuple[float, float]  # a rubric's lowest and highest level


def to_points(value: float, scale: Scale | None) -> float:
    """A value from 0 to 1 on a rubric's own scale, which is how people see it."""
    return scale[0] + value * scale_width(scale) if scale else value


def from_points(points: float, scale: Scale | None) -> float:
    return (points - scale[0]) / scale_width(scale) if scale else points


def scale_width(scale: Scale | None) -> float:
    """Turns a difference between values into a difference in points."""
    return scale[1] - scale[0] if scale else 1


class Score(Struct, frozen=True, gc=False, omit_defaults=True, cache_hash=True):
    """Only a `scored` one has a value and enters an average; `failed` means that scoring itself failed."""

    name: str
    source: Source
    status: Status
    value: float | None  # 0 to 1, higher is better
    passed: bool | None
    reason: str | None
    version: str = ""  # of the check or rubric; scores of different versions are never pooled
    judge: str = ""  # the judge model, or the reviewer's name
    scale: tuple[int, int] | None = None  # the rubric's lowest and highest level
    quotes: tuple[str, ...] = ()  # the passages of the answer that the judge found at fault

    @property
    def points(self) -> float | None:
        return None if self.value is None else to_points(self.value, self.scale)

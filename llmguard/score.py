"""One verdict on one answer, from a check, the judge, a reviewer or a user."""

from typing import Literal

from msgspec import Struct

Source = Literal["check", "judge", "human", "user"]
Status = Literal["scored", "skipped", "failed"]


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

    @property
    def points(self) -> float | None:
        """The value on the rubric's own scale, which is how people see it."""
        if self.value is None or self.scale is None:
            return self.value
        low, high = self.scale
        return low + self.value * (high - low)

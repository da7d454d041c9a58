"""What an app may post as feedback."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from llmguard.feedback.implicit import ABANDONMENT, REGENERATION
from llmguard.score import from_points
from llmguard.store.feedback import NAME

Id = Annotated[str, Meta(max_length=512)]
_TAKEN = (REGENERATION[True].name, ABANDONMENT[True].name)


class Given(Struct, forbid_unknown_fields=True):
    """Feedback as the app posts it."""

    id: Id = ""
    thumb: Literal["up", "down"] | None = None
    score: float | None = None
    scale: tuple[float, float] = (1, 5)
    comment: Annotated[str, Meta(max_length=10_000)] | None = None
    conversation: Id = ""  # its id, that of any of its calls, or its session
    name: str = NAME  # any other names an outcome of the whole conversation

    def __post_init__(self) -> None:
        if bool(self.id) == bool(self.conversation):
            raise ValueError("give either the `id` of an answer or a `conversation`")
        if not re.fullmatch(r"[\w-]{1,64}", self.name):
            raise ValueError("`name` is one word of at most 64 letters, digits, - and _, such as `resolved`")
        if self.name in _TAKEN:
            raise ValueError(f"the name `{self.name}` is taken by a signal of llmguard's own")
        low, high = self.scale
        self.comment = (self.comment or "").strip() or None
        if self.thumb and self.score is not None:
            raise ValueError("give `thumb` or `score`, not both")
        if not (self.thumb or self.comment) and self.score is None:
            raise ValueError("give a `thumb`, a `score` or a `comment`")
        if not -1e9 < low < high < 1e9:
            raise ValueError("`scale` is the worst score and then the best, such as [0, 10]")
        if self.score is not None and not low <= self.score <= high:
            raise ValueError(f"`score` is outside [{low:g}, {high:g}]; give your own range as `scale`")

    @property
    def value(self) -> float | None:
        if self.thumb:
            return float(self.thumb == "up")
        return None if self.score is None else from_points(self.score, self.scale)

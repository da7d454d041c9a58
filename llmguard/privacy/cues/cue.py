"""A label, and how to read the value that it announces."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from llmguard.privacy.span import Span


class Cue(Struct, frozen=True):
    label: str  # an RE2 pattern
    # Takes the text and the label's start and end. It may look only a bounded way from the label.
    read: Callable[[str, int, int], Iterable[Span]]
    # Finds the value in a short reply to a turn that holds the label.
    read_reply: Callable[[str], Iterable[Span]] | None = None
    question: str = ""  # how that turn asks, if not with the label

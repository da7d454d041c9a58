"""Recognises a prompt of a known template in a microsecond or two, from the text of an earlier one.

The text stays in memory: only a template's hashes are ever stored.
"""

from math import inf

from llmguard.capture.prompts.pieces import VALUES, VARIES, Parsed, value_spans
from llmguard.capture.prompts.template import Comparison, Template

EDGE_CHARS = 24  # characters compared at each end of a gap
STABLE_RUN = 12  # different fillings with the same edge, after which that edge may be a new instruction
REPEAT_WEIGHT = 1 / 16  # how much a repeat of the same filling adds to a run

_is_value = VALUES.fullmatch


class Edge:
    """One end of a gap, and for how many fillings it has been the same."""

    __slots__ = ("chars", "first", "run")

    def __init__(self) -> None:
        self.restart("\0", "")

    def restart(self, chars: str, text: str) -> None:
        self.chars, self.first, self.run = chars, text, 0.0

    def take_stable(self) -> str:
        """The first prompt of the current run, if the run is long enough. Each run is reported once."""
        if self.run < STABLE_RUN:
            return ""
        self.run = -inf
        return self.first


class Gap:
    """Free text. An instruction added at either end of it shows only as an edge that stops varying."""

    __slots__ = ("head", "length", "tail")

    def __init__(self) -> None:
        self.head, self.tail, self.length = Edge(), Edge(), 0

    def has_stable_edge(self, text: str, start: int, end: int) -> bool:
        head, tail = self.head, self.tail
        step = 1 if end - start != self.length else REPEAT_WEIGHT
        self.length = end - start
        if text.startswith(head.chars, start):
            head.run += step
        else:
            head.restart(text[start : start + EDGE_CHARS] or "\0", text)
        if text.endswith(tail.chars, start, end):
            tail.run += step
        else:
            tail.restart(text[end - EDGE_CHARS : end] or "\0", text)
        return head.run >= STABLE_RUN or tail.run >= STABLE_RUN


class Matcher:
    """A first literal, then pairs of a variable part (a Gap, or None for one value) and a literal."""

    __slots__ = ("first", "pieces", "size", "stable_gap", "steps", "template")

    def __init__(self, template: Template, text: str, parsed: Parsed) -> None:
        self.template, self.pieces = template, template.pieces
        self.stable_gap: tuple[Gap, int, int] | None = None  # set by `matches`, for the caller to check
        holes: list[tuple[int, int, Gap | None]] = []
        last = 0
        for segment in Comparison(template, parsed.pieces, parsed.words).segments:
            span = parsed.spans[segment.position]
            if segment.ours.gap:
                holes.append((last, span[0], Gap()))
            if segment.ours.exact == VARIES and segment.ours.values:
                holes += [(start, end, None) for start, end in value_spans(text, span)]
            last = span[1]
        ends = [start for start, _, _ in holes] + [len(text)]
        self.first = text[: ends[0]]
        self.steps = [(gap, text[start:end]) for (_, start, gap), end in zip(holes, ends[1:], strict=True)]
        self.size = len(self.first) + sum(len(literal) for _, literal in self.steps)

    def matches(self, text: str) -> bool:
        if not text.startswith(self.first):
            return False
        at, left = len(self.first), len(self.steps)
        for gap, literal in self.steps:
            left -= 1
            end = text.find(literal, at) if left else len(text) - len(literal)
            if end < at or not (left or text.endswith(literal)):
                return False
            if gap is None:
                # A short literal, such as a comma, may also stand within the value.
                if not _is_value(text, at, end):
                    value = VALUES.match(text, at)
                    if value is None or not text.startswith(literal, end := value.end()):
                        return False
            elif gap.has_stable_edge(text, at, end):
                self.stable_gap = gap, at, end
            at = end + len(literal)
        return at == len(text)

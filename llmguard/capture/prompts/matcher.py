"""Recognises a template's fillings in a microsecond or two, from the literal text of one of them.

The text stays in memory: only a template's hashes are ever stored.
"""

from math import inf

from llmguard.capture.prompts.pieces import VALUES, VARIES, Parsed, value_spans
from llmguard.capture.prompts.template import Comparison, Template

EDGE = 24  # characters compared at each end of a gap
STEADY = 12  # different fillings with the same edge, after which that edge may be a new instruction
REPEAT = 1 / 16  # what the same filling again counts for

_is_value = VALUES.fullmatch


class Edge:
    """One end of a gap, and for how many fillings it has been the same."""

    __slots__ = ("chars", "first", "run")

    def __init__(self) -> None:
        self.restart("\0", "")

    def restart(self, chars: str, text: str) -> None:
        self.chars, self.first, self.run = chars, text, 0.0

    def take_steady(self) -> str:
        """The filling since which it has been the same, if long enough. It is given once for each run."""
        if self.run < STEADY:
            return ""
        self.run = -inf
        return self.first


class Gap:
    """Free text. An instruction added at either end of it shows only as an edge that stops varying."""

    __slots__ = ("head", "length", "tail")

    def __init__(self) -> None:
        self.head, self.tail, self.length = Edge(), Edge(), 0

    def has_settled(self, text: str, start: int, end: int) -> bool:
        head, tail = self.head, self.tail
        step = 1 if end - start != self.length else REPEAT
        self.length = end - start
        if text.startswith(head.chars, start):
            head.run += step
        else:
            head.restart(text[start : start + EDGE] or "\0", text)
        if text.endswith(tail.chars, start, end):
            tail.run += step
        else:
            tail.restart(text[end - EDGE : end] or "\0", text)
        return head.run >= STEADY or tail.run >= STEADY


class Matcher:
    """A first literal, then pairs of a variable part (a Gap, or None for one value) and a literal."""

    __slots__ = ("first", "pieces", "settled", "size", "steps", "template")

    def __init__(self, template: Template, text: str, parsed: Parsed) -> None:
        self.template, self.pieces = template, template.pieces
        self.settled: tuple[Gap, int, int] | None = None  # set by `matches`, for the caller to look into
        holes: list[tuple[int, int, Gap | None]] = []
        last = 0
        for stretch in Comparison(template, parsed.pieces, parsed.words).stretches:
            span = parsed.spans[stretch.position]
            if stretch.ours.gap:
                holes.append((last, span[0], Gap()))
            if stretch.ours.exact == VARIES and stretch.ours.values:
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
            elif gap.has_settled(text, at, end):
                self.settled = gap, at, end
            at = end + len(literal)
        return at == len(text)

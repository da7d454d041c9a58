"""The stable part of a prompt, and how another prompt differs from it."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from llmguard.capture.prompts.pieces import VARIES, Piece

STABLE = 3  # once a template has had this many requests, a small change counts as an edit
ESTABLISHED = 20  # and after this many, so does a large one
SMALL_CHANGE = 300  # characters


class Template(Struct):
    name: str
    app: str
    pieces: list[Piece]
    words: frozenset[int]
    created: float = field(name="born")  # Unix seconds
    seen: int = 1  # requests, up to ESTABLISHED
    has_passages: bool = False  # one of its gaps is filled with retrieved text


class Segment(NamedTuple):
    """A piece that both sides have, and what lies between it and the last such piece."""

    missing: Sequence[Piece]  # the template's
    extra: Sequence[Piece]  # the prompt's
    ours: Piece
    theirs: Piece
    position: int  # of `theirs`

    @property
    def open(self) -> bool:
        """Whether the template expects free text here."""
        return self.ours.gap or any(piece.gap for piece in self.missing)

    @property
    def between_gaps(self) -> bool:
        return self.ours.gap and any(piece.gap for piece in self.missing)

    @property
    def replacements(self) -> Sequence[Piece]:
        """The extra pieces that replace missing ones, without those that only fill a neighbouring gap."""
        if not self.open:
            return self.extra
        count = len(self.missing)
        return self.extra[:count] if self.ours.gap else self.extra[-count:]

    @property
    def changed(self) -> Sequence[Piece]:
        return self.missing if self.open else [*self.missing, *self.extra]

    @property
    def refilled(self) -> bool:
        """Whether one sentence differs only because a name in it does not look like a name."""
        if len(self.missing) != 1 or len(self.extra) != 1:
            return False
        old, new = self.missing[0], self.extra[0]
        return old.values != new.values if old.exact == VARIES else old.personal and new.personal


def _size(pieces: Iterable[Piece]) -> int:
    return sum(piece.size for piece in pieces)


def _common(ours: Sequence[Piece], theirs: Sequence[Piece]) -> list[tuple[int, int]]:
    """The longest run of pieces that both have in the same order, in n log n."""
    places: defaultdict[int, deque[int]] = defaultdict(deque)
    for index, piece in enumerate(theirs):
        places[piece.shape].append(index)
    pairs = [(i, places[piece.shape].popleft()) for i, piece in enumerate(ours) if places.get(piece.shape)]
    ends: list[int] = []
    lengths = []
    for _, index in pairs:
        lengths.append(length := bisect_left(ends, index))
        ends[length : length + 1] = [index]
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(run):
            run.append(pair)
    return run[::-1]


def similarity(one: frozenset[int], other: frozenset[int]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)


class Comparison:
    def __init__(self, template: Template, pieces: Sequence[Piece], words: frozenset[int]) -> None:
        self.template = template
        self.segments = []
        i = j = 0
        for ours, theirs in _common(template.pieces, pieces):
            found = Segment(
                template.pieces[i:ours], pieces[j:theirs], template.pieces[ours], pieces[theirs], theirs
            )
            self.segments.append(found)
            i, j = ours + 1, theirs + 1
        self.changes = [segment for segment in self.segments if segment.changed and not segment.refilled]
        self.shared = _size(segment.ours for segment in self.segments)
        self.differing = _size(piece for segment in self.changes for piece in segment.changed)
        self.is_edit = self._is_edit()
        alike = (
            self.shared >= 0.4 * (self.shared + self.differing / 2) > 0
            or similarity(template.words, words) >= 0.5
        )
        # Passages can outweigh the instructions around them many times over.
        self.related = alike or (not self.is_edit and self.shared >= 25)

    @property
    def places(self) -> list[int]:
        """Where sentences were replaced by others."""
        return [segment.ours.shape for segment in self.changes if segment.missing and segment.extra]

    def _is_edit(self) -> bool:
        is_recent = self.template.seen < ESTABLISHED
        closed = [piece for segment in self.changes if not segment.open for piece in segment.changed]
        changed_values = [s.ours for s in self.segments if VARIES != s.ours.exact != s.theirs.exact != VARIES]
        # A new template's second user, or second set of passages, changes many pieces at once.
        if is_recent and any(piece.data or piece.personal for piece in (*closed, *changed_values)):
            return False
        # A sentence between two gaps may be a passage that came up twice.
        reliable = [
            p for s in self.changes if not (is_recent and s.between_gaps) for p in s.changed if not p.data
        ]
        if reliable and _size(piece for piece in reliable if piece.command) >= 0.3 * self.differing:
            return True
        if self.template.seen < STABLE:
            return False
        if any(piece.command and not piece.personal and not piece.data for piece in changed_values):
            return True  # as from "at most 100 words" to "at most 50 words"
        other_changes = _size(piece for piece in closed if not piece.data)
        if is_recent:
            return 0 < other_changes < SMALL_CHANGE
        return other_changes > 0 or (len(closed) <= 2 and any(piece.command for piece in closed))

    def generalised(self) -> list[Piece]:
        """What both have, with a gap wherever they differ."""
        return [
            replace(
                segment.ours,
                exact=segment.ours.exact if segment.ours.exact == segment.theirs.exact else VARIES,
                gap=bool(segment.missing or segment.extra) or segment.ours.gap or segment.theirs.gap,
            )
            for segment in self.segments
        ]

    def edited(self) -> list[Piece]:
        """The prompt as a new template, which keeps the old one's gaps and variable values."""
        pieces: list[Piece] = []
        for segment in self.segments:
            varied = any(piece.exact == VARIES for piece in segment.missing)
            for piece in segment.replacements:
                exact = VARIES if varied and piece.values else piece.exact
                pieces.append(replace(piece, exact=exact, gap=segment.open))
            exact = VARIES if segment.ours.exact == VARIES else segment.theirs.exact
            pieces.append(replace(segment.theirs, exact=exact, gap=segment.open))
        return pieces

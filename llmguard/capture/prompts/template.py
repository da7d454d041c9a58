"""The stable part of a prompt, and how another prompt differs from it."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from llmguard.capture.prompts.pieces import VARIES, Piece

SETTLED = 3  # requests after which a small change is an edit
ESTABLISHED = 20  # and after which a large one is
SMALL_CHANGE = 300  # characters


class Template(Struct):
    name: str
    app: str
    pieces: list[Piece]
    words: frozenset[int]
    born: float
    seen: int = 1  # requests, up to ESTABLISHED


class Stretch(NamedTuple):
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
    def island(self) -> bool:
        return self.ours.gap and any(piece.gap for piece in self.missing)

    @property
    def replacements(self) -> Sequence[Piece]:
        """What stands where the missing pieces stood, as opposed to filling a gap beside them."""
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


def likeness(one: frozenset[int], other: frozenset[int]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)


class Comparison:
    def __init__(self, template: Template, pieces: Sequence[Piece], words: frozenset[int]) -> None:
        self.template = template
        self.stretches = []
        i = j = 0
        for ours, theirs in _common(template.pieces, pieces):
            found = Stretch(
                template.pieces[i:ours], pieces[j:theirs], template.pieces[ours], pieces[theirs], theirs
            )
            self.stretches.append(found)
            i, j = ours + 1, theirs + 1
        self.changes = [stretch for stretch in self.stretches if stretch.changed and not stretch.refilled]
        self.shared = _size(stretch.ours for stretch in self.stretches)
        self.differing = _size(piece for stretch in self.changes for piece in stretch.changed)
        self.is_edit = self._is_edit()
        alike = (
            self.shared >= 0.4 * (self.shared + self.differing / 2) > 0
            or likeness(template.words, words) >= 0.5
        )
        # Passages can outweigh the instructions around them many times over.
        self.related = alike or (not self.is_edit and self.shared >= 25)

    @property
    def places(self) -> list[int]:
        """Where sentences were replaced by others."""
        return [stretch.ours.shape for stretch in self.changes if stretch.missing and stretch.extra]

    def _is_edit(self) -> bool:
        young = self.template.seen < ESTABLISHED
        closed = [piece for stretch in self.changes if not stretch.open for piece in stretch.changed]
        revalued = [s.ours for s in self.stretches if VARIES != s.ours.exact != s.theirs.exact != VARIES]
        # The first other user or passages that a template meets change many things at once.
        if young and any(piece.data or piece.personal for piece in (*closed, *revalued)):
            return False
        # A sentence between two gaps may be a passage that came up twice.
        firm = [p for s in self.changes if not (young and s.island) for p in s.changed if not p.data]
        if firm and _size(piece for piece in firm if piece.command) >= 0.3 * self.differing:
            return True
        if self.template.seen < SETTLED:
            return False
        if any(piece.command and not piece.personal and not piece.data for piece in revalued):
            return True  # as from "at most 100 words" to "at most 50 words"
        loose = _size(piece for piece in closed if not piece.data)
        if young:
            return 0 < loose < SMALL_CHANGE
        return loose > 0 or (len(closed) <= 2 and any(piece.command for piece in closed))

    def generalised(self) -> list[Piece]:
        """What both have, with a gap wherever they differ."""
        return [
            replace(
                stretch.ours,
                exact=stretch.ours.exact if stretch.ours.exact == stretch.theirs.exact else VARIES,
                gap=bool(stretch.missing or stretch.extra) or stretch.ours.gap or stretch.theirs.gap,
            )
            for stretch in self.stretches
        ]

    def edited(self) -> list[Piece]:
        """The prompt as a new template, which knows what the old one knew about where values go."""
        pieces: list[Piece] = []
        for stretch in self.stretches:
            varied = any(piece.exact == VARIES for piece in stretch.missing)
            for piece in stretch.replacements:
                exact = VARIES if varied and piece.values else piece.exact
                pieces.append(replace(piece, exact=exact, gap=stretch.open))
            exact = VARIES if stretch.ours.exact == VARIES else stretch.theirs.exact
            pieces.append(replace(stretch.theirs, exact=exact, gap=stretch.open))
        return pieces

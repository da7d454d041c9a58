"""The templates seen so far: finds the one that a prompt fills, or makes a new one."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2s

from msgspec.structs import replace

from llmguard.capture.prompts.matcher import Gap, Matcher
from llmguard.capture.prompts.pieces import Parsed, Piece, is_command, parse
from llmguard.capture.prompts.template import ESTABLISHED, SETTLED, Comparison, Template, likeness

MAX_TEMPLATES = 200
MAX_STRANGERS = 20  # templates seen only once, past which a new one has no name until it comes again
MATCHERS_EACH = 4
MATCHER_CHARACTERS = 4_000_000
RIVALS = 8  # versions in an hour that differ in the same place, which is then taken for a slot
INDEX = 16  # characters by which matchers are filed
STUDY_SHARE, STUDY_BURST = 0.02, 1.0  # of the time, and seconds at once, that unknown prompts may take


class Library:
    def __init__(self) -> None:
        self.templates: dict[str, Template] = {}
        self.unsaved = False
        self._stored: set[str] = set()  # names that the store is known to have had
        self._matchers: dict[str, list[Matcher]] = {}
        self._lock = threading.Lock()  # `merge` runs on another thread; known prompts need no lock
        self._studied_until = 0.0

    def find(self, text: str) -> Template | None:
        """None for a prompt that cannot be named yet, amid a flood of unrelated ones."""
        matchers = self._matchers
        for filed in (matchers.get(text[:INDEX]), matchers.get("")):
            for matcher in filed or ():
                if matcher.matches(text):
                    template = matcher.template
                    if template.seen < ESTABLISHED:
                        template.seen += 1
                        self.unsaved = True
                    if settled := matcher.settled:
                        matcher.settled = None
                        return self._slowly(self._look_again, text, template, *settled) or template
                    return template
        return self._slowly(self._study, text)

    def _slowly(self, work: Callable[..., Template | None], text: str, *details: object) -> Template | None:
        """Parsing a prompt costs a hundred times as much as knowing it, so it has a share of the time."""
        now, began = time.monotonic(), time.thread_time()
        if self._studied_until > now:
            return None
        parsed = parse(text)
        with self._lock:
            found = work(text, parsed, *details)
        cost = (time.thread_time() - began) / STUDY_SHARE
        self._studied_until = max(self._studied_until, now - STUDY_BURST / STUDY_SHARE) + cost
        return found

    def merge(self, stored: Iterable[Template]) -> list[Template]:
        """Takes in what the store has, whose names win, and returns all that it should have."""
        with self._lock:
            self.unsaved = False
            theirs = {template.name: template for template in stored}
            news = [
                t for name, t in theirs.items() if name not in self.templates and name not in self._stored
            ]
            for mine in list(self.templates.values()):
                if same := theirs.get(mine.name):
                    mine.app, mine.born, mine.words = same.app, same.born, same.words
                    _absorb(mine, same)
                elif mine.name in self._stored:
                    self._forget(mine)
                elif best := _best(_relatives(news, mine.pieces, mine.words)):
                    mine.app = best.template.app
                    if not best.is_edit:
                        _absorb(best.template, mine)
                        self._forget(mine)
            self.templates |= {template.name: template for template in news}
            self._stored = set(theirs)
            self._evict()
            crowded = self._crowded()
            return [
                replace(t) for t in self.templates.values() if t.seen > 1 or not crowded or t.name in theirs
            ]

    def _study(self, text: str, parsed: Parsed) -> Template | None:
        relatives = _relatives(self.templates.values(), parsed.pieces, parsed.words)
        best = _best(relatives)
        filled = best and (self._fold(best, relatives) if best.is_edit else best.template)
        named: Template | None
        if filled:
            named = template = filled
            pieces = Comparison(template, parsed.pieces, parsed.words).generalised()
            self.unsaved |= pieces != template.pieces or template.seen < ESTABLISHED
            template.pieces, template.seen = pieces, min(template.seen + 1, ESTABLISHED)
        elif best:
            template = self._add(best.edited(), parsed.words, best.template.app)
            # One request of each does not tell an edit from a slot, so this name waits for a second.
            named = best.template if best.template.seen == 1 and best.places else template
        else:
            template = self._add(parsed.pieces, parsed.words, app=None)
            named = None if self._crowded() else template
        self._file(template, text, parsed)
        return named

    def _fold(self, best: Comparison, relatives: Sequence[Comparison]) -> Template | None:
        """Merges versions that turn out to be fillings of one slot into the oldest of them."""
        recent = time.time() - 3_600
        rivals = [c.template for c in relatives if c.places == best.places != [] and c.template.born > recent]
        if len(rivals) < (2 if all(rival.seen == 1 for rival in rivals) else RIVALS):
            return None
        oldest, *others = sorted(rivals, key=lambda rival: rival.born)
        for other in others:
            _absorb(oldest, other)
            self._forget(other)
        return oldest

    def _look_again(
        self, text: str, parsed: Parsed, template: Template, gap: Gap, start: int, end: int
    ) -> Template:
        """A gap's edge has stopped varying. If an order stands there, it was added to the template."""
        head, tail = gap.head.take_steady(), gap.tail.take_steady()
        inside = [i for i, span in enumerate(parsed.spans) if start <= span[0] < span[1] <= end]
        last_line = text.rfind("\n", 0, parsed.spans[inside[-1]][0]) if inside else 0
        added: list[int] = []
        for earlier, line in (
            (head, inside[:1]),
            (tail, [i for i in inside if parsed.spans[i][0] > last_line]),
        ):
            if line and is_command(text, parsed.spans[line[0]]) and not parsed.pieces[line[0]].personal:
                order = text[parsed.spans[line[0]][0] : parsed.spans[line[-1]][1]]
                added += line if order in earlier else []
        if not added:
            return template
        stretches = Comparison(template, parsed.pieces, parsed.words).stretches
        kept = {stretch.position: stretch.ours for stretch in stretches}
        kept |= {i: replace(parsed.pieces[i], data=False) for i in added}
        pieces = [replace(kept[i], gap=kept[i].gap or (i > 0 and i - 1 not in kept)) for i in sorted(kept)]
        known = (other for other in self.templates.values() if _shapes(other.pieces) == _shapes(pieces))
        edited = next(known, None) or self._add(pieces, template.words, template.app)
        self._file(edited, text, parsed)
        return edited

    def _add(self, pieces: list[Piece], words: frozenset[int], app: str | None) -> Template:
        # Leaving out what looks like data lets replicas agree on a name before they have compared notes.
        digest = _digest(_shapes(piece for piece in pieces if not piece.data))
        while f"p-{digest}" in self.templates:
            digest = _digest([digest, *pieces])
        template = Template(f"p-{digest}", app or f"app-{digest[:6]}", pieces, words, time.time())
        self._evict(room=1)
        self.templates[template.name] = template
        self._stored.discard(template.name)
        self.unsaved = True
        return template

    def _crowded(self) -> bool:
        return sum(template.seen == 1 for template in self.templates.values()) > MAX_STRANGERS

    def _evict(self, room: int = 0) -> None:
        while len(self.templates) + room > MAX_TEMPLATES:
            in_use = {matcher.template.name for filed in self._matchers.values() for matcher in filed}
            self._forget(
                min(self.templates.values(), key=lambda t: (t.seen >= SETTLED, t.name in in_use, t.born))
            )

    def _forget(self, template: Template) -> None:
        del self.templates[template.name]
        self._refile(m for filed in self._matchers.values() for m in filed if m.template is not template)

    def _file(self, template: Template, text: str, parsed: Parsed) -> None:
        matcher = Matcher(template, text, parsed)
        if not any(piece.size for piece in template.pieces):
            return  # it would match anything
        filed = [m for filed in self._matchers.values() for m in filed]
        others = [m for m in filed if m.template is not template]
        # Those made before the template last grew more general would only be tried in vain.
        own = [m for m in filed if m.template is template and m.pieces == template.pieces][
            : MATCHERS_EACH - 1
        ]
        crowded = sum(m.size for m in filed) > MATCHER_CHARACTERS
        self._refile([matcher] if crowded else [matcher, *own, *others])

    def _refile(self, matchers: Iterable[Matcher]) -> None:
        filed: dict[str, list[Matcher]] = {}
        # The most literal first, so that a template does not swallow a later version that adds to it.
        for matcher in sorted(matchers, key=lambda matcher: -matcher.size):
            filed.setdefault(matcher.first[:INDEX] if len(matcher.first) >= INDEX else "", []).append(matcher)
        self._matchers = filed


def _shapes(pieces: Iterable[Piece]) -> list[int]:
    return [piece.shape for piece in pieces]


def _digest(parts: Sequence[object]) -> str:
    return blake2s(repr(parts).encode(), digest_size=4).hexdigest()


def _absorb(template: Template, other: Template) -> None:
    if template.pieces != other.pieces:
        template.pieces = Comparison(template, other.pieces, other.words).generalised()
    template.seen = max(template.seen, other.seen)


def _relatives(
    templates: Iterable[Template], pieces: Sequence[Piece], words: frozenset[int]
) -> list[Comparison]:
    shapes = set(_shapes(pieces[:-1]))
    near = (
        template
        for template in templates
        if likeness(template.words, words) >= 0.5 or any(piece.shape in shapes for piece in template.pieces)
    )
    return [found for template in near if (found := Comparison(template, pieces, words)).related]


def _best(relatives: Sequence[Comparison]) -> Comparison | None:
    return max(
        relatives, key=lambda c: (not c.is_edit, c.shared, -c.differing, c.template.born), default=None
    )

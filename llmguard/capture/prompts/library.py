"""The templates seen so far: finds the one that a prompt fills, or makes a new one."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2s

from msgspec.structs import replace

from llmguard.capture.prompts.matcher import Gap, Matcher
from llmguard.capture.prompts.passages import varies_in_passages
from llmguard.capture.prompts.pieces import Parsed, Piece, is_command, parse
from llmguard.capture.prompts.template import ESTABLISHED, STABLE, Comparison, Template, similarity

MAX_TEMPLATES = 200
MAX_SEEN_ONCE = 20  # with more templates than this seen only once, a new one is named at its second use
MATCHERS_PER_TEMPLATE = 4
MATCHER_CHARACTERS = 4_000_000
VERSIONS_PER_SLOT = 8  # when this many versions in an hour differ in one place, that place is a slot
PREFIX_CHARS = 16  # matchers are indexed by the start of their text
PARSE_TIME_SHARE = 0.02  # the share of CPU time that parsing unknown prompts may take
PARSE_BURST_SECONDS = 1.0


class Library:
    def __init__(self) -> None:
        self.templates: dict[str, Template] = {}
        self.unsaved = False
        self._stored: set[str] = set()  # names that the store is known to have had
        self._matchers: dict[str, list[Matcher]] = {}
        self._lock = threading.Lock()  # `merge` runs on another thread; known prompts need no lock
        self._parsing_paused_until = 0.0

    def find(self, text: str) -> Template | None:
        """None for a prompt that cannot be named yet, amid a flood of unrelated ones."""
        matchers = self._matchers
        for indexed in (matchers.get(text[:PREFIX_CHARS]), matchers.get("")):
            for matcher in indexed or ():
                if matcher.matches(text):
                    template = matcher.template
                    if template.seen < ESTABLISHED:
                        template.seen += 1
                        self.unsaved = True
                    if stable_gap := matcher.stable_gap:
                        matcher.stable_gap = None
                        return (
                            self._within_time_budget(self._check_stable_edge, text, template, *stable_gap)
                            or template
                        )
                    return template
        return self._within_time_budget(self._learn, text)

    def _within_time_budget(
        self, work: Callable[..., Template | None], text: str, *details: object
    ) -> Template | None:
        """Parsing a prompt costs a hundred times as much as matching a known one, so it is rate-limited."""
        now, began = time.monotonic(), time.thread_time()
        if self._parsing_paused_until > now:
            return None
        parsed = parse(text)
        with self._lock:
            found = work(text, parsed, *details)
        cost = (time.thread_time() - began) / PARSE_TIME_SHARE
        self._parsing_paused_until = (
            max(self._parsing_paused_until, now - PARSE_BURST_SECONDS / PARSE_TIME_SHARE) + cost
        )
        return found

    def merge(self, stored: Iterable[Template]) -> list[Template]:
        """Merges in the stored templates, whose names take priority, and returns the templates to store."""
        with self._lock:
            self.unsaved = False
            theirs = {template.name: template for template in stored}
            unknown = [
                t for name, t in theirs.items() if name not in self.templates and name not in self._stored
            ]
            for mine in list(self.templates.values()):
                if same := theirs.get(mine.name):
                    mine.app, mine.created, mine.words = same.app, same.created, same.words
                    _merge_into(mine, same)
                elif mine.name in self._stored:
                    self._forget(mine)
                elif best := _best(_related(unknown, mine.pieces, mine.words)):
                    mine.app = best.template.app
                    if not best.is_edit:
                        _merge_into(best.template, mine)
                        self._forget(mine)
            self.templates |= {template.name: template for template in unknown}
            self._stored = set(theirs)
            self._evict()
            crowded = self._too_many_seen_once()
            return [
                replace(t) for t in self.templates.values() if t.seen > 1 or not crowded or t.name in theirs
            ]

    def _learn(self, text: str, parsed: Parsed) -> Template | None:
        related = _related(self.templates.values(), parsed.pieces, parsed.words)
        best = _best(related)
        filled = best and (self._merge_variants(best, related) if best.is_edit else best.template)
        named: Template | None
        if filled:
            named = template = filled
            comparison = Comparison(template, parsed.pieces, parsed.words)
            pieces = comparison.generalised()
            template.has_passages |= varies_in_passages(text, parsed, comparison)
            self.unsaved |= pieces != template.pieces or template.seen < ESTABLISHED
            template.pieces, template.seen = pieces, min(template.seen + 1, ESTABLISHED)
        elif best:
            template = self._add(best.edited(), parsed.words, best.template.app)
            template.has_passages = best.template.has_passages
            # One request of each cannot tell an edit from a slot, so keep the old name until a second.
            named = best.template if best.template.seen == 1 and best.places else template
        else:
            template = self._add(parsed.pieces, parsed.words, app=None)
            named = None if self._too_many_seen_once() else template
        self._add_matcher(template, text, parsed)
        return named

    def _merge_variants(self, best: Comparison, related: Sequence[Comparison]) -> Template | None:
        """Merges versions that turn out to be fillings of one slot into the oldest of them."""
        recent = time.time() - 3_600
        variants = [
            c.template for c in related if c.places == best.places != [] and c.template.created > recent
        ]
        if len(variants) < (2 if all(variant.seen == 1 for variant in variants) else VERSIONS_PER_SLOT):
            return None
        oldest, *others = sorted(variants, key=lambda variant: variant.created)
        for other in others:
            _merge_into(oldest, other)
            self._forget(other)
        return oldest

    def _check_stable_edge(
        self, text: str, parsed: Parsed, template: Template, gap: Gap, start: int, end: int
    ) -> Template:
        """One end of a gap has stopped varying. An instruction there is an edit to the template."""
        head, tail = gap.head.take_stable(), gap.tail.take_stable()
        inside = [i for i, span in enumerate(parsed.spans) if start <= span[0] < span[1] <= end]
        last_line = text.rfind("\n", 0, parsed.spans[inside[-1]][0]) if inside else 0
        added: list[int] = []
        for earlier, line in (
            (head, inside[:1]),
            (tail, [i for i in inside if parsed.spans[i][0] > last_line]),
        ):
            if line and is_command(text, parsed.spans[line[0]]) and not parsed.pieces[line[0]].personal:
                instruction = text[parsed.spans[line[0]][0] : parsed.spans[line[-1]][1]]
                added += line if instruction in earlier else []
        if not added:
            return template
        segments = Comparison(template, parsed.pieces, parsed.words).segments
        kept = {segment.position: segment.ours for segment in segments}
        kept |= {i: replace(parsed.pieces[i], data=False) for i in added}
        pieces = [replace(kept[i], gap=kept[i].gap or (i > 0 and i - 1 not in kept)) for i in sorted(kept)]
        known = (other for other in self.templates.values() if _shapes(other.pieces) == _shapes(pieces))
        edited = next(known, None) or self._add(pieces, template.words, template.app)
        edited.has_passages |= template.has_passages
        self._add_matcher(edited, text, parsed)
        return edited

    def _add(self, pieces: list[Piece], words: frozenset[int], app: str | None) -> Template:
        # Leaving out what looks like data lets replicas agree on a name before they have synchronised.
        digest = _digest(_shapes(piece for piece in pieces if not piece.data))
        while f"p-{digest}" in self.templates:
            digest = _digest([digest, *pieces])
        template = Template(f"p-{digest}", app or f"app-{digest[:6]}", pieces, words, time.time())
        self._evict(room=1)
        self.templates[template.name] = template
        self._stored.discard(template.name)
        self.unsaved = True
        return template

    def _too_many_seen_once(self) -> bool:
        return sum(template.seen == 1 for template in self.templates.values()) > MAX_SEEN_ONCE

    def _evict(self, room: int = 0) -> None:
        while len(self.templates) + room > MAX_TEMPLATES:
            in_use = {matcher.template.name for indexed in self._matchers.values() for matcher in indexed}
            self._forget(
                min(self.templates.values(), key=lambda t: (t.seen >= STABLE, t.name in in_use, t.created))
            )

    def _forget(self, template: Template) -> None:
        del self.templates[template.name]
        self._set_matchers(
            m for indexed in self._matchers.values() for m in indexed if m.template is not template
        )

    def _add_matcher(self, template: Template, text: str, parsed: Parsed) -> None:
        matcher = Matcher(template, text, parsed)
        if not any(piece.size for piece in template.pieces):
            return  # it would match anything
        indexed = [m for indexed in self._matchers.values() for m in indexed]
        others = [m for m in indexed if m.template is not template]
        # Drop the matchers that were made before the template was last generalised.
        own = [m for m in indexed if m.template is template and m.pieces == template.pieces][
            : MATCHERS_PER_TEMPLATE - 1
        ]
        crowded = sum(m.size for m in indexed) > MATCHER_CHARACTERS
        self._set_matchers([matcher] if crowded else [matcher, *own, *others])

    def _set_matchers(self, matchers: Iterable[Matcher]) -> None:
        indexed: dict[str, list[Matcher]] = {}
        # Longest text first, so that an old version does not match a newer one that extends it.
        for matcher in sorted(matchers, key=lambda matcher: -matcher.size):
            indexed.setdefault(
                matcher.first[:PREFIX_CHARS] if len(matcher.first) >= PREFIX_CHARS else "", []
            ).append(matcher)
        self._matchers = indexed


def _shapes(pieces: Iterable[Piece]) -> list[int]:
    return [piece.shape for piece in pieces]


def _digest(parts: Sequence[object]) -> str:
    return blake2s(repr(parts).encode(), digest_size=4).hexdigest()


def _merge_into(template: Template, other: Template) -> None:
    if template.pieces != other.pieces:
        template.pieces = Comparison(template, other.pieces, other.words).generalised()
    template.seen = max(template.seen, other.seen)
    template.has_passages |= other.has_passages


def _related(
    templates: Iterable[Template], pieces: Sequence[Piece], words: frozenset[int]
) -> list[Comparison]:
    shapes = set(_shapes(pieces[:-1]))
    near = (
        template
        for template in templates
        if similarity(template.words, words) >= 0.5 or any(piece.shape in shapes for piece in template.pieces)
    )
    return [found for template in near if (found := Comparison(template, pieces, words)).related]


def _best(related: Sequence[Comparison]) -> Comparison | None:
    return max(
        related, key=lambda c: (not c.is_edit, c.shared, -c.differing, c.template.created), default=None
    )

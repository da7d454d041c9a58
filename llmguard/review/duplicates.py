"""Tells when two flagged exchanges are copies of one failure."""

import hashlib
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from llmguard.conversation import is_outcome
from llmguard.exchange import Choice, Exchange
from llmguard.text import ends

ENDS = 400  # characters read from each end of a text
SHORT_ANSWER = 40
SKETCH_SIZE = 64
SIMILAR = 0.65

_VARYING = re.compile(r"(?<![\w-])[\w-]*\d[\w-]*", re.ASCII)  # numbers, ids and redaction's placeholders
_NOT_WORDS = re.compile(r"\W+")


def family(exchange: Exchange) -> str:
    """Failures of different apps, or of different checks, are never the same failure."""
    return "\n".join([exchange.app, *sorted(exchange.failed_checks), *failed_outcomes(exchange)])


def failed_outcomes(exchange: Exchange) -> list[str]:
    return sorted({score.name for score in exchange.scores if score.passed is False and is_outcome(score)})


def sketch(exchange: Exchange) -> frozenset[str]:
    """A MinHash sketch of what was said: two sketches overlap about as much as their texts do."""
    choice = exchange.choices[0] if exchange.choices else Choice()
    calls = [f"{call.name} {call.arguments}" for call in choice.tool_calls]
    said = " ".join([choice.visible, choice.refusal, *calls])
    # What is wrong with "Yes." or "42" depends on the question, unless a check has said what it is.
    if len(said) < SHORT_ANSWER and not exchange.failed_checks:
        text = f"{ends(exchange.question, ENDS)} {said}"
    else:
        text = _VARYING.sub("0", ends(said, ENDS))
    text = _NOT_WORDS.sub(" ", text.casefold()).strip()
    hashes = {zlib.crc32(text[start : start + 5].encode()) for start in range(max(len(text) - 4, 1))}
    return frozenset(f"{value:x}" for value in sorted(hashes)[:SKETCH_SIZE])


@dataclass(frozen=True)
class Group:
    family: str
    sketch: frozenset[str]
    reviewed: bool = False

    @cached_property
    def written(self) -> str:
        return " ".join(sorted(self.sketch))

    @cached_property
    def key(self) -> str:
        """The same on every replica, so that copies which arrive at once still meet in one item."""
        return hashlib.sha256(f"{self.family}\n{self.written}".encode()).hexdigest()[:32]


class Groups:
    def __init__(self, known: list[Group]) -> None:
        self._groups: list[Group] = []
        # By family and hash, the places of the groups that have it. In an incident, every answer is compared.
        self._holders = defaultdict[str, defaultdict[str, list[int]]](lambda: defaultdict(list))
        for group in known:
            self._add(group)

    def of(self, exchange: Exchange) -> Group:
        """The first known group that the exchange resembles, or else a new one."""
        own = Group(family(exchange), sketch(exchange))
        overlaps = Counter(chain.from_iterable(map(self._holders[own.family].__getitem__, own.sketch)))
        fewest = SIMILAR * len(own.sketch) - 1
        for place in sorted([place for place, shared in overlaps.items() if shared > fewest]):
            group, shared = self._groups[place], overlaps[place]
            if shared >= SIMILAR * (len(own.sketch) + len(group.sketch) - shared):
                return group
        self._add(own)
        return own

    def _add(self, group: Group) -> None:
        holders, place = self._holders[group.family], len(self._groups)
        self._groups.append(group)
        for value in group.sketch:
            holders[value].append(place)

"""A bounded memory of recent calls, and the rules by which a new call joins their conversations."""

from bisect import bisect_left
from collections.abc import Iterable

from msgspec import Struct

from llmguard.conversations.fingerprints import Fingerprints
from llmguard.conversations.links import CALL_BYTES, Generation, Link, Progress, unpack
from llmguard.exchange import Exchange
from llmguard.periods import DAY

MEMORY_SECONDS = DAY
MOST_CALLS = 1000  # in a conversation
MOST_GROUPED = 200  # past this, only a shared history joins a call: some apps send one session for everything
MOST_BRANCHES = 3  # a history with more continuations than this is a script that the app opens with
COMPARED_TWINS = 16
TWIN_SECONDS = 60


class Match(Struct, gc=False):
    conversation: Progress | None = None
    parent: Link | None = None
    parent_key: int = 0


class LinkIndex:
    """When its newer half is full, it forgets the older half. What is forgotten never depends on a draw."""

    def __init__(self, max_bytes: float) -> None:
        self.capacity = int(max_bytes / CALL_BYTES)
        self._new, self._old = Generation(), Generation()

    def conversation(self, name: str) -> Progress | None:
        return self._new.conversation(name) or self._old.conversation(name)

    def of_group(self, key: int) -> Progress | None:
        name = self._new.groups.get(key) or self._old.groups.get(key)
        return self.conversation(name) if name else None

    def has_free(self, key: int) -> bool:
        """Whether a call with this key is yet to be continued."""
        twins = (twin for generation in (self._new, self._old) for twin in generation.twins(key))
        return any(not self._continuations(link.id) for link in map(unpack, twins))

    def match(self, exchange: Exchange, prints: Fingerprints) -> Match:
        """A session decides before a history, and a history before a trace."""
        named = self._grouped(prints.named, exchange, prints) if prints.named else None
        for key in prints.parents:
            if (key in self._new.by_key or key in self._old.by_key) and (
                parent := self._parent(key, exchange, prints, named)
            ):
                return Match(self.conversation(parent.conversation), parent, key)
        if named is None and prints.traced:
            named = self._grouped(prints.traced, exchange, prints)
        return Match(named if named and named.calls < MOST_GROUPED else None)

    def add(self, link: Link, packed: bytes) -> Progress | None:
        """Takes in a call that this process or another has placed. Gives None if it opens a conversation."""
        if self._new.calls * 2 >= self.capacity:
            self._new, self._old = Generation(), self._new
        if progress := self.conversation(link.conversation):
            progress.add(link)
        self._new.add(link, packed, progress)
        if link.parent:
            self._note_continuation(link)
        return progress

    def _continuations(self, call: str) -> tuple[int, ...]:
        return self._new.continuations.get(call) or self._old.continuations.get(call, ())

    def _note_continuation(self, link: Link) -> None:
        if link.request not in (known := self._continuations(link.parent)):
            self._new.continuations[link.parent] = (*known, link.request)
        for generation in (self._new, self._old):
            # So that those which are compared are still free.
            if len(generation.twins(link.parent_key)) > COMPARED_TWINS:
                generation.drop_twin(link.parent_key, link.parent)

    def _grouped(self, keys: Iterable[int], exchange: Exchange, prints: Fingerprints) -> Progress | None:
        return next((p for p in map(self.of_group, keys) if p and _admits(p, exchange, prints)), None)

    def _parent(
        self, key: int, exchange: Exchange, prints: Fingerprints, named: Progress | None
    ) -> Link | None:
        """Conversations that open with the same words have twin calls, and each twin is continued once."""
        twins = [
            link
            for generation in (self._old, self._new)
            for link in map(unpack, _likeliest(generation.twins(key), exchange.time))
            if (progress := self.conversation(link.conversation))
            and _admits(progress, exchange, prints)
            and (named is None or named is progress)
        ]
        if free := [link for link in twins if not self._continuations(link.id)]:
            return max(free, key=lambda link: _rank(link, exchange, prints))
        if regenerated := [link for link in twins if prints.request in self._continuations(link.id)]:
            return regenerated[-1]
        # An edited message, or a side call such as one for a title.
        is_branch = len(twins) == 1 and len(self._continuations(twins[0].id)) < MOST_BRANCHES
        return twins[-1] if twins and (is_branch or named or exchange.previous_response) else None


def _admits(progress: Progress, exchange: Exchange, prints: Fingerprints) -> bool:
    return (
        (progress.user == prints.user or not (progress.user and prints.user))
        and (progress.session == prints.session or not (progress.session and prints.session))
        and progress.calls < MOST_CALLS
        and abs(exchange.time - progress.ended) < MEMORY_SECONDS
    )


def _likeliest(twins: list[bytes], now: float) -> list[bytes]:
    if len(twins) <= COMPARED_TWINS:
        return twins
    recent = bisect_left(twins, now - TWIN_SECONDS, key=lambda twin: unpack(twin).ended)
    first = min(recent, len(twins) - COMPARED_TWINS)
    return twins[first : first + COMPARED_TWINS]


def _rank(link: Link, exchange: Exchange, prints: Fingerprints) -> tuple[bool | float, ...]:
    """Of recent twins, the first to be answered is the first to go on. Older ones were probably abandoned."""
    waited = exchange.time - link.ended
    is_recent = waited < TWIN_SECONDS
    return link.app == exchange.app, link.system == prints.system, is_recent, waited if is_recent else -waited

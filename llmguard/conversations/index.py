"""A bounded memory of recent calls, and the rules by which a new call joins their conversations."""

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct, field

from llmguard.conversations.fingerprints import Fingerprints
from llmguard.exchange import Exchange
from llmguard.periods import DAY
from llmguard.sampling.sampler import Draw

MEMORY_SECONDS = DAY
CALL_BYTES = 1000  # measured by bench/linking.py
MOST_CALLS = 1000  # in a conversation
MOST_GROUPED = 200  # past this, only a shared history joins a call: some apps send one session for everything
MOST_BRANCHES = 3  # a history with more continuations than this is a script that the app opens with
MOST_TWINS = 2048  # calls with one key
COMPARED_TWINS = 16
TWIN_SECONDS = 60

_ended = attrgetter("ended")


class Link(Struct, gc=False, array_like=True):
    """A call's place in its conversation. Processes exchange these, so they hold no text."""

    id: str
    conversation: str
    app: str
    started: float
    ended: float
    cost: float | None
    user: int
    session: int
    request: int
    system: int
    keys: tuple[int, ...]
    groups: tuple[int, ...]
    parent: str
    parent_key: int
    draw: Draw
    continuations: tuple[int, ...] = ()  # the different requests that went on from it


class Progress(Struct, gc=False):
    """A conversation so far."""

    id: str
    app: str
    started: float
    ended: float
    draw: Draw
    user: int = 0
    session: int = 0
    calls: int = 0
    cost: float | None = None
    wanted: bool = False  # it is to be stored, whatever its draw
    unstored: tuple[str, ...] = ()  # the calls that this process saw and did not store


class Match(Struct, gc=False):
    conversation: Progress | None = None
    parent: Link | None = None
    parent_key: int = 0


class _Generation(Struct):
    links: dict[int, list[Link]] = field(default_factory=dict)
    groups: dict[int, str] = field(default_factory=dict)
    conversations: dict[str, Progress] = field(default_factory=dict)
    calls: int = 0


class LinkIndex:
    """When its newer half is full, it forgets the older half. What is forgotten never depends on a draw."""

    def __init__(self, max_bytes: float) -> None:
        self.capacity = int(max_bytes / CALL_BYTES)
        self._new, self._old = _Generation(), _Generation()

    def conversation(self, name: str) -> Progress | None:
        return self._new.conversations.get(name) or self._old.conversations.get(name)

    def of_group(self, key: int) -> Progress | None:
        name = self._new.groups.get(key) or self._old.groups.get(key)
        return self.conversation(name) if name else None

    def has_free(self, key: int) -> bool:
        """Whether a call with this key is yet to be continued."""
        twins = (link for generation in (self._new, self._old) for link in generation.links.get(key, ()))
        return any(not link.continuations for link in twins)

    def match(self, exchange: Exchange, prints: Fingerprints) -> Match:
        """A session decides before a history, and a history before a trace."""
        named = self._grouped(prints.named, exchange, prints) if prints.named else None
        for key in prints.parents:
            if (key in self._new.links or key in self._old.links) and (
                parent := self._parent(key, exchange, prints, named)
            ):
                return Match(self.conversation(parent.conversation), parent, key)
        if named is None and prints.traced:
            named = self._grouped(prints.traced, exchange, prints)
        return Match(named if named and named.calls < MOST_GROUPED else None)

    def add(self, link: Link) -> Progress:
        """Takes in a call that this process or another has placed."""
        if self._new.calls * 2 >= self.capacity:
            self._new, self._old = _Generation(), self._new
        new = self._new
        new.calls += 1
        for key in link.keys:
            if (twins := new.links.get(key)) is None:
                new.links[key] = [link]
            else:
                twins.append(link)
                if len(twins) > MOST_TWINS:
                    del twins[: MOST_TWINS // 4]
        for key in link.groups:
            new.groups[key] = link.conversation
        if link.parent:
            self._note_continuation(link)

        progress = self.conversation(link.conversation)
        if progress is None:
            progress = Progress(link.conversation, link.app, link.started, link.ended, link.draw)
        else:
            progress.started = min(progress.started, link.started)
            progress.ended = max(progress.ended, link.ended)
            progress.draw = progress.draw.raised_to(link.draw)
        progress.user = progress.user or link.user
        progress.session = progress.session or link.session
        progress.calls += 1
        if link.cost is not None:
            progress.cost = (progress.cost or 0) + link.cost
        new.conversations[progress.id] = progress
        return progress

    def _note_continuation(self, link: Link) -> None:
        for generation in (self._new, self._old):
            twins = generation.links.get(link.parent_key, [])
            for place, parent in enumerate(twins):
                if parent.id == link.parent:
                    if link.request not in parent.continuations:
                        parent.continuations += (link.request,)
                    if len(twins) > COMPARED_TWINS:  # so that those which are compared are still free
                        del twins[place]
                    return

    def _grouped(self, keys: Iterable[int], exchange: Exchange, prints: Fingerprints) -> Progress | None:
        return next((p for p in map(self.of_group, keys) if p and _admits(p, exchange, prints)), None)

    def _parent(
        self, key: int, exchange: Exchange, prints: Fingerprints, named: Progress | None
    ) -> Link | None:
        """Conversations that open with the same words have twin calls, and each twin is continued once."""
        twins = [
            link
            for generation in (self._old, self._new)
            for link in _likeliest(generation.links.get(key, []), exchange.time)
            if (progress := self.conversation(link.conversation))
            and _admits(progress, exchange, prints)
            and (named is None or named is progress)
        ]
        if free := [link for link in twins if not link.continuations]:
            return max(free, key=lambda link: _rank(link, exchange, prints))
        if regenerated := [link for link in twins if prints.request in link.continuations]:
            return regenerated[-1]
        # An edited message, or a side call such as one for a title.
        is_branch = len(twins) == 1 and len(twins[0].continuations) < MOST_BRANCHES
        return twins[-1] if twins and (is_branch or named or exchange.previous_response) else None


def _admits(progress: Progress, exchange: Exchange, prints: Fingerprints) -> bool:
    return (
        (progress.user == prints.user or not (progress.user and prints.user))
        and (progress.session == prints.session or not (progress.session and prints.session))
        and progress.calls < MOST_CALLS
        and abs(exchange.time - progress.ended) < MEMORY_SECONDS
    )


def _likeliest(twins: list[Link], now: float) -> list[Link]:
    if len(twins) <= COMPARED_TWINS:
        return twins
    first = min(bisect_left(twins, now - TWIN_SECONDS, key=_ended), len(twins) - COMPARED_TWINS)
    return twins[first : first + COMPARED_TWINS]


def _rank(link: Link, exchange: Exchange, prints: Fingerprints) -> tuple[bool | float, ...]:
    """Of recent twins, the first to be answered is the first to go on. Older ones were probably abandoned."""
    waited = exchange.time - link.ended
    is_recent = waited < TWIN_SECONDS
    return link.app == exchange.app, link.system == prints.system, is_recent, waited if is_recent else -waited

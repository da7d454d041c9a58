"""What is remembered of calls and conversations. Most calls are never continued, so they are kept packed."""

import msgspec
from msgspec import Struct

from llmguard.sampling.sampler import Draw

CALL_BYTES = 550  # measured by bench/linking.py
MOST_TWINS = 2048  # calls with one key


class Link(Struct, gc=False, array_like=True, frozen=True):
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


class Progress(Struct, gc=False):
    """A conversation so far."""

    id: str
    app: str
    started: float
    ended: float
    draw: Draw
    user: int
    session: int
    cost: float | None
    unstored: tuple[str, ...]  # the calls that this process may hold and has not stored
    calls: int = 1
    wanted: bool = False  # it is to be stored, whatever its draw

    def add(self, link: Link) -> None:
        self.started = min(self.started, link.started)
        self.ended = max(self.ended, link.ended)
        self.draw = self.draw.raised_to(link.draw)
        self.user = self.user or link.user
        self.session = self.session or link.session
        self.calls += 1
        if link.cost is not None:
            self.cost = (self.cost or 0) + link.cost


_encode = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(Link).decode


def pack(link: Link) -> bytes:
    return bytes(memoryview(_encode(link)))  # the encoder's own result has spare room


class Generation:
    """The calls of one period, which are forgotten together."""

    def __init__(self) -> None:
        self.calls = 0
        self.groups: dict[int, str] = {}
        self.continuations: dict[str, tuple[int, ...]] = {}  # the different requests that went on from a call
        self.by_key: dict[int, bytes | list[bytes]] = {}
        self._conversations: dict[str, Progress | bytes] = {}  # until it is asked for, only its first call

    def add(self, link: Link, packed: bytes, progress: Progress | None) -> None:
        self.calls += 1
        self._conversations[link.conversation] = progress or packed
        for key in link.groups:
            self.groups[key] = link.conversation
        for key in link.keys:
            twins = self.by_key.setdefault(key, packed)
            if isinstance(twins, list):
                twins.append(packed)
                if len(twins) > MOST_TWINS:
                    del twins[: MOST_TWINS // 4]
            elif twins is not packed:
                self.by_key[key] = [twins, packed]

    def twins(self, key: int) -> list[bytes]:
        """The packed calls with this key, the oldest first."""
        found = self.by_key.get(key, [])
        return found if isinstance(found, list) else [found]

    def drop_twin(self, key: int, call: str) -> None:
        twins, packed_id = self.twins(key), _encode(call)
        for place, packed in enumerate(twins):
            if packed.startswith(packed_id, 1):  # the first field, after the array's header
                del twins[place]
                return

    def conversation(self, name: str) -> Progress | None:
        found = self._conversations.get(name)
        if isinstance(found, bytes):
            first = unpack(found)
            found = self._conversations[name] = Progress(
                name,
                first.app,
                first.started,
                first.ended,
                first.draw,
                first.user,
                first.session,
                first.cost,
                (first.id,),
            )
        return found

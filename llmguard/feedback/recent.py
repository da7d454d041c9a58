"""A bounded memory of recent traffic, from which feedback brings in exchanges that were not sampled.

Every request pays for it, so a batch is packed with one call and unpacked only when feedback asks. Packed
bytes also have an exact size, whatever the messages, tools and schemas hold.
"""

import math
import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from operator import attrgetter

import msgspec
from msgspec import Struct

from llmguard.exchange import Exchange
from llmguard.feedback.ring import Place, Ring
from llmguard_proxy.codings import zstd

# What is left of an exchange once its text has had to go: enough to count feedback for the right version.
OUTLINE = ("id", "response_id", "time", "app", "model", "prompt", "session", "user", "conversation")
TEXT_SHARE = 0.55
MOST_COMPRESSED = 8e6  # bytes a second; heavier traffic needs the CPU more than the room
KEY_BYTES = 146  # a key's string header, its pseudonym, and its places in the index and the batch
BATCH_BYTES = 300

_outline = attrgetter(*OUTLINE)
_encode = msgspec.msgpack.Encoder().encode
_decode_outlines = msgspec.msgpack.Decoder(list[list[str | float]]).decode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_decode_exchange = msgspec.msgpack.Decoder(Exchange).decode


class _Batch(Struct, gc=False):
    time: float
    keys: list[str]
    outlines: bytes
    outline_size: int
    text: Place
    is_compressed: bool
    pseudonyms: bytes = b""  # of its keys, once some feedback has needed them


class RecentTraffic:
    """The newest exchanges whole, and older ones in outline. Safe from any thread."""

    def __init__(self, seconds: float, max_bytes: float) -> None:
        self._seconds = seconds
        self._text = Ring(math.ceil(max_bytes * TEXT_SHARE))
        self._outline_limit = max_bytes - self._text.size
        self._lock = threading.Lock()
        self._index: dict[str, _Batch] = {}
        self._batches = deque[_Batch]()
        self._outline_size = 0
        self._last_added = -math.inf

    def add(self, exchanges: Sequence[Exchange], now: float) -> None:
        if not exchanges or not self._seconds:
            return
        try:
            text = _encode(exchanges)
        except OverflowError:  # JSON has larger integers than MessagePack
            text = b""
        # One huge or odd request must not push out everyone else's text, nor cost its neighbours theirs.
        if not text or len(text) > self._text.size / 4:
            if half := len(exchanges) // 2:
                self.add(exchanges[:half], now)
                self.add(exchanges[half:], now)
                return
            text = b""
        if is_compressed := 0 < len(text) < (now - self._last_added) * MOST_COMPRESSED:
            text = zstd.compress(text, level=1)
        self._last_added = now
        keys = [e.id for e in exchanges] + [e.response_id for e in exchanges if e.response_id]
        # Copied, because the encoder's own result keeps up to half as much again in spare room.
        outlines = bytes(memoryview(_encode(list(map(_outline, exchanges)))))
        size = BATCH_BYTES + len(outlines) + sum(map(len, keys)) + KEY_BYTES * len(keys)
        with self._lock:
            batch = _Batch(now, keys, outlines, size, self._text.add(text), is_compressed)
            self._index.update(dict.fromkeys(keys, batch))
            self._batches.append(batch)
            self._outline_size += size
        self.trim(now)

    def trim(self, now: float) -> None:
        with self._lock:
            batches, index = self._batches, self._index
            while batches and (
                self._outline_size > self._outline_limit or batches[0].time < now - self._seconds
            ):
                oldest = batches.popleft()
                self._outline_size -= oldest.outline_size
                for key in oldest.keys:
                    if index.get(key) is oldest:
                        del index[key]

    def find(self, key: str) -> Exchange | None:
        """By our id or the provider's; the latest, since some servers use an id again."""
        with self._lock:
            if (batch := self._index.get(key)) is None:
                return None
            text = self._text.get(batch.text)
        outlines = _decode_outlines(batch.outlines)
        place = max(place for place, outline in enumerate(outlines) if key in outline[:2])
        if text:
            return _decode_exchange(_split(zstd.decompress(text) if batch.is_compressed else text)[place])
        return msgspec.convert(dict(zip(OUTLINE, outlines[place], strict=True)), Exchange)

    def identify(self, wanted: set[str], pseudonym: Callable[[str], str]) -> dict[str, str]:
        """The ids, ours or the provider's, that have these pseudonyms."""
        with self._lock:
            batches = list(self._batches)
        found: dict[str, str] = {}
        for batch in batches:
            batch.pseudonyms = batch.pseudonyms or bytes.fromhex("".join(map(pseudonym, batch.keys)))
            hashed = batch.pseudonyms.hex(" ", len(batch.pseudonyms) // len(batch.keys)).split()
            if not wanted.isdisjoint(hashed):
                found |= {name: key for name, key in zip(hashed, batch.keys, strict=True) if name in wanted}
        return found

    def reach(self, now: float) -> float:
        """How many seconds back the text is held: less than the setting only when memory is short."""
        with self._lock:
            oldest = bisect_left(self._batches, True, key=lambda batch: self._text.holds(batch.text))
            return now - self._batches[oldest].time if oldest else self._seconds

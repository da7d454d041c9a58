"""Exchanges that wait to be stored. Under pressure it gives up their text before it gives up any of them."""

import threading
from collections import deque
from typing import Literal

import brotli
import msgspec

from llmguard.exchange import Exchange
from llmguard.sampling.truncation import text_length, truncated

PLAIN_BYTES = 16 * 2**20  # past this, a large exchange is worth the time that compressing it takes
WHOLE_BYTES = 64 * 2**20  # past this, an exchange that arrives is cut to SHORT_BYTES
BACKLOG_BYTES = 80 * 2**20  # past this, it is dropped
SHORT_BYTES = 8000

_decode = msgspec.json.Decoder(Exchange).decode


class Backlog:
    """Safe from any thread. It holds exchanges encoded, so that their size is known and small."""

    def __init__(self, max_text: int) -> None:
        self.max_text = max_text
        self._waiting: deque[tuple[bytes, bool]] = deque()  # JSON, and whether it is compressed
        self.size = 0  # in bytes
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, exchange: Exchange) -> Literal["whole", "max_text", "backlog", "full"]:
        """Says whether it went in whole, why it was cut, or that there was no room for it."""
        if self.size >= BACKLOG_BYTES:
            return "full"
        is_behind = self.size >= WHOLE_BYTES
        limit = SHORT_BYTES if is_behind else self.max_text
        is_long = text_length(exchange.messages) > limit
        encoded = b"" if is_long else msgspec.json.encode(exchange)
        if is_cut := is_long or len(encoded) > limit:
            encoded = msgspec.json.encode(truncated(exchange, limit))
        if is_compressed := self.size >= PLAIN_BYTES and len(encoded) > SHORT_BYTES:
            encoded = brotli.compress(encoded, quality=0)
        with self._lock:
            self._waiting.append((encoded, is_compressed))
            self.size += len(encoded)
        return "whole" if not is_cut else "backlog" if is_behind else "max_text"

    def take(self) -> tuple[Exchange, int]:
        """The oldest exchange, and its size."""
        with self._lock:
            encoded, is_compressed = self._waiting.popleft()
            self.size -= len(encoded)
        if is_compressed:
            encoded = brotli.decompress(encoded)
        return _decode(encoded), len(encoded)

"""Reads a copy of a compressed body, as it arrives and within a size limit."""

import sys
import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

Step = Callable[[bytes, int], bytes]


class Unreadable(Exception):
    """Its argument is a short code: `too_large`, `unknown_encoding` or `bad_encoding`."""


def _frames(new_frame: Callable[[bytes], Any]) -> Step:
    """A gzip or zstd body may be any number of frames, one after another."""
    frame: Any = None

    def step(data: bytes, limit: int) -> bytes:
        nonlocal frame
        parts = []
        while data and limit > 0:
            if frame is None or frame.eof:
                frame = new_frame(data)
            parts.append(frame.decompress(data, limit))
            limit -= len(parts[-1])
            data = frame.unused_data
        return b"".join(parts)

    return step


def _inflater(start: bytes) -> Any:
    # Some servers send `deflate` without its zlib wrapper.
    return zlib.decompressobj(zlib.MAX_WBITS if start[0] & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS)


def _brotli() -> Step:
    decompressor = brotli.Decompressor()
    return lambda data, limit: decompressor.process(data, output_buffer_limit=limit)


_CODINGS: dict[bytes, Callable[[], Step]] = {
    b"gzip": lambda: _frames(lambda _: zlib.decompressobj(16 + zlib.MAX_WBITS)),
    b"deflate": lambda: _frames(_inflater),
    b"zstd": lambda: _frames(lambda _: zstd.ZstdDecompressor()),
    b"br": _brotli,
    b"identity": lambda: lambda data, _limit: data,
}


@lru_cache(maxsize=64)
def readable_offer(accept_encoding: bytes) -> bytes:
    """A client's `Accept-Encoding`, less the codings that we could not read."""
    offers = accept_encoding.split(b",")
    kept = [offer for offer in offers if offer.partition(b";")[0].strip().lower() in _CODINGS]
    return b",".join(kept).strip() or b"identity"


class Decoder:
    def __init__(self, content_encoding: bytes, limit: int) -> None:
        coding = _CODINGS.get(content_encoding.strip().lower())
        if coding is None:
            raise Unreadable("unknown_encoding")
        self._step = coding()
        self._room = limit

    def decode(self, data: bytes) -> bytes:
        try:
            decoded = self._step(data, self._room + 1)
        except (zlib.error, zstd.ZstdError, brotli.error):
            raise Unreadable("bad_encoding") from None
        self._room -= len(decoded)
        if self._room < 0:
            raise Unreadable("too_large")
        return decoded

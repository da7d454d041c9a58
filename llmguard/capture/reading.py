"""Reads copies of a request and its response into an Exchange, within the memory budget."""

from time import perf_counter
from typing import Any

from llmguard.capture.memory import MemoryBudget, Reservation, size_in_memory
from llmguard.exchange import Exchange
from llmguard.formats import Reader, WireFormat
from llmguard_proxy.codings import Decoder, Unreadable

FEED_BYTES = 8 * 2**10  # parsing a stream's events in batches costs far less than one at a time
MEASURE_BYTES = 32 * 2**10  # how much of a stream is read before its text is measured again
LARGE_REQUEST = 2**20
WIDEST_CHARACTER = 4  # bytes
CHUNK_OVERHEAD = 300  # bytes that Python needs for a held chunk and its ASGI message


def decompressed(chunks: list[bytes], encoding: bytes, limit: int) -> bytes:
    body = b"".join(chunks)
    return Decoder(encoding, limit).decode(body) if encoding else body


class RequestCopy:
    """Its methods raise Unreadable for a request that is too large or finds no memory."""

    __slots__ = ("_budget", "_limit", "_memory", "chunks", "encoding", "size")

    def __init__(self, budget: MemoryBudget, limit: int, encoding: bytes) -> None:
        self._budget = budget
        self._limit = limit
        self._memory = Reservation(budget, budget.kept_for_answers)
        self.encoding = encoding
        self.chunks: list[bytes] = []
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size > self._limit:
            raise Unreadable("too_large")
        if not self._memory.resize(self.size):
            raise Unreadable("memory")
        self.chunks.append(chunk)

    def body(self) -> bytes:
        return decompressed(self.chunks, self.encoding, self._limit)

    def parsed_size(self, exchange: Exchange, body_size: int) -> int:
        at_most = body_size * WIDEST_CHARACTER
        if body_size < LARGE_REQUEST and self._budget.free - at_most > self._budget.plenty:
            return at_most  # measuring takes too long to do for every request
        return size_in_memory(exchange)

    def reserve_parsed(self, size: int, *, keep_bytes: bool) -> None:
        """The request's text stays in memory until the answer ends. Its images do not."""
        if not keep_bytes:
            self.release()
        if not self._memory.resize(size + (self.size if keep_bytes else 0)):
            raise Unreadable("memory")

    def release(self) -> None:
        self.chunks = []
        self._memory.resize(0)


class ResponseCopy:
    """Its methods raise Unreadable, or the format's FormatError."""

    __slots__ = (
        "_budget",
        "_decoder",
        "_feed_at",
        "_held_size",
        "_limit",
        "_measure_at",
        "_memory",
        "_text_size",
        "_unread",
        "encoding",
        "first_token_at",
        "held",
        "reader",
        "size",
    )

    def __init__(self, budget: MemoryBudget, limit: int) -> None:
        self._budget = budget
        self._limit = limit
        self._memory = Reservation(budget)
        self._decoder: Decoder | None = None
        self._unread: list[bytes] = []
        self._held_size = self._text_size = self._feed_at = self.size = 0
        self._measure_at = MEASURE_BYTES
        self.encoding = b""
        self.held: list[bytes] = []  # the chunks that the tap has not sent
        self.reader: Reader[Any] | None = None  # for a stream, which is read as it arrives
        self.first_token_at: float | None = None

    def reserve(self, size: int) -> None:
        if size > self._memory.size and not self._memory.resize(size):
            raise Unreadable("memory")

    def start(self, reader: Reader[Any] | None) -> None:
        self.reader = reader
        if self.encoding:
            self._decoder = Decoder(self.encoding, self._limit)

    def hold(self, chunk: bytes) -> None:
        self._held_size += len(chunk)
        if self._held_size > self._limit:
            raise Unreadable("too_large")
        self.held.append(chunk)
        self._reserve_all()

    def add(self, chunk: bytes) -> int:
        """Returns how many more bytes can come before any is read."""
        self._unread.append(chunk)
        self.size += len(chunk)
        if self.size > self._feed_at and self.reader:
            self._feed(self.reader)
        return self._feed_at - self.size

    def finish(self, wire: WireFormat, exchange: Exchange) -> None:
        if self.reader:
            self.reader.feed(self._take_unread())
            self.reader.close()
        else:
            wire.read_response(exchange, self._take_unread())

    def held_body(self) -> bytes:
        return decompressed(self.held, self.encoding, self._limit)

    def stop_reading(self) -> None:
        self.reader, self._unread, self._text_size = None, [], 0
        if not self.held:
            self._memory.resize(0)

    def release(self) -> None:
        self.held = []
        self.stop_reading()

    def _take_unread(self) -> bytes:
        if self.size > self._limit:
            raise Unreadable("too_large")
        data, self._unread = b"".join(self._unread), []
        return self._decoder.decode(data) if self._decoder else data

    def _feed(self, reader: Reader[Any]) -> None:
        data = self._take_unread()
        reader.feed(data)
        if reader.started:
            self._feed_at = self.size + FEED_BYTES
            self.first_token_at = self.first_token_at or perf_counter()
        # Most of a stream is framing, so its bytes count in full only until its text is next measured.
        self._text_size += len(data) * (1 if self._budget.plentiful else WIDEST_CHARACTER)
        if self._text_size > self._measure_at:
            self._text_size = size_in_memory(
                [one for one in vars(reader).values() if one is not reader.exchange]
            )
            self._measure_at = self._text_size + max(MEASURE_BYTES, self._text_size // 32)
        self._reserve_all()

    def _reserve_all(self) -> None:
        self.reserve(self._held_size + CHUNK_OVERHEAD * len(self.held) + self._text_size)

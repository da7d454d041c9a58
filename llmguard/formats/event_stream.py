"""AWS's binary framing of a stream. A frame has its lengths, headers and a payload, with checksums."""

import re
import struct
from base64 import b64decode, b64encode
from binascii import Error as Base64Error
from zlib import crc32

from msgspec.json import encode

from llmguard.formats.parsing import FormatError, Parser, Wire

CONTENT_TYPE = "application/vnd.amazon.eventstream"
FIRST_BYTES = (b"\0", b"\1")  # of a frame's length, which stays under 32 MB

_PRELUDE = struct.Struct(">III")  # the frame's length, the headers' length, and the checksum of those two
_CHECKSUM_BYTES = 4
_TEXT = 7  # the type of a header's value
_EVENT_TYPE = re.compile(rb"\x0b:event-type\x07\0([\x01-\x40])(\w+)")


class _Chunk(Wire, rename={"data": "bytes"}):
    data: str = ""


_CHUNK = Parser(_Chunk)


class EventStream:
    """Gives each event as `{"TYPE": payload}`, an exception as an error, and a `chunk` as the JSON in it."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        buffer, events, start = self._buffer, [], 0
        buffer += data
        while len(buffer) - start >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(buffer, start)
            payload_at, end = start + _PRELUDE.size + headers_length, start + length
            if checksum != crc32(buffer[start : start + 8]) or payload_at > end - _CHECKSUM_BYTES:
                raise FormatError("the body is not an AWS event stream")
            if end > len(buffer):
                break
            headers, payload = (
                buffer[start + _PRELUDE.size : payload_at],
                buffer[payload_at : end - _CHECKSUM_BYTES],
            )
            events.append(_event(bytes(headers), bytes(payload) or b"{}"))
            start = end
        del buffer[:start]
        return events

    def rest(self) -> list[bytes]:
        return []


def _event(headers: bytes, payload: bytes) -> bytes:
    if not (found := _EVENT_TYPE.search(headers)):
        return b'{"error":[%b]}' % payload
    if (name := found[2][: found[1][0]]) != b"chunk":
        return b'{"%b":%b}' % (name, payload)
    try:
        return b64decode(_CHUNK.parse(payload).data.encode()) or b"{}"
    except Base64Error:
        raise FormatError("a chunk of the stream is not base64") from None


def frame(event_type: str, payload: object) -> bytes:
    named = {":event-type": event_type, ":content-type": "application/json", ":message-type": "event"}
    return frame_with(named, encode(payload))


def chunk_frame(event: bytes) -> bytes:
    return frame("chunk", {"bytes": b64encode(event).decode()})


def frame_with(named: dict[str, str], payload: bytes) -> bytes:
    headers = b"".join(
        struct.pack(
            f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), _TEXT, len(value), value.encode()
        )
        for name, value in named.items()
    )
    lengths = struct.pack(">II", _PRELUDE.size + len(headers) + len(payload) + _CHECKSUM_BYTES, len(headers))
    message = lengths + crc32(lengths).to_bytes(_CHECKSUM_BYTES) + headers + payload
    return message + crc32(message).to_bytes(_CHECKSUM_BYTES)

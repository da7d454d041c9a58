"""Cuts a body that arrives in arbitrary pieces into events, on bytes and in linear time."""

import re
from typing import Protocol

DONE = b"[DONE]"
_ERROR = b'{"error":true}'  # for an error that the framing announces; every format reads this as one


class Framer(Protocol):
    def feed(self, data: bytes) -> list[bytes]:
        """The payload of each event that these bytes complete."""

    def rest(self) -> list[bytes]:
        """The last event of the body, which had no terminator and may be cut short."""


class ServerSentEvents:
    def __init__(self) -> None:
        self._buffer: list[bytes] = []  # pieces of the event under way, none of them empty
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr or b"\r" in data:
            data = self._with_line_feeds(data)
        buffer = self._buffer
        end = data.rfind(b"\n\n") + 2
        if end == 1 and not (buffer and data[:1] == b"\n" and buffer[-1][-1:] == b"\n"):
            if data:
                buffer.append(data)
            return []
        block = b"".join([*buffer, data[:end]])
        self._buffer = [data[end:]] if end < len(data) else []
        return _payloads(block)

    def rest(self) -> list[bytes]:
        return _payloads(b"".join(self._buffer))

    def _with_line_feeds(self, data: bytes) -> bytes:
        if not data:
            return data
        skip = self._after_cr and data[:1] == b"\n"
        self._after_cr = data[-1:] == b"\r"
        return data[skip:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")


_PLAIN_EVENT = re.compile(rb"(?:event:(?! ?error).*+\n)?data: ?(.++)\n\n|(?s:.++)")


def _payloads(block: bytes) -> list[bytes]:
    # Nearly every event is one line of data. The first that is not matches as an empty payload.
    payloads: list[bytes] = _PLAIN_EVENT.findall(block)
    if payloads and payloads[-1] in (b"", b" "):
        return [payload for event in block.split(b"\n\n") for payload in _event_payloads(event)]
    return payloads


def _event_payloads(event: bytes) -> list[bytes]:
    if event.lstrip().startswith(b"{"):  # Gemini ends a failed stream with a bare JSON error
        return [event]
    data = []
    for line in event.split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"error" or (field == b"event" and value.strip() == b"error"):
            return [_ERROR]
    if not data or (data[0].startswith(b"{") and data[0].endswith(b"}")):
        return data  # some servers leave out the blank line between events
    return [b"\n".join(data)]


class Document:
    """One JSON value, however many lines it takes."""

    def __init__(self) -> None:
        self._buffer: list[bytes] = []

    def feed(self, data: bytes) -> list[bytes]:
        self._buffer.append(data)
        return []

    def rest(self) -> list[bytes]:
        return [b"".join(self._buffer)]


_STRING = rb'"(?:[^"\\]++|\\.)*+'
_NEXT_MARK = re.compile(rb'(?:[^"{}]++|%b")*+(?:([{}])|(%b)(\\?)|)' % (_STRING, _STRING), re.DOTALL)


class JsonObjects:
    """Objects one after another: the lines of Ollama's stream, or the array that Gemini streams."""

    def __init__(self) -> None:
        self._buffer: list[bytes] = []
        self._depth = 0
        self._resume = b""  # puts the scan back inside the string in which the last piece ended

    def feed(self, data: bytes) -> list[bytes]:
        objects = []
        start = len(self._resume)
        data, self._resume = self._resume + data, b""
        for mark in _NEXT_MARK.finditer(data):
            brace = mark[1]
            if brace == b"{":
                self._depth += 1
                if self._depth == 1:
                    start = mark.start(1)
            elif brace and self._depth:
                self._depth -= 1
                if not self._depth:
                    objects.append(b"".join([*self._buffer, data[start : mark.end()]]))
                    self._buffer.clear()
            elif mark[2]:
                self._resume = b'"' + mark[3]
        if self._depth:
            self._buffer.append(data[start:])
        return objects

    def rest(self) -> list[bytes]:
        return [b"".join(self._buffer)] if self._buffer else []


class JsonLines:
    """An object a line. From the first line that is not one, the slower `JsonObjects` takes over."""

    def __init__(self) -> None:
        self._buffer: list[bytes] = []
        self._objects: JsonObjects | None = None

    def feed(self, data: bytes) -> list[bytes]:
        if self._objects:
            return self._objects.feed(data)
        self._buffer.append(data)
        if b"\n" not in data:
            return []
        *lines, rest = b"".join(self._buffer).split(b"\n")
        self._buffer = [rest]
        for number, line in enumerate(lines):
            if not line.endswith((b"}", b"}\r")):
                self._objects = JsonObjects()
                return lines[:number] + self._objects.feed(b"\n".join([*lines[number:], rest]))
        return lines

    def rest(self) -> list[bytes]:
        return self._objects.rest() if self._objects else [b"".join(self._buffer)]

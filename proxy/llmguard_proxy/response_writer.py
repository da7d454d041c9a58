"""Sends a response's head together with its body, which saves a system call and a packet.

Small responses are sent at the start of the loop's next turn. Under load, that costs less than
alternating between inspecting one response and sending it.
"""

import asyncio

_HEAD = b"HTTP/1.1 "
MOST_HELD = 16 * 2**10


class ResponseWriter:
    """Stands in for the transport of uvicorn's responses. Flush it before using the transport itself."""

    __slots__ = ("_held", "_loop", "_transport", "is_closing")

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._held:
            if data.startswith(_HEAD) and data.endswith(b"\r\n\r\n"):
                self._held = data
                self._loop.call_soon(self.flush)
            else:
                self._transport.write(data)
        elif len(self._held) + len(data) <= MOST_HELD:
            self._held += data
        else:
            held, self._held = self._held, b""
            self._transport.writelines((held, data))

    def flush(self) -> None:
        if self._held:
            held, self._held = self._held, b""
            if not self.is_closing():
                self._transport.write(held)

    def close(self) -> None:
        self.flush()
        self._transport.close()

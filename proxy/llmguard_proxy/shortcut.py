"""Our extension to ASGI, by which the chunks of a stream reach the client without waking a task.

A server that supports it puts a function in the scope, under `SHORTCUT`, and middleware may wrap that. The
function gives None unless a chunked response has started. A shortcut holds until the app next calls `send`.
"""

import asyncio
from collections.abc import Callable

SHORTCUT = "llmguard.shortcut"

Listener = Callable[[bytes], int]
"""Is told what has been sent, and answers how many more bytes may be sent before it is told again."""


class Shortcut:
    """A stream's objects have left the CPU's cache by its next event, so this touches as few as it can."""

    __slots__ = ("_patience", "_transport", "_untold", "listener")

    def __init__(self, transport: asyncio.WriteTransport) -> None:
        self._transport = transport
        self._untold: list[bytes] = []
        self._patience = 0
        self.listener: Listener = lambda _sent: 0

    def write(self, chunk: bytes) -> bool:
        """Takes any chunk but an empty one or the last. After False, `flush` and use `send`."""
        transport = self._transport
        if transport.is_closing() or transport.get_write_buffer_size():
            return False
        transport.write(b"%x\r\n%b\r\n" % (size := len(chunk), chunk))
        self._untold.append(chunk)
        self._patience -= size
        if self._patience < 0:
            self.flush()
        return True

    def flush(self) -> None:
        if self._untold:
            sent, self._untold = b"".join(self._untold), []
            self._patience = self.listener(sent)


OpenShortcut = Callable[[], Shortcut | None]

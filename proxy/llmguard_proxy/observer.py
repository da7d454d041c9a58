"""The interface between the tap and whatever inspects the traffic."""

from asyncio import Future
from dataclasses import dataclass
from enum import Enum
from typing import Literal, Protocol

from starlette.types import Scope

from llmguard_proxy.headers import Headers
from llmguard_proxy.reply import Reply

Ending = Literal[
    "complete",
    "aborted",  # the app stopped short of the response's end
    "left",  # the client went away first
]


class Flow(Enum):
    PASS = "pass"  # send what is held, and from now on each chunk as it comes
    HOLD = "hold"


@dataclass(frozen=True, slots=True)
class Retry:
    """Drop what is held and put this request body to the app again, under a new watch."""

    body: bytes
    watch: "Watch"


class Watch(Protocol):
    """Follows one attempt at one request. `end` comes exactly once, unless a call has raised.

    A response can be replaced or retried only while all of it is held.
    """

    headers: Headers
    """Added to the response's own, at the moment when those are sent."""

    holds_request: bool
    """While true, the request is read without calling the app. `admit` then decides whether to call it."""

    busy: Future[None] | None
    """Work on the request that must finish before `admit` or `start` is called. It must not raise."""

    def request(self, chunk: bytes, more: bool) -> None: ...

    def admit(self) -> Reply | None:
        """For a held request only. With a reply, the app is never called."""

    def start(self, status: int, headers: Headers) -> Flow: ...

    def hold(self, chunk: bytes) -> Flow | Reply:
        """A chunk that has not been sent."""

    def passed(self, chunk: bytes) -> int:
        """A chunk that has been sent. Returns how many more bytes may be sent before it hears of them."""

    def end(self, ending: Ending) -> Reply | Retry | Future[Reply | Retry | None] | None:
        """A decision that takes long comes as a future, and what is held waits for it."""

    def close(self) -> None:
        """Comes last, once what was held has been sent or dropped, or a call has raised. Must not raise."""


class Blind:
    """A watch that looks at nothing."""

    holds_request = False
    busy: Future[None] | None = None

    def __init__(self, headers: Headers) -> None:
        self.headers = headers

    def request(self, chunk: bytes, more: bool) -> None:
        pass

    def admit(self) -> None:
        return None

    def start(self, status: int, headers: Headers) -> Flow:
        return Flow.PASS

    def hold(self, chunk: bytes) -> Flow:
        return Flow.PASS

    def passed(self, chunk: bytes) -> int:
        return 0

    def end(self, ending: Ending) -> None:
        return None

    def close(self) -> None:
        pass


class Observer(Protocol):
    def watch(self, scope: Scope) -> Watch | None:
        """Called for each HTTP request and WebSocket. It may replace `scope["headers"]`.

        With None, which is the only choice for a WebSocket, the exchange passes unseen.
        """

    def failed(self, error: Exception) -> None:
        """The observer or a watch raised. The response goes on as if unobserved."""

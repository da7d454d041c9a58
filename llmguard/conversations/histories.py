"""The messages of recent calls that the provider keeps, so that a call which names one can be checked."""

import sys
import threading
from collections import OrderedDict

import msgspec
from msgspec import Struct

from llmguard.conversation import History, continue_from, history_of
from llmguard.exchange import Exchange, Message

_MESSAGE_BYTES = 300
_PARSED_JSON = 6  # bytes in memory for each byte of text


class _Held(Struct, gc=False):
    history: History
    user: str
    session: str
    size: int  # with the messages that it shares with earlier calls, since it keeps them in memory


class Histories:
    """Safe from any thread. It holds only whole histories, unredacted, and forgets the oldest first."""

    def __init__(self, max_bytes: float) -> None:
        self._max_bytes = max_bytes
        self._held = OrderedDict[str, _Held]()
        self._bytes = 0
        self._lock = threading.Lock()

    def complete(self, exchange: Exchange) -> None:
        """Puts the history before the exchange's messages, and remembers both for the next call."""
        if exchange.previous_response:
            held = self._held.get(exchange.previous_response)
            if not held or _differ(held.user, exchange.user) or _differ(held.session, exchange.session):
                return
            continue_from(exchange, held.history)
        if exchange.is_kept_upstream and exchange.response_id and exchange.generated:
            self._remember(exchange)

    def _remember(self, exchange: Exchange) -> None:
        history = history_of(exchange)
        held = _Held(history, exchange.user, exchange.session, _size(history.messages))
        with self._lock:
            if replaced := self._held.pop(exchange.response_id, None):
                self._bytes -= replaced.size
            if held.size <= self._max_bytes / 4:  # one huge call must not push out all the others
                self._held[exchange.response_id] = held
                self._bytes += held.size
            while self._bytes > self._max_bytes:
                self._bytes -= self._held.popitem(last=False)[1].size


def _differ(one: str, other: str) -> bool:
    return bool(one and other) and one != other


def _size(messages: list[Message]) -> int:
    size = _MESSAGE_BYTES * (len(messages) + 1)
    for message in messages:
        size += sys.getsizeof(message.content)
        if message.tool_calls or message.documents:
            size += _PARSED_JSON * len(msgspec.json.encode((message.tool_calls, message.documents)))
    return size

"""The order in which stored exchanges are replayed, so that the first n of them represent the traffic.

This is priority sampling. docs/methods/replay.md explains it.
"""

from collections.abc import Sequence
from math import fsum

from llmguard.evals.replay.result import Traffic
from llmguard.exchange import CUT_ANSWER, CUT_QUESTION, CUT_REQUEST, Exchange
from llmguard.formats.parts import MEDIA
from llmguard.periods import MONTH, WEEK
from llmguard.store.replays import Drawable
from llmguard.text import digest

_REASONS = {
    **dict.fromkeys(MEDIA, "an image, audio or a file"),
    **dict.fromkeys((CUT_REQUEST, CUT_QUESTION, CUT_ANSWER), "too long to store whole"),
    "server_tool": "a server-side tool",
}


class Draw:
    def __init__(self, stored: Sequence[Drawable]) -> None:
        at_random = [row for row in stored if row.probability]
        self.not_at_random = len(stored) - len(at_random) if at_random else 0
        self.traffic = _current_traffic(at_random)
        weights = {row.id: 1 / (row.probability or 1) for row in at_random or stored}
        # The id fixes the random number, so a resumed replay, or another candidate, meets the same cases.
        self._order = sorted(
            ((weight / _uniform(name), name, weight) for name, weight in weights.items()), reverse=True
        )

    def __len__(self) -> int:
        return len(self._order)

    def id_at(self, position: int) -> str:
        return self._order[position][1]

    def weight_at(self, position: int, drawn: int) -> float:
        """How many requests an exchange stands for, among the first `drawn`."""
        threshold = self._order[drawn][0] if drawn < len(self) else 0
        return max(self._order[position][2], threshold)


def why_left_out(exchange: Exchange) -> str | None:
    """Why the candidate cannot be asked the same thing, or its answer not be compared fairly."""
    for kind in (*exchange.unseen, *(kind for message in exchange.messages for kind in message.attachments)):
        return _REASONS.get(kind, f"input that is not stored ({kind.replace('_', ' ')})")
    if not exchange.messages:
        return "no stored text"
    if exchange.outcome != "answered" or not exchange.choices:
        return "no whole stored answer"
    if exchange.choices[0].attachments:
        return "an answer that is not text"
    return None


def _uniform(name: str) -> float:
    return (int(digest("replay", name)[:13], 16) + 1) / 16**13


def _current_traffic(stored: Sequence[Drawable]) -> Traffic | None:
    """From the week up to the newest exchange."""
    newest = max((row.time for row in stored), default=0)
    seconds = min(newest - min((row.time for row in stored), default=0), WEEK)
    if not seconds:
        return None
    requests = fsum(1 / row.probability for row in stored if row.probability and row.time > newest - seconds)
    return Traffic(requests / seconds * MONTH, seconds)

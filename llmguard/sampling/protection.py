"""Makes exchanges safe to store, with each conversation treated as one text.

`search` and `spread` do the slow work before the store is locked. `finish` runs in the storing transaction,
where it can go on with the conversation's placeholders and correct its calls that are already stored.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import privacy
from llmguard.config import Settings
from llmguard.conversation import continue_from, history_of
from llmguard.exchange import UNSEEN_HISTORY, Exchange
from llmguard.privacy.across_calls import learn_from_later, still_showing
from llmguard.privacy.found import FoundValues, SearchCache
from llmguard.privacy.numbering import Numbering
from llmguard.privacy.redaction import redact_found
from llmguard.privacy.repeats import Repeats
from llmguard.privacy.texts import texts_of
from llmguard.store import conversation_rows, conversations, exchanges, placeholders
from llmguard.telemetry.trace_context import TraceContext

CACHED_CHARACTERS = 2 * 2**20
REMEMBERED_VALUES = 10_000  # over all conversations


@dataclass(eq=False)
class Pending:
    """An exchange on its way to the store. Its user and session are hashed, but its text is not redacted."""

    exchange: Exchange
    found: FoundValues | None = None
    values: Repeats = field(default_factory=Repeats)  # all that this process has seen in its conversation
    has_new_values: bool = False


class Protection:
    """For one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.hash_key = b""  # to be set before the first search
        self._search = SearchCache(CACHED_CHARACTERS)
        self._values = OrderedDict[str, tuple[Repeats, int]]()
        self._value_count = 0

    def search(self, exchange: Exchange) -> Pending:
        if not TraceContext.parse(exchange.traceparent):  # an invalid header could hold any text
            exchange.traceparent = ""
        exchange.session = privacy.pseudonym(self.hash_key, exchange.session)
        exchange.user = privacy.pseudonym(self.hash_key, exchange.user)
        exchange.conversation = exchange.conversation or exchange.id
        if not self._settings.keep_text:
            return Pending(privacy.without_text(exchange))
        if not self._settings.redact:
            return Pending(exchange)
        found = FoundValues(exchange, search=self._search)
        values, before = self._values.pop(exchange.conversation, (Repeats(), 0))
        if count := len(found.teach(values)):
            self._values[exchange.conversation] = values, count
        self._value_count += count - before
        while self._value_count > REMEMBERED_VALUES:
            self._value_count -= self._values.popitem(last=False)[1][1]
        return Pending(exchange, found, values, count > before)

    def spread(self, pending: Pending) -> None:
        """Call this once the whole batch has been searched, so that its later calls count too."""
        if pending.found:
            pending.values = self._values.get(pending.exchange.conversation, (pending.values,))[0]
            pending.found.add_repeats(pending.values)
            pending.found.add_stand_ins()

    async def finish(self, connection: AsyncConnection, batch: Sequence[Pending]) -> list[Exchange]:
        """The exchanges to add, under their conversations' locks. It can be repeated after a rollback."""
        groups: dict[str, list[Pending]] = {}
        for pending in batch:
            groups.setdefault(pending.exchange.conversation, []).append(pending)
        ended = await conversation_rows.ends(connection, groups)
        given = await placeholders.get_many(connection, ended)
        affected = [name for name in ended if _affects_stored(groups[name], ended[name])]
        stored = await conversations.get_many(connection, affected) if affected else {}
        sizes = {name: len(given.setdefault(name, {})) for name in groups}

        def work() -> tuple[list[Exchange], list[Exchange]]:
            new, changed = [], []
            for name, group in groups.items():
                numbering = Numbering(given[name], self.hash_key + name.encode())
                old = stored[name].exchanges if name in stored else []
                calls = self._together(group, old, numbering)
                new += [calls[pending.exchange.id] for pending in group]
                changed += [calls[exchange.id] for exchange in old if calls[exchange.id] is not exchange]
            return new, changed

        new, changed = await asyncio.to_thread(work)
        await placeholders.put(connection, {name: g for name, g in given.items() if len(g) > sizes[name]})
        await exchanges.rewrite(connection, changed)
        return new

    def _together(
        self, group: list[Pending], old: list[Exchange], numbering: Numbering
    ) -> dict[str, Exchange]:
        """All the calls of a conversation by id. A stored one that needs no change is the same object."""
        new = [redact_found(p.found, numbering) if p.found else p.exchange for p in group]
        calls = {exchange.id: exchange for exchange in (*new, *old)}
        if old and group[-1].found:
            values = group[-1].values
            known = len(values)
            for exchange in new:
                later = (other for other in reversed(old) if other.time > exchange.time)
                any(learn_from_later(values, exchange, other) for other in later)
            has_learnt = len(values) > known
            clean = set() if has_learnt else set(texts_of(new[-1]))
            for exchange in list(still_showing(values, [*new, *old] if has_learnt else old, clean)):
                found = FoundValues(exchange, search=self._search)
                found.add_repeats(values)
                calls[exchange.id] = redact_found(found, numbering)
        if self._settings.keep_text and len(calls) > 1:
            _rebuild_histories(calls)
        return calls


def _affects_stored(group: Sequence[Pending], ended: float) -> bool:
    """Most calls only add to the end of a history, and the stored ones need not be read."""
    return any(
        pending.has_new_values
        or _lacks_history(pending.exchange)
        or (pending.values and not pending.exchange.parent)
        or pending.exchange.time + (pending.exchange.latency or 0) < ended
        for pending in group
    )


def _lacks_history(exchange: Exchange) -> bool:
    return bool(exchange.previous_response) and not exchange.inherited and UNSEEN_HISTORY in exchange.unseen


def _rebuild_histories(calls: dict[str, Exchange]) -> None:
    for exchange in conversations.in_order(list(calls.values())):
        parent = calls.get(exchange.parent)
        if parent and _lacks_history(exchange) and not _lacks_history(parent):
            whole = calls[exchange.id] = replace(exchange, redactions=parent.redactions | exchange.redactions)
            continue_from(whole, history_of(parent))

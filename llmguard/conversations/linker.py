"""Gives each call its conversation and its draw, and then passes it to the stages.

Processes that share a store take turns at a log. In its turn, a process reads what the others have linked,
links its own waiting calls, and writes those down. A process that is alone links at once, and only writes.
"""

import asyncio
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec import Raw, Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.conversations.fingerprints import Fingerprints, fingerprints, session_key
from llmguard.conversations.index import MEMORY_SECONDS, LinkIndex
from llmguard.conversations.links import Link, Progress, pack, unpack
from llmguard.conversations.waiting import Call, Notice, WaitingCalls
from llmguard.exchange import Exchange
from llmguard.runtime import Runtime, Stage
from llmguard.sampling.sampler import Sampler
from llmguard.store import link_log

TICK_SECONDS = 0.04
IDLE_SECONDS = 0.5  # between turns, when no call waits and no other process needs news
SAVE_SECONDS, SAVE_LINKS = 2, 1000  # a process that is alone writes only for the next one to start
HEARTBEAT_SECONDS = 10
START_SECONDS = 3  # in which processes that start together learn of each other
STALL_SECONDS = 10  # without a turn, after which calls stop waiting for the store
CLOSE_SECONDS = 1.5
PRUNE_SECONDS = 30


class Entry(Struct, array_like=True):
    """What a process writes to the log in its turn."""

    sender: str
    links: list[Raw]
    waiting: list[Notice]
    wanted: list[str]
    is_leaving: bool


_decode = msgspec.msgpack.Decoder(Entry).decode


class Linker(Stage):
    """The methods that are not coroutines are safe on any thread, and do no I/O."""

    def __init__(self, runtime: Runtime, sampler: Sampler, recall: Callable[[str], Exchange | None]) -> None:
        """`recall` gives the unsampled exchange with an id, if this process still remembers it."""
        super().__init__(runtime)
        self._sampler = sampler
        self._recall = recall
        self._index = LinkIndex(runtime.settings.conversations.memory_mb * 1e6)
        self._waiting = WaitingCalls(self._index)
        self._lock = threading.Lock()
        self._passing_on = threading.Lock()
        self._linked: list[Exchange] = []  # and not yet passed on
        self._to_bring_in: list[str] = []
        self._ongoing: dict[str, Progress] = {}  # of several calls, the last of which was ours
        self._unsent = deque[bytes](maxlen=self._index.capacity)
        self._unsent_wanted = deque[str](maxlen=self._index.capacity)

        self._name = secrets.token_hex(8)
        self._peers: dict[str, float] = {}  # when each last wrote
        self._read_to = 0
        self._entries = deque[tuple[int, int]]()  # each one's number in the log, and its count of links
        self._started = self._last_turn = self._last_written = self._last_pruned = -math.inf
        runtime.metrics.expect_faults("linking")

    def link(self, batch: Sequence[Exchange]) -> None:
        now = time.time()
        with self._lock:
            may_wait = self._may_have_peers(now) and now - self._last_turn < STALL_SECONDS
            for exchange in batch:
                try:
                    prints = fingerprints(exchange)
                except Exception as error:
                    self._link_alone(exchange, error)
                    continue
                if may_wait and exchange.generated and (prints.parents or prints.named or prints.traced):
                    self._waiting.add(Call(exchange, prints, now))
                else:
                    self._link(exchange, prints)
            self._link_all(self._waiting.take_excess())
        self._pass_on()

    def keep(self, exchange: Exchange) -> None:
        """Stores an exchange that was not sampled, and with it the rest of its conversation."""
        with self._lock:
            if progress := self._index.conversation(exchange.conversation):
                progress.unstored = tuple(name for name in progress.unstored if name != exchange.id)
        self._sampler.keep(exchange)
        self.want(exchange.conversation)

    def want(self, conversation: str) -> None:
        """Stores a conversation that was not sampled, from every process that saw a part of it."""
        with self._lock:
            self._want(conversation)
            self._unsent_wanted.append(conversation)
        self._pass_on()

    def conversation_of_session(self, session: str) -> str | None:
        with self._lock:
            progress = self._index.of_group(session_key(session))
        return progress.id if progress else None

    def finished(self, before: float) -> list[Progress]:
        """The conversations of several calls that have been quiet since a time. One process gives each."""
        with self._lock:
            quiet = [name for name, progress in self._ongoing.items() if progress.ended < before]
            return [self._ongoing.pop(name) for name in quiet]

    def _may_have_peers(self, now: float) -> bool:
        is_shared = self.runtime.store.file is None
        return is_shared or bool(self._peers) or now - self._started < START_SECONDS

    def _link_all(self, calls: Iterable[Call]) -> None:
        for call in calls:
            self._link(call.exchange, call.prints)

    def _link(self, exchange: Exchange, prints: Fingerprints) -> None:
        match = self._index.match(exchange, prints)
        # An attempt that a retry rule threw away has the id of the last attempt, with a suffix.
        own_name = exchange.id.rpartition("-")[0] if exchange.enforced == "retried" else exchange.id
        progress = match.conversation or self._index.conversation(own_name)
        exchange.conversation = progress.id if progress else own_name
        exchange.parent = match.parent.id if match.parent else ""
        exchange.earlier_calls = progress.calls if progress else 0
        self._linked.append(exchange)
        if not exchange.generated:
            return
        link = Link(
            exchange.id,
            exchange.conversation,
            exchange.app,
            exchange.time,
            exchange.time + (exchange.latency or 0),
            exchange.cost,
            prints.user,
            prints.session,
            prints.request,
            prints.system,
            tuple(prints.keys),
            (*prints.named, *prints.traced),
            exchange.parent,
            match.parent_key,
            self._sampler.draw(exchange, progress.draw if progress else None),
        )
        progress = self._index.add(link, packed := pack(link))
        if not exchange.past:  # an import would push live conversations out of the others' memory
            self._unsent.append(packed)
        if progress is None:
            return
        self._ongoing[progress.id] = progress
        if len(self._ongoing) > self._index.capacity:
            del self._ongoing[next(iter(self._ongoing))]
        if exchange.probability is None:
            progress.unstored += (exchange.id,)
        if progress.wanted or progress.draw.has_failure:
            self._take_unstored(progress)

    def _link_alone(self, exchange: Exchange, error: Exception) -> None:
        self.runtime.metrics.fault("linking", error)
        self._link(exchange, Fingerprints(0, 0, 0, 0, [], [], [], [], 0))

    def _want(self, conversation: str) -> None:
        if progress := self._index.conversation(conversation):
            progress.wanted = True
            self._take_unstored(progress)

    def _take_unstored(self, progress: Progress) -> None:
        self._to_bring_in += progress.unstored
        progress.unstored = ()

    def _pass_on(self) -> None:
        with self._passing_on:
            with self._lock:
                batch, self._linked = self._linked, []
                earlier, self._to_bring_in = self._to_bring_in, []
            if batch:
                self.runtime.observe(batch)
            for exchange in map(self._recall, earlier):
                if exchange and exchange.choices:  # an outline has no text to add
                    self._sampler.keep(exchange)

    async def run(self) -> None:
        self._started = self._last_turn = time.time()
        every = self.runtime.every
        await asyncio.gather(every(self._pause, "linking", self._step), every(1, "linking", self._unstall))

    async def close(self) -> None:
        deadline = time.time() + CLOSE_SECONDS
        try:
            async with asyncio.timeout(CLOSE_SECONDS + 0.5):  # the recorder needs the rest of the time
                while self._waiting and self._peers and time.time() < deadline:
                    await self.take_turn()
                    await asyncio.sleep(TICK_SECONDS / 4)
                await self.take_turn(is_leaving=True)
        finally:
            self._stop_waiting()

    def _pause(self) -> float:
        return TICK_SECONDS if self._waiting or self._may_have_peers(time.time()) else IDLE_SECONDS

    async def _step(self) -> None:
        now = time.time()
        is_due = not self._may_have_peers(now) or now - self._last_turn > IDLE_SECONDS
        has_news = self._waiting or (self._peers and self._unsent) or self._unsent_wanted
        if is_due or has_news or self._last_written < self._started:
            await self.take_turn()

    async def _unstall(self) -> None:
        if time.time() - self._last_turn > STALL_SECONDS:
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        with self._lock:
            self._link_all(self._waiting.take_all())
        self._pass_on()

    async def take_turn(self, *, is_leaving: bool = False) -> None:
        store = self.runtime.store
        has_news = self._waiting or self._owes_links() or self._unsent_wanted or is_leaving
        is_silent = not has_news and not self._owes_heartbeat()
        try:
            # A whole log takes too long to read while others wait.
            if (is_silent or not self._read_to) and await store.poll(link_log.latest) > self._read_to:
                async with store.read() as connection:
                    await self._read(connection)
            if not is_silent:
                async with store.write() as connection:
                    await link_log.take_turn(connection)
                    await self._read(connection)
                    written = await self._write(connection, is_leaving)
                self._read_to = written or self._read_to
            self._last_turn = time.time()
        finally:
            self._pass_on()

    def _owes_links(self) -> bool:
        now = time.time()
        is_wanted = self._may_have_peers(now) or now - self._last_written > SAVE_SECONDS
        return len(self._unsent) >= (1 if is_wanted else SAVE_LINKS)

    def _owes_heartbeat(self) -> bool:
        """A call that waits elsewhere needs to hear that this process has nothing for it."""
        now = time.time()
        with self._lock:
            self._waiting.forget_stale(now)
        return now - self._last_written > (IDLE_SECONDS if self._waiting.any_elsewhere else HEARTBEAT_SECONDS)

    async def _read(self, connection: AsyncConnection) -> None:
        while page := await link_log.after(connection, self._read_to):
            for self._read_to, written, body in page:
                with self._lock:
                    self._take_in(_decode(body), written)
            if len(page) < link_log.PAGE:
                break
        oldest = time.time() - 3 * HEARTBEAT_SECONDS
        self._peers = {name: written for name, written in self._peers.items() if written > oldest}

    def _take_in(self, entry: Entry, written: float) -> None:
        self._entries.append((self._read_to, len(entry.links)))
        if entry.sender == self._name:  # its commit seemed to fail
            return
        self._peers[entry.sender] = -math.inf if entry.is_leaving else written
        self._waiting.expect(entry.waiting, written)
        for packed in map(bytes, entry.links):
            link = unpack(packed)
            self._waiting.arrived(link.id)
            progress = self._index.add(link, packed)
            self._ongoing.pop(link.conversation, None)
            if progress and progress.draw.has_failure:
                self._take_unstored(progress)
        for conversation in entry.wanted:
            self._want(conversation)

    async def _write(self, connection: AsyncConnection, is_leaving: bool) -> int | None:
        now = time.time()
        # A replica that has just started may take calls before it first writes.
        all_wrote_since = min(self._peers.values(), default=now - START_SECONDS / 2)
        with self._lock:
            is_alone = (
                self.runtime.store.file and not self._peers and now - self._started > START_SECONDS / 10
            )
            self._link_all(
                self._waiting.take_all()
                if is_leaving or is_alone
                else self._waiting.take_ready(now, all_wrote_since)
            )
            entry = Entry(
                self._name,
                [*map(Raw, self._unsent)],
                self._waiting.notices(),
                [*self._unsent_wanted],
                is_leaving,
            )
            body = msgspec.msgpack.encode(entry)
            self._unsent.clear()
            self._unsent_wanted.clear()
        is_empty = not (entry.links or entry.waiting or entry.wanted or is_leaving)
        if is_empty and not self._owes_heartbeat():
            return None
        self._last_written = now
        written = await link_log.append(connection, now, body)
        self._entries.append((written, len(entry.links)))
        if now - self._last_pruned > PRUNE_SECONDS:
            self._last_pruned = now
            await link_log.prune(connection, now - MEMORY_SECONDS, self._oldest_needed())
        return written

    def _oldest_needed(self) -> int:
        """The log need hold no more than a process that starts could remember."""
        excess = sum(count + 1 for _, count in self._entries) - self._index.capacity
        while excess > self._entries[0][1] and len(self._entries) > 1:
            excess -= self._entries.popleft()[1] + 1
        return self._entries[0][0]

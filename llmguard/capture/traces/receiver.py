"""Takes the spans that the admin port receives, and ingests their calls without slowing the proxy."""

import asyncio
import math
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice

import msgspec
from prometheus_client import Counter

from llmguard.capture.traces import otlp
from llmguard.capture.traces.assembler import Assembler, Call
from llmguard.capture.traces.sightings import PROXY, Outline, Sighting, outline, sighting
from llmguard.capture.traces.spans import NO_CONTENT
from llmguard.capture.traffic import SPANS_WITHOUT_TEXT, Traffic
from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.periods import HOUR
from llmguard.runtime import Runtime, Stage, log
from llmguard.store import Store, sightings, state

STEP_SECONDS = 0.5
SHARE_SECONDS = 1
SHARED_FOR = 600  # seconds; longer than a collector goes on retrying
RECEIVED_AT = "traces_received_at"
MOST_PROXIED = 10_000  # calls that are remembered in case spans start to come
FLUSH_CALLS = 500
BEHIND_SECONDS = 5
PROXY_BUSY_SECONDS = 2
# The proxy's thread waits while this one works, so under proxied traffic spans get brief turns.
BRIEF_TURN, LONG_TURN = 0.0002, 0.01
SHARE_BESIDE_PROXY = 0.1

_decode_sightings = msgspec.msgpack.Decoder(list[Sighting]).decode


async def ingest_token(settings: Settings, store: Store) -> str:
    return await state.token(store, "ingest_token", settings.ingest_token)


class TraceReceiver(Stage):
    """Everything but `observe` runs on the background loop."""

    def __init__(
        self,
        runtime: Runtime,
        ingest: Callable[[Exchange, int], None],
        traffic: Traffic,
        flush: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__(runtime)
        self._ingest, self._traffic, self._flush = ingest, traffic, flush
        settings = runtime.settings.traces
        self._assembler = Assembler(settings.wait_seconds, settings.buffer_limit)
        self._working = asyncio.Lock()
        self._turn_began = 0.0
        self._closing = self._sharing = False
        self._releasing_since = math.inf
        self._token = ""
        self._proxied = deque[Outline](maxlen=MOST_PROXIED)
        self._proxied_at = self._received_at = self._announced_at = -math.inf
        self._unshared = deque[Sighting](maxlen=10 * MOST_PROXIED)
        self._known_batches: set[str] = set()
        self._spans = Counter(
            "llmguard_spans",
            "Spans received, by result: a new model call, a repeat of one, any other span, or rejected.",
            ["result"],
            registry=runtime.metrics.registry,
        )
        for result in ("call", "repeat", "other", "rejected"):
            self._spans.labels(result)

    async def token(self) -> str:
        self._token = self._token or await ingest_token(self.runtime.settings, self.runtime.store)
        return self._token

    @property
    def full(self) -> bool:
        """Taking more while behind would keep calls waiting for longer than is promised."""
        return self._assembler.full or time.monotonic() - self._releasing_since > BEHIND_SECONDS

    async def receive(self, read: Callable[[], Iterator[otlp.Span | otlp.Event]]) -> int:
        """Returns the number of records that were rejected. Raises what `read` does."""
        self._received_at = time.time()
        rejected = 0
        async with self._working:
            self._turn_began = time.thread_time()
            self._assembler.begin_request()
            for record in read():
                try:
                    rejected += not self._assembler.add(record, time.monotonic())
                except Exception as error:  # a sender would retry the whole batch for ever
                    self.runtime.metrics.fault("traces", error, log_it=not rejected)
                    rejected += 1
                await self._give_way()
        self._count_spans()
        return rejected

    def observe(self, batch: Sequence[Exchange]) -> None:
        if proxied := [outline(exchange) for exchange in batch if not exchange.source]:
            self._proxied += proxied
            self._proxied_at = time.monotonic()

    async def run(self) -> None:
        await asyncio.gather(
            self.runtime.every(STEP_SECONDS, "traces", lambda: self._release(time.monotonic())),
            self.runtime.every(SHARE_SECONDS, "sightings", self._share),
        )

    async def close(self) -> None:
        if self._received_at == -math.inf and not self._sharing:
            return
        self._closing = True
        try:
            await self._share()  # so as to know all that others have counted
            await self._release(math.inf)
        finally:
            if lost := len(self._assembler.due(math.inf)):
                self.runtime.metrics.drop("shutdown", lost)
                log.warning("calls from traces were not read before shutdown", extra={"count": lost})
        await self._share()

    async def _give_way(self) -> None:
        worked = time.thread_time() - self._turn_began
        beside_proxy = not self._closing and time.monotonic() - self._proxied_at < PROXY_BUSY_SECONDS
        if worked > (BRIEF_TURN if beside_proxy else LONG_TURN):
            await asyncio.sleep(worked * (1 / SHARE_BESIDE_PROXY - 1) if beside_proxy else 0)
            self._turn_began = time.thread_time()

    async def _release(self, now: float) -> None:
        """While the store is down, calls stay here, and senders are told to wait once there is no room."""
        if self._received_at == -math.inf:
            return
        assembler = self._assembler
        self._note_proxied()
        due = iter(assembler.due(now))
        while some := list(islice(due, FLUSH_CALLS)):
            self._releasing_since = min(self._releasing_since, time.monotonic())
            await self._flush()
            async with self._working:
                self._turn_began = time.thread_time()
                for reports in some:
                    if call := assembler.take(reports):
                        self._ingest_call(call)
                    await self._give_way()
        self._releasing_since = math.inf
        self._count_spans()

    def _count_spans(self) -> None:
        while self._assembler.counts:
            result, count = self._assembler.counts.popitem()
            self._spans.labels(result).inc(count)

    def _ingest_call(self, call: Call) -> None:
        exchange = call.exchange
        exchange.past = time.time() - exchange.time - (exchange.latency or 0) > HOUR
        self._ingest(exchange, call.size)
        self._unshared += call.sightings
        if exchange.detail == NO_CONTENT:
            app = self.runtime.metrics.labels.app.admit(exchange.app)
            self._traffic.note(SPANS_WITHOUT_TEXT, f"{app}: set {call.content_setting}")

    def _note_proxied(self) -> None:
        seen = [sighting(PROXY, self._proxied.popleft()) for _ in range(len(self._proxied))]
        self._unshared += seen
        if self._received_at > -math.inf:
            self._assembler.add_counted(seen)

    async def _share(self) -> None:
        """Tells other processes which calls this one has counted, as long as any of them receives spans."""
        now, store = time.time(), self.runtime.store
        receiving = now - self._received_at < SHARED_FOR
        if not (receiving or self._proxied or self._unshared):
            return
        if receiving and now - self._announced_at > SHARED_FOR / 10:
            async with store.write() as connection:
                await state.put(connection, RECEIVED_AT, now)
                await sightings.prune(connection, now - SHARED_FOR)
            self._announced_at = now
        if receiving:
            async with store.read() as connection:
                listed = await sightings.ids(connection, now - SHARED_FOR)
                for batch_id in listed:
                    if batch_id not in self._known_batches and (
                        body := await sightings.get(connection, batch_id)
                    ):
                        self._assembler.add_counted(_decode_sightings(body))
                self._known_batches = set(listed)
        elif now - (await store.poll(state.get, RECEIVED_AT) or 0) > HOUR:
            return
        self._sharing = True
        self._note_proxied()
        if batch := [self._unshared.popleft() for _ in range(len(self._unshared))]:
            batch_id = secrets.token_hex(8)
            self._known_batches.add(batch_id)
            async with store.write() as connection:
                await sightings.put(connection, batch_id, now, msgspec.msgpack.encode(batch))

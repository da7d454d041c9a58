"""Reads each request's headers, and decides whether it is inspected or passes unread."""

import time
from dataclasses import replace
from random import Random

from starlette.types import Scope

from llmguard import formats, judge
from llmguard.capture.ingest import Ingest
from llmguard.capture.inspection import Inspection, InspectionContext
from llmguard.capture.memory import MemoryBudget
from llmguard.capture.signatures import SIGNED, Rejections, SignedWatch, with_signed
from llmguard.capture.traffic import Traffic
from llmguard.capture.versions import Versions
from llmguard.checks import Checker, schemas
from llmguard.exchange import Exchange
from llmguard.runtime import Runtime
from llmguard_proxy.codings import readable_offer
from llmguard_proxy.observer import Blind, Watch

OUR_HEADERS = b"x-llmguard-"
MAX_TAGS = 20
SCHEMAS_SHARE = 1 / 16  # of `proxy.buffer_limit`, for compiled JSON schemas


class TrafficObserver:
    def __init__(
        self, runtime: Runtime, ingest: Ingest, versions: Versions, checker: Checker, traffic: Traffic
    ) -> None:
        self._runtime = runtime
        self._traffic = traffic
        self._rejections = Rejections(runtime.settings, traffic)
        limits = runtime.settings.proxy
        for_schemas = int(limits.buffer_limit * SCHEMAS_SHARE)
        schemas.cache.limit = for_schemas
        budget = MemoryBudget(limits.buffer_limit - for_schemas)
        self._context = InspectionContext(
            ingest, versions, checker, runtime.metrics, budget, int(limits.inspect_limit)
        )
        self._random = Random()  # our own, since a host app may seed the shared one

    def use(self, ingest: Ingest, checker: Checker) -> None:
        """For new requests. Those in flight finish under the rules that they began with."""
        self._context = replace(self._context, ingest=ingest, checker=checker)

    def watch(self, scope: Scope) -> Watch | None:
        now = time.time()
        # An id starts with the clock, because rows in random order take the store twice as long to index.
        number = int(now) % 2**24 << 72 | self._random.getrandbits(72)
        exchange = Exchange(id=f"{number:024x}", time=now, path=scope["path"])
        is_http = scope["type"] == "http"
        wire = formats.detect(exchange.path) if is_http and scope["method"] == "POST" else None
        received = scope["headers"]
        forwarded = scope["headers"] = []
        encoding = b""
        marked = signed = False
        for header in received:
            name, value = header
            if name.startswith(OUR_HEADERS):
                marked = marked or name == b"x-llmguard-judge"
                _label(exchange, name[len(OUR_HEADERS) :], value.decode(errors="replace"))
                continue
            if name == b"accept-encoding" and wire:
                header = (name, readable_offer(value))
            elif name == b"content-encoding":
                encoding = value
            elif name == b"traceparent":
                exchange.traceparent = value[:55].decode(errors="replace")
            elif name == b"authorization":
                signed = value.startswith(SIGNED)
            forwarded.append(header)

        watch = self._choose(exchange, wire, encoding, is_http, marked and judge.own_call(received))
        if signed and watch:
            scope["headers"] = with_signed(received, forwarded)
            return SignedWatch(watch, received, self._rejections)
        return watch

    def _choose(
        self,
        exchange: Exchange,
        wire: formats.WireFormat | None,
        encoding: bytes,
        is_http: bool,
        is_judge: bool,
    ) -> Watch | None:
        if is_judge:
            self._traffic.passed_unread("judge_call")
        elif wire:
            exchange.format = wire.name
            return Inspection(self._context, wire, exchange, encoding)
        else:
            self._traffic.passed_unread("other_path" if is_http else "websocket", exchange.path)
        return Blind([(b"x-llmguard-id", exchange.id.encode())]) if is_http else None

    def failed(self, error: Exception) -> None:
        self._runtime.metrics.fault("observer", error)
        self._traffic.passed_unread("internal_error")


def _label(exchange: Exchange, name: bytes, value: str) -> None:
    if name == b"app":
        exchange.app = value
    elif name == b"prompt":
        exchange.prompt = value
    elif name == b"session":
        exchange.session = value
    elif name == b"user":
        exchange.user = value
    elif name == b"environment":
        exchange.environment = value
    elif name == b"tags":
        tags = [tag.strip() for tag in value.split(",") if tag.strip()]
        exchange.tags = (*exchange.tags, *tags)[:MAX_TAGS]

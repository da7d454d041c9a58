"""A file of past traffic as exchanges, each with an id that is the same whenever the file is read."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from pathlib import Path

import msgspec

from llmguard.capture.traces import otlp
from llmguard.capture.traces.assembler import Assembler
from llmguard.datasets import Row, RowError
from llmguard.datasets.traffic import read_traffic
from llmguard.exchange import Exchange
from llmguard.formats import FormatError
from llmguard.periods import DAY

SPANS_BYTES = 32 * 2**20  # for spans that wait for the rest of their trace
MOST_REMEMBERED = 100_000  # rows, to tell apart those that are exactly alike


class LogFile:
    """Iterate over it once. It yields an error for each row that cannot be used, and goes on."""

    def __init__(self, path: Path | str, mapping: Mapping[str, str]) -> None:
        self._rows = read_traffic(path, mapping)
        self._assembler = Assembler(wait_seconds=1, max_bytes=SPANS_BYTES)
        self._alike = Counter[bytes]()
        self.settings_for_text = Counter[str]()  # spans with no text, by the setting that would add it

    def __iter__(self) -> Iterator[Exchange | RowError]:
        for row, content in self._rows:
            if isinstance(content, RowError):
                yield content
            elif isinstance(content, bytes):
                yield from self._read_spans(row, content)
            elif content[0].time > time.time() + DAY:
                yield row.error("`time` is in the future")
            else:
                yield from map(self._identified, content)
        yield from self._traced_calls(math.inf)

    def _read_spans(self, row: Row, request: bytes) -> Iterator[Exchange | RowError]:
        self._assembler.begin_request()
        try:
            records = otlp.read_json(request)
        except FormatError as error:
            yield row.error(f"not OTLP JSON: {error}")
            return
        if rejected := sum([not self._assembler.add(record, now=0) for record in records]):
            yield row.error(f"{rejected:,} of its spans lack a valid trace id or span id in hexadecimal")
        yield from self._traced_calls(now=0)

    def _traced_calls(self, now: float) -> Iterator[Exchange]:
        for call in filter(None, map(self._assembler.take, self._assembler.due(now))):
            if call.exchange.outcome == "uninspected":
                self.settings_for_text[call.content_setting] += 1
            call.exchange.probability = 1.0
            yield call.exchange

    def _identified(self, exchange: Exchange) -> Exchange:
        if exchange.id:
            return exchange
        # Only what no other column can change, so that a fuller copy of the log has the same ids.
        said = [(message.role, message.content) for message in exchange.messages]
        calls = [(call.name, call.arguments) for call in exchange.tool_calls]
        identity = (exchange.time, exchange.response_id, exchange.app, said, exchange.answer, calls)
        digest = blake2b(msgspec.json.encode(identity), digest_size=12).digest()
        if len(self._alike) >= MOST_REMEMBERED:
            self._alike.clear()
        self._alike[digest] += 1
        repeat = self._alike[digest]
        exchange.id = digest.hex() if repeat == 1 else f"{digest.hex()}-{repeat}"
        exchange.probability = 1.0
        return exchange

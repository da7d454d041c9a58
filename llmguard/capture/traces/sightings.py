"""Recognises a call that more than one source reports: the proxy, and any number of instrumentations."""

from collections.abc import Iterator
from hashlib import blake2b
from zlib import crc32

from msgspec import Struct, json

from llmguard.exchange import Exchange

PROXY = "proxy"
COMPARED_CHARS = 40  # of each text, so that a copy which an exporter cut still matches
CLOCK_SLACK = 0.1  # seconds by which a span may fail to overlap what the proxy saw, on another machine
SAME_ID_SLACK = 60  # the same for two with one response id, which some servers use again
BUCKET_SECONDS = 2
GENERATION_SIZE = 25_000
MOST_CANDIDATES = 64

Outline = bytes  # packed, since thousands are kept
_pack = json.Encoder().encode
_unpack = json.Decoder(tuple[float, float, str, str, str, int | None]).decode


class Sighting(Struct, array_like=True, gc=False):
    """One source's report of a call. Each number is a digest, or 0 where the source does not know.

    These are shared through the store, so a text's digest is too short to find the text from.
    """

    source: str
    span: int
    start: float
    end: float
    response: int
    question: int
    answer: int
    tokens: int

    def contradicts(self, other: "Sighting") -> bool:
        if _differ(self.answer, other.answer):
            return True
        if self.response and other.response:
            return self.response != other.response
        return _differ(self.question, other.question) or _differ(self.tokens, other.tokens)

    def is_same_call(self, other: "Sighting") -> bool:
        slack = CLOCK_SLACK if PROXY in (self.source, other.source) else 0
        if self.response and other.response:
            slack = SAME_ID_SLACK
        overlaps = self.start <= other.end + slack and other.start <= self.end + slack
        return overlaps and not self.contradicts(other)

    def keys(self, *offsets: int) -> Iterator[int]:
        if self.response:
            yield self.response
        bucket = int(self.end // BUCKET_SECONDS)
        for feature in filter(None, (self.question, self.tokens)):
            for offset in offsets:
                yield hash((bucket + offset, feature))


def outline(exchange: Exchange) -> Outline:
    """What `sighting` needs, without holding the exchange. Every proxied request pays for this."""
    messages, choices = exchange.messages, exchange.choices
    parts = (
        exchange.time,
        exchange.latency or 0,
        exchange.response_id,
        messages[-1].content[:COMPARED_CHARS] if messages else "",
        # The app did not get the answer that a rule replaced.
        choices[0].text[:COMPARED_CHARS] if choices and not exchange.enforced else "",
        exchange.output_tokens,
    )
    return _pack(parts)


def sighting(source: str, seen: Outline, span: str = "") -> Sighting:
    start, latency, response_id, question, answer, output_tokens = _unpack(seen)
    tokens = -(output_tokens or 0)  # negative, so that as a key it is no question
    return Sighting(
        source,
        _digest(span),
        start,
        start + latency,
        _digest(response_id),
        _short_digest(question),
        _short_digest(answer),
        tokens,
    )


def _digest(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) if name else 0


def _short_digest(text: str) -> int:
    return crc32(text.encode()) % 0xFFFF + 1 if text else 0


def _differ(one: int, other: int) -> bool:
    return bool(one and other) and one != other


class Reports(Struct, gc=False, eq=False):
    """The sightings of one call."""

    sightings: list[Sighting]
    counted: bool = False

    def accepts(self, new: Sighting) -> bool:
        """One source reports a call once, so its second sighting of the same words is a second call."""
        return all(new.source != old.source and new.is_same_call(old) for old in self.sightings)


class RecentCalls:
    """The latest sightings, in two generations, of which the older is dropped whole."""

    def __init__(self) -> None:
        self._generations: list[dict[int, list[Reports]]] = [{}, {}]
        self._added = 0

    def with_span(self, span: int) -> Reports | None:
        for index in self._generations:
            if found := index.get(span):
                return found[0]
        return None

    def match(self, new: Sighting) -> Reports | None:
        """The call that another source has reported, and of several the nearest in time."""
        candidates = [
            reports
            for key in new.keys(-1, 0, 1)
            for index in self._generations
            for reports in index.get(key, ())
            if reports.sightings[0].source != new.source and reports.accepts(new)
        ]
        return min(candidates, key=lambda reports: abs(reports.sightings[0].end - new.end), default=None)

    def add(self, new: Sighting, reports: Reports | None) -> Reports:
        """Adds a sighting to the reports of its call, or of a new one."""
        reports = reports or Reports([])
        reports.sightings.append(new)
        self._added += 1
        if self._added % GENERATION_SIZE == 0:
            self._generations = [{}, self._generations[0]]
        index = self._generations[0]
        if new.span:
            index[new.span] = [reports]
        for key in new.keys(0):
            if same_key := index.get(key):
                same_key.append(reports)
                del same_key[:-MOST_CANDIDATES]
            else:
                index[key] = [reports]
        return reports

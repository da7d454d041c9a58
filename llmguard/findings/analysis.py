"""From one app's observations to its findings, with their figures and examples. This imports numpy."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from llmguard.findings.observations import GAP, Observation
from llmguard.findings.patterns import Pattern, find_patterns, masked
from llmguard.findings.topics import FALSE_TOPIC_RATE, Embed, find_topics
from llmguard.findings.vectors import Floats, packed, text_vectors, unit, wording_vectors
from llmguard.periods import DAY, WEEK
from llmguard.store.findings import Finding, Member, Version

T = TypeVar("T")

MOST_PATTERNS = 30
MOST_VERSIONS = 10
EXAMPLES = 5
CANDIDATES = 60  # that examples and signatures are drawn from
BACKGROUND = 500
# A topic that has only begun to fail is diluted by its good days, so the last day is also searched alone.
RECENT, RECENT_SHARE, RECENT_FALSE_RATE = DAY, 0.3, 0.01


class Found(NamedTuple):
    finding: Finding
    observations: list[Observation]
    failures: list[float]  # how many each of them stands for
    excerpts: list[str]  # varied requests, or reasons, from which a title can be written
    signature: str

    def members(self) -> list[Member]:
        places = {name: place for place, name in enumerate(self.finding.examples)}
        pairs = zip(self.observations, self.failures, strict=True)
        return [Member(seen.id, seen.time, failures, places.get(seen.id)) for seen, failures in pairs]


def analyse(app: str, observations: Sequence[Observation], now: float, embed: Embed) -> list[Found]:
    """Topics, the clearest first, and then patterns, the largest first."""
    weighed = [seen for seen in observations if seen.weight]
    topics = list(_topics(app, weighed, embed, FALSE_TOPIC_RATE))
    recent = [seen for seen in weighed if seen.time > now - RECENT]
    if len(recent) < RECENT_SHARE * len(weighed):
        known = {seen.id for topic in topics for seen in topic.observations}
        for topic in _topics(app, recent, embed, RECENT_FALSE_RATE):
            if 3 * sum(seen.id in known for seen in topic.observations) < len(topic.observations):
                topics.append(topic)
    patterns = sorted(find_patterns(observations), key=lambda pattern: -sum(_weights(pattern).values()))
    results = topics + [_pattern(app, pattern) for pattern in patterns[:MOST_PATTERNS]]
    for found in results:
        _add_figures(found, now)
    return results


def likeness(signature: str, other: str) -> float:
    """The cosine between two signatures."""
    if not (signature and other):
        return 0.0
    first, second = (unit(np.frombuffer(base64.b64decode(text), np.int8)) for text in (signature, other))
    return float(first @ second)


def _topics(app: str, observations: Sequence[Observation], embed: Embed, chance: float) -> Iterator[Found]:
    requests = [seen.request for seen in observations]
    topics = find_topics(
        requests,
        [seen.failed for seen in observations],
        [seen.weight for seen in observations],
        [seen.conversation for seen in observations],
        embed,
        chance,
    )
    for title, members, rate, other_rate in topics:
        inside = [observations[number] for number in members]
        failing = [seen for seen in inside if seen.failed]
        examples = _varied(failing[: max(len(failing) // 2, EXAMPLES)])
        finding = Finding(app=app, kind="topic", title=title, answers=0, rate=rate, other_rate=other_rate)
        finding.examples = [seen.id for seen in examples]
        own, background = _spread([seen.request for seen in inside]), _spread(requests, BACKGROUND)
        vectors = unit(text_vectors([*own, *background]))
        signature = _signature(vectors[: len(own)].mean(axis=0) - vectors[len(own) :].mean(axis=0))
        failures = [seen.weight * seen.failed for seen in inside]
        yield Found(finding, inside, failures, [seen.request for seen in examples], signature)


def _weights(pattern: Pattern) -> dict[str, float]:
    """By exchange, since one can show the same error twice."""
    return {seen.id: seen.weight_of(evidence) for seen, evidence in pattern.signs}


def _pattern(app: str, pattern: Pattern) -> Found:
    weights = _weights(pattern)
    inside = sorted({seen.id: seen for seen, _ in pattern.signs}.values(), key=lambda seen: -seen.time)
    finding = Finding(app=app, kind="pattern", source=pattern.source, title=pattern.title, answers=0)
    finding.examples = [seen.id for seen in _varied(inside)]
    texts = _spread([evidence.text for _, evidence in pattern.signs])
    # An app has one such pattern for gaps, whatever they are about, and one for a check without reasons.
    wording = [pattern.source if pattern.source == GAP else masked(text) or pattern.source for text in texts]
    signature = _signature(unit(wording_vectors(wording)).mean(axis=0))
    excerpts = _spread(list(dict.fromkeys(texts)), 2 * EXAMPLES)
    return Found(finding, inside, [weights[seen.id] for seen in inside], excerpts, signature)


def _add_figures(found: Found, now: float) -> None:
    finding = found.finding
    failing = [(seen, count) for seen, count in zip(found.observations, found.failures, strict=True) if count]
    finding.exchanges = [seen.id for seen in found.observations]
    finding.answers = round(sum(found.failures), 1)
    if times := [seen.time for seen, _ in failing if seen.time]:
        finding.first_seen, finding.last_seen = min(times), max(times)
        finding.this_week, finding.last_week = (
            round(sum(count for seen, count in failing if max(now - seen.time, 0) // WEEK == weeks_ago), 1)
            for weeks_ago in (0, 1)
        )
    by_version: defaultdict[tuple[str, str], float] = defaultdict(float)
    for seen, count in failing:
        if seen.model or seen.prompt:
            by_version[seen.model, seen.prompt] += count
    largest = sorted(by_version.items(), key=lambda item: -item[1])[:MOST_VERSIONS]
    finding.versions = [Version(*version, round(count, 1)) for version, count in largest]


def _varied(observations: Sequence[Observation]) -> list[Observation]:
    """The first, and then each time the one whose request is least like those chosen."""
    one_each: dict[str, Observation] = {}
    for seen in observations:
        one_each.setdefault(seen.conversation or seen.id, seen)
    candidates = _spread(list({seen.request: seen for seen in one_each.values()}.values()))
    directions = unit(wording_vectors([seen.request for seen in candidates]))
    chosen = [0]
    while len(chosen) < min(EXAMPLES, len(candidates)):
        closest = (directions @ directions[chosen].T).max(axis=1)
        closest[chosen] = np.inf
        chosen.append(int(closest.argmin()))
    return [candidates[number] for number in chosen]


def _spread(items: Sequence[T], most: int = CANDIDATES) -> list[T]:
    return list(items[:: len(items) // (most + 1) + 1])


def _signature(direction: Floats) -> str:
    return base64.b64encode(packed(direction[None]).tobytes()).decode()

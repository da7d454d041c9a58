"""Which kinds of live traffic have too few golden cases."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from llmguard.exchange import Exchange

ENOUGH_TRAFFIC = 20  # sampled exchanges
LEAST_SHARE = 0.05
MOST_TOPICS = 5
LONG_REQUEST = 8_000  # characters

_WORD = re.compile(r"[^\W\d_]{4,20}")
_NOT_ASKED = re.compile(r"(?s)<(context|documents?|passages?|sources?)\b.*?(?:</\1>|$)|https?://\S+")
_OTHER_SCRIPT = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")
_COMMON = re.compile(
    "about|after|also|been|before|could|does|email|explain|from|give|have|hello|help|here|into|just|know|like|"
    "long|make|many|more|much|need|only|phone|please|should|show|some|still|take|tell|than|thanks?|that|their|"
    "them|then|there|these|they|this|want|were|what|when|where|which|will|with|would|write|your"
)


class Gap(Struct, frozen=True):
    kind: str
    traffic: float  # its share of live traffic
    cases: float  # its share of the set


def _traits(exchange: Exchange) -> Iterable[str]:
    roles = [message.role for message in exchange.messages]
    traits = {
        "conversations of several turns": roles.count("user") > 1,
        "requests that offer tools": exchange.tools,
        "turns after a tool's result": "tool" in roles,
        "requests for JSON": exchange.wants_json,
        "requests with attachments": any(message.attachments for message in exchange.messages),
        "long requests": sum(len(message.content) for message in exchange.messages) > LONG_REQUEST,
        "questions in other scripts than Latin": _OTHER_SCRIPT.search(exchange.question[:200]),
    }
    return [trait for trait, present in traits.items() if present]


def _words(exchange: Exchange) -> Iterable[str]:
    return set(_WORD.findall(_NOT_ASKED.sub(" ", exchange.question.casefold())[:300]))


def _by_kind(
    exchanges: Sequence[Exchange], kinds: Callable[[Exchange], Iterable[str]]
) -> dict[str, set[int]]:
    places = defaultdict[str, set[int]](set)
    for place, exchange in enumerate(exchanges):
        for kind in kinds(exchange):
            places[kind].add(place)
    return places


def under_covered(cases: Sequence[Exchange], traffic: Sequence[Exchange]) -> list[Gap]:
    """Kinds that are at least a twentieth of the traffic and have under half that share of the cases."""
    if len(traffic) < ENOUGH_TRAFFIC:
        return []
    weights = [1 / (exchange.probability or 1) for exchange in traffic]
    total = sum(weights)

    def share(places: set[int]) -> float:
        return sum(weights[place] for place in places) / total

    def gaps(kinds: Callable[[Exchange], Iterable[str]]) -> list[tuple[Gap, set[int]]]:
        covered = _by_kind(cases, kinds)
        found = [
            (Gap(kind, share(places), len(covered[kind]) / max(len(cases), 1)), places)
            for kind, places in _by_kind(traffic, kinds).items()
            if len(places) > 2
        ]
        found = [(gap, places) for gap, places in found if gap.traffic >= max(LEAST_SHARE, 2 * gap.cases)]
        return sorted(found, key=lambda pair: (-pair[0].traffic, -len(pair[0].kind), pair[0].kind))

    found = [gap for gap, _ in gaps(_traits)]
    if len({exchange.app for exchange in traffic}) > 1:
        found += [gap for gap, _ in gaps(lambda exchange: [f"the app {exchange.app}"])]

    # Words that go together are one topic, so each must be about mostly other questions than those before it.
    topics: list[Gap] = []
    explained: set[int] = set()
    for gap, places in gaps(_words):
        if not _COMMON.fullmatch(gap.kind) and share(places - explained) > gap.traffic / 2:
            topics.append(Gap(f'questions that mention "{gap.kind}"', gap.traffic, gap.cases))
            explained |= places
    return sorted(found + topics[:MOST_TOPICS], key=lambda gap: gap.cases - gap.traffic)

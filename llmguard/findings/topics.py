"""Topics: groups of similar requests that fail clearly more often than the rest. This imports numpy."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmguard.findings.keywords import keywords
from llmguard.findings.observations import REQUEST_ENDS
from llmguard.findings.scan import Outcomes, scan
from llmguard.findings.vectors import Floats, Indices, Vectors, text_vectors
from llmguard.text import ends, folded

FALSE_TOPIC_RATE = 0.035
UNTITLED = "similar requests"

_PUNCTUATION = re.compile(r"[\W_]+")

Embed = Callable[[Sequence[str]], Vectors]


class Topic(NamedTuple):
    title: str  # made of users' words
    members: list[int]  # positions in the input, failed or not, the most typical first
    rate: float  # the weighted share of them that failed
    other_rate: float  # the same for everything else


def find_topics(
    texts: Sequence[str],
    failed: Sequence[bool],
    weights: Sequence[float] | None = None,
    conversations: Sequence[str] | None = None,
    embed: Embed = text_vectors,
    chance: float = FALSE_TOPIC_RATE,
) -> list[Topic]:
    """The clearest first. If failures are spread evenly, at most `chance` of calls return any.

    A weight is the number of answers that a row stands for. The rows of one conversation count once, and so
    do the copies of one request. A conversation of "" is none.
    """
    rows = np.array([number for number, text in enumerate(texts) if text.strip()], np.intp)
    bad = np.array(failed, bool)[rows]
    weight = np.ones(len(rows)) if weights is None else np.array(weights, float)[rows]
    if bad.all() or not bad.any():
        return []

    conversation_of = _numbered([(conversations and conversations[row]) or row for row in rows.tolist()])
    longest = [""] * (conversation_of.max() + 1)
    for row, conversation in zip(rows, conversation_of, strict=True):
        longest[conversation] = max(longest[conversation], ends(texts[row], REQUEST_ENDS), key=len)
    request_of = _numbered([_PUNCTUATION.sub("", folded(text)) or text for text in longest])
    requests = [longest[first] for first in np.unique(request_of, return_index=True)[1]]
    columns = (weight * bad, weight * ~bad, weight**2 * bad, weight**2 * ~bad)
    outcomes = Outcomes(*(_means(_means(column, conversation_of), request_of) for column in columns))

    topics = []
    request_of_row = request_of[conversation_of]
    groups = scan(embed(requests), outcomes, np.bincount(request_of_row), chance)
    for group in _joined_by_name(groups, requests):
        rank = np.full(len(requests), len(requests))
        rank[group] = np.arange(len(group))
        inside = rank[request_of_row] < len(requests)
        members = rows[inside][np.argsort(rank[request_of_row[inside]], kind="stable")]
        title = ", ".join(_keywords_of(group, requests)) or UNTITLED
        rate, other_rate = (float(np.average(bad[part], weights=weight[part])) for part in (inside, ~inside))
        if rate > other_rate:  # one much-repeated request can outweigh all the others
            topics.append(Topic(title, members.tolist(), rate, other_rate))
    return topics


def _keywords_of(group: Indices, requests: Sequence[str]) -> list[str]:
    others = np.setdiff1d(np.arange(len(requests)), group)
    return keywords([requests[number] for number in group], [requests[number] for number in others])


def _joined_by_name(groups: Sequence[Indices], requests: Sequence[str]) -> list[Indices]:
    """The scan can find one subject several times, once for each way of asking about it.

    A group joins an earlier one if it mostly uses a word of that one's name, and other requests seldom do.
    """
    if len(groups) < 2:
        return list(groups)
    texts, found = [folded(request) for request in requests], np.concatenate(groups)
    joined: list[Indices] = []
    users_of_words: list[tuple[int, NDArray[np.bool]]] = []
    for group in groups:
        for number, uses in users_of_words:
            if uses[group].mean() > 0.5 and uses[found].sum() > uses.sum() / 2:
                joined[number] = np.concatenate([joined[number], group])
                break
        else:
            for word in " ".join(_keywords_of(group, requests)[:1]).split():
                users_of_words.append((len(joined), np.array([word in text for text in texts])))
            joined.append(group)
    return joined


def _numbered(keys: Sequence[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def _means(values: Floats, groups: Indices) -> Floats:
    return np.bincount(groups, values) / np.bincount(groups)

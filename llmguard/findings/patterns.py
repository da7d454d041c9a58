"""Patterns: failures that are alike in what went wrong. This imports numpy."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from llmguard.findings.keywords import NUMBERED, keywords
from llmguard.findings.observations import COMMENT, GAP, JUDGE, TOOL, Evidence, Observation
from llmguard.findings.vectors import Floats, Indices, Vectors, centre, cosines, unit, wording_vectors
from llmguard.privacy.placeholder import PLACEHOLDER
from llmguard.text import folded

MASK = "#"
LONGEST_TITLE = 140
MOST_CLUSTERS, KEPT_CLUSTERS = 200, 50
# The mean cosine at which a text joins a group. Programs repeat themselves, and people and judges do not.
SAME_MESSAGE, SAME_MEANING = 0.6, 0.25
SAME_ANSWERS = 0.8  # the share of their answers that two groups must have in common to be one
FEWEST_IN_PROSE = 3  # conversations; fewer may be alike by chance
GAP_TITLE = "Answers say that the documents do not cover the question"

_QUOTED = re.compile(
    r"""(?<=[\s:=(])(?:'[^'\n]{1,80}'|"[^"\n]{1,80}")(?![\w])|https?://[^\s"']+|“[^”]{1,80}”"""
)
_JSON_SYNTAX = re.compile(r"""["']\w+["']\s*:\s*(?:true|false|null|True|False|None)?|[{}\[\]]""")
_WORD = re.compile(r"\w+")

Sign = tuple[Observation, Evidence]
Group = tuple[str, list[Sign]]  # with its most typical text


class Pattern(NamedTuple):
    source: str
    title: str
    signs: list[Sign]


def find_patterns(observations: Sequence[Observation]) -> Iterator[Pattern]:
    by_source: defaultdict[str, list[Sign]] = defaultdict(list)
    for seen in observations:
        for evidence in seen.evidence:
            by_source[evidence.source].append((seen, evidence))
    if gaps := by_source.pop(GAP, None):
        asked = list({seen.request: None for seen, _ in gaps})
        about = ", ".join(keywords(asked, [seen.request for seen in observations if not seen.evidence]))
        yield Pattern(GAP, f"{GAP_TITLE} ({about})" if about else GAP_TITLE, gaps)
    for source, signs in by_source.items():
        groups = list(_groups(source, signs))
        for text, alike in _joined(groups) if source == JUDGE else groups:
            yield Pattern(source, _title(source, text, alike), alike)


def is_prose(source: str) -> bool:
    return source in (JUDGE, COMMENT)


def masked(message: str) -> str:
    """A program's message without the values that differ from one time to the next."""
    message = " ".join(message.split())
    if message.startswith(("{", "[{")):
        message = _JSON_SYNTAX.sub("", message).replace('"', "").strip(" ,")
    for varying in (PLACEHOLDER, _QUOTED, NUMBERED):
        message = varying.sub(MASK, message)
    return message


def _comparable(seen: Observation, evidence: Evidence) -> str:
    if not is_prose(evidence.source):
        return masked(evidence.text)
    # Words of the request say what it was about, and the others say what went wrong.
    asked = {word for word in _WORD.findall(folded(seen.request)) if len(word) > 3}
    words = _WORD.findall(folded(masked(evidence.text)))
    return " ".join(word for word in words if word not in asked) or evidence.text


def _groups(source: str, signs: list[Sign]) -> Iterator[Group]:
    by_text: defaultdict[str, list[Sign]] = defaultdict(list)
    for sign in signs:
        by_text[_comparable(*sign)].append(sign)
    texts = sorted(by_text, key=lambda text: -len(by_text[text]))
    vectors = wording_vectors([text.replace(MASK, "") for text in texts])
    for cluster in _clusters(vectors, SAME_MEANING if is_prose(source) else SAME_MESSAGE):
        alike = [sign for number in cluster for sign in by_text[texts[number]]]
        if not is_prose(source):
            yield texts[cluster[0]], alike
        elif len({seen.conversation or seen.id for seen, _ in alike}) >= FEWEST_IN_PROSE:
            copies = np.array([len(by_text[texts[number]]) for number in cluster])
            typical = cluster[(cosines(vectors, cluster, centre(vectors, cluster)) * copies).argmax()]
            yield by_text[texts[typical]][0][1].text, alike


def _joined(groups: list[Group]) -> list[Group]:
    """One fault often fails several criteria, and the judge explains each in other words."""
    kept: list[tuple[set[str], Group]] = []
    for text, signs in sorted(groups, key=lambda group: -len(group[1])):
        answers = {seen.id for seen, _ in signs}
        for others, (_, their_signs) in kept:
            if len(answers & others) >= SAME_ANSWERS * len(answers | others):
                their_signs.extend(signs)
                break
        else:
            kept.append((answers, (text, signs)))
    return [group for _, group in kept]


def _clusters(vectors: Vectors, alike: float) -> list[Indices]:
    """Each text joins the group that it is most like on average, or starts one."""
    sums = np.zeros((MOST_CLUSTERS, vectors.shape[1]), np.float32)
    sizes, started = np.zeros(MOST_CLUSTERS), np.zeros(MOST_CLUSTERS)
    groups: list[list[int]] = []
    for number, row in enumerate(vectors):
        direction, count = unit(row), len(groups)
        likeness = sums[:count] @ direction / sizes[:count]
        if count and likeness.max() >= alike:
            place = int(likeness.argmax())
        elif count < MOST_CLUSTERS:
            place = count
            groups.append([])
        else:  # the smallest group gives up its place, unless it began with one of the commonest texts
            place = KEPT_CLUSTERS + int(np.lexsort((started[KEPT_CLUSTERS:], sizes[KEPT_CLUSTERS:]))[0])
            started[place] = number
            sums[place], sizes[place], groups[place] = 0, 0, []
        sums[place] += direction
        sizes[place] += 1
        groups[place].append(number)
    return [np.array(group) for group in _merged(groups, sums, alike)]


def _merged(groups: list[list[int]], sums: Floats, alike: float) -> list[list[int]]:
    """Two groups can start apart and turn out alike, depending on which texts came first."""
    sums = sums[: len(groups)]
    products = sums @ sums.T
    while True:
        sizes = np.array([len(group) or np.inf for group in groups])
        likeness = np.triu(products / np.outer(sizes, sizes), 1)
        if likeness.max() < alike:
            return [sorted(group) for group in groups if group]
        first, second = np.unravel_index(likeness.argmax(), likeness.shape)
        groups[first], groups[second] = groups[first] + groups[second], []
        products[first] += products[second]
        products[:, first] += products[:, second]


def _title(source: str, text: str, signs: Sequence[Sign]) -> str:
    names = ", ".join(name for name, _ in Counter(evidence.name for _, evidence in signs).most_common(3))
    label = {TOOL: names or "A tool", JUDGE: f"Low {names}", COMMENT: "Users say"}.get(
        source, f"Failed {names}"
    )
    title = " ".join(f"{label}: {text}".split()) if text else label
    return title if len(title) <= LONGEST_TITLE else f"{title[: LONGEST_TITLE - 1]}…"

"""Carries a finding's identity, and what people did with it, from one search to the next."""

import math
import secrets
from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.findings.analysis import Found, likeness
from llmguard.store import findings
from llmguard.store.findings import Finding

SHARED_EXCHANGES = 0.5  # of the smaller of the two
ALIKE = {"topic": 0.55, "pattern": 0.7}  # signatures, for a finding whose earlier exchanges have aged out
FEWEST_TO_RETURN = 3
RETURN_EVIDENCE = 7  # a log-likelihood ratio


async def save(connection: AsyncConnection, app: str, results: Sequence[Found], now: float) -> None:
    """Replaces an app's findings with those of a new search."""
    earlier = _matches(results, await findings.known(connection, app))
    await findings.retire(connection, app)
    for number, found in enumerate(results):
        finding = found.finding
        if before := earlier.get(number):
            finding.id, finding.found = before.id, before.found
            finding.status, finding.status_time = before.status, before.status_time
            finding.first_seen = min(filter(None, (before.first_seen, finding.first_seen)), default=None)
            if before.status == "fixed" and _came_back(found, before.status_time or 0):
                finding.status, finding.status_time = "returned", now
        else:
            finding.id, finding.found = secrets.token_hex(6), now
        await findings.put(connection, finding, found.signature, found.members())


def _matches(results: Sequence[Found], known: Sequence[tuple[Finding, str]]) -> dict[int, Finding]:
    """For each result's number, the earlier finding that it continues. The closest pairs choose first."""
    pairs = []
    for before, signature in known:
        had = set(before.exchanges)
        for number, (finding, *_, own_signature) in enumerate(results):
            if (finding.kind, finding.source) == (before.kind, before.source):
                shared = len(had.intersection(finding.exchanges)) / (
                    min(len(had), len(finding.exchanges)) or 1
                )
                alike = likeness(signature, own_signature)
                if shared >= SHARED_EXCHANGES or alike >= ALIKE[finding.kind]:
                    pairs.append((shared + alike, number, before))
    matches: dict[int, Finding] = {}
    for _, number, before in sorted(pairs, key=lambda pair: -pair[0]):
        if number not in matches and all(before is not taken for taken in matches.values()):
            matches[number] = before
    return matches


def _came_back(found: Found, fixed: float) -> bool:
    """A fixed topic still fails as often as the rest, so its latest answers must do clearly worse."""
    since = sorted((seen for seen in found.observations if seen.time > fixed), key=lambda seen: -seen.time)
    if found.finding.other_rate is None:
        return len({seen.conversation or seen.id for seen in since}) >= FEWEST_TO_RETURN
    answers = failures = 0.0
    conversations = set()
    for seen in since:
        answers += seen.weight
        if seen.failed:
            failures += seen.weight
            conversations.add(seen.conversation or seen.id)
            excess = failures / max(found.finding.other_rate * answers, 1e-9)
            evidence = len(conversations) * (math.log(excess) - 1 + 1 / excess)
            if len(conversations) >= FEWEST_TO_RETURN and excess > 1 and evidence >= RETURN_EVIDENCE:
                return True
    return False

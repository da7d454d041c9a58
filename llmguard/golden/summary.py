"""What a golden set holds, and what it lacks."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.datasets import Case
from llmguard.datasets.identity import content_version
from llmguard.datasets.validation import MOST_PROMPTS, dataset_warnings
from llmguard.exchange import Exchange
from llmguard.golden.coverage import Gap, under_covered
from llmguard.store import golden as stored
from llmguard.text import folded

TRAFFIC_SAMPLE = 500
UNSET = "none"


class Summary(Struct, frozen=True):
    cases: int
    version: str
    categories: dict[str, int]
    difficulties: dict[str, int]
    under_covered: list[Gap]
    warnings: list[str]


def _count(names: Iterable[str]) -> dict[str, int]:
    spelling: dict[str, str] = {}
    return dict(Counter(spelling.setdefault(folded(name), name or UNSET) for name in names).most_common())


def describe(cases: Sequence[Case], traffic: Sequence[Exchange] = ()) -> Summary:
    """`traffic` is a sample of live exchanges, the newest first."""
    traffic = [exchange for exchange in traffic if exchange.messages]
    prompts: dict[tuple[str, str], str] = {}
    for exchange in traffic:
        if len(prompts) < MOST_PROMPTS // 2 and (prompt := exchange.system_prompt):
            # A template may have been filled with the exchange's own question, which is no example.
            prompts.setdefault((exchange.app, exchange.prompt), prompt.replace(exchange.question, ""))
    requests = [replace(case.to_exchange(), app=case.app or case.category) for case in cases]
    return Summary(
        cases=len(cases),
        version=content_version(cases),
        categories=_count(case.category for case in cases),
        difficulties=_count(case.difficulty for case in cases),
        under_covered=under_covered(requests, traffic),
        warnings=dataset_warnings(cases, prompts.values()),
    )


async def summarise(connection: AsyncConnection, cases: Sequence[Case] | None = None) -> Summary:
    """The stored set, or the given cases, against the stored traffic."""
    cases = await stored.cases(connection) if cases is None else cases
    return describe(cases, await stored.traffic_sample(connection, TRAFFIC_SAMPLE))

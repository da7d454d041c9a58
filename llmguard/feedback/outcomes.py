"""Gives a conversation a score, from the judge or from the app, in place of its earlier one."""

from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.store import exchanges, outcomes, state

NAMES = "outcome_names"
MOST_NAMES = 50


async def names(connection: AsyncConnection) -> list[str]:
    """Of the outcomes that apps have posted."""
    return list(await state.get(connection, NAMES) or ())


async def admit_name(connection: AsyncConnection, name: str) -> None:
    """Each name is a series in the metrics and a signal to watch, so there is a limit."""
    if name not in await names(connection):
        known = {*await state.lock(connection, NAMES, []), name}
        if len(known) > MOST_NAMES:
            raise LlmguardError(
                f"outcomes have {MOST_NAMES} names already; `name` is the kind of outcome, such as `resolved`"
            )
        await state.put(connection, NAMES, sorted(known))


async def take_back_earlier(
    runtime: Runtime, connection: AsyncConnection, latest: Exchange, score: Score
) -> Score | None:
    """Removes the like of `score` from the calls before `latest` and from the averages, and returns it."""
    taken = None
    for _, exchange_id, weight in await outcomes.placed(
        connection, [latest.conversation], score.source, [score.name]
    ):
        if exchange_id != latest.id and (earlier := await exchanges.get(connection, exchange_id)):
            withdrawn = replace(score, status="skipped", value=None, passed=None)
            await runtime.add_scores(connection, earlier, [withdrawn], weight)
            await outcomes.remove(connection, exchange_id, score)
            taken = next(
                (s for s in earlier.scores if (s.source, s.name) == (score.source, score.name)), None
            )
    return taken

"""How often each app's requests hold retrieved context, without which there is no score for faithfulness."""

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config.judge import JudgeSettings
from llmguard.display import percent
from llmguard.judge.transcript import retrieved_context
from llmguard.store import exchanges, sample
from llmguard.text import table

MOST_APPS = 20
EXAMINED = 50  # of each app's newest exchanges
ADVICE = "If an app with none does retrieve text, name what encloses it in judge.context_markers."


class ContextFound(Struct):
    examined: int
    found: int


async def read(connection: AsyncConnection, settings: JudgeSettings, since: float) -> dict[str, ContextFound]:
    stored, by_app = exchanges.exchanges.c, {}
    for app in await sample.busiest_apps(connection, since, MOST_APPS):
        ids = await sample.newest_stored(connection, EXAMINED, stored.app == app, stored.time >= since)
        if readable := [e for e in (await exchanges.get_many(connection, ids)).values() if e.messages]:
            found = sum(bool(retrieved_context(exchange, settings.context_markers)) for exchange in readable)
            by_app[app] = ContextFound(len(readable), found)
    return by_app


def describe(by_app: dict[str, ContextFound]) -> str:
    rows = [
        (app, percent(c.found / c.examined), f"{c.found} of the latest {c.examined} stored")
        for app, c in by_app.items()
    ]
    if all(counts.found for counts in by_app.values()):
        return table(rows)
    return f"{table(rows)}\n{ADVICE}"

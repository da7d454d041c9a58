"""A search of the store within the judge's budget. A worker runs this module as a short-lived process."""

import asyncio
import os
import pickle
import sys

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.findings.budget import EmbeddingBudget
from llmguard.findings.search import Search
from llmguard.llm.spend import Meter, Share
from llmguard.scoring import shared_state
from llmguard.scoring.budget import DailyBudget
from llmguard.store import Store

TITLES = Share("finding_titles", 0.1)
NICENESS = 10


async def search_store(store: Store, settings: Settings) -> None:
    embedding = EmbeddingBudget(store, settings.findings.embedding_daily_calls)
    judging = Meter(DailyBudget(store, settings.judge), TITLES)
    search = Search(settings, embedding, judging)
    async with store.write() as connection:
        await shared_state.join(connection, search.judge)
    try:
        await search.of_store(store)
    finally:
        for model, meter in ((settings.findings.embedding_model, embedding), (settings.judge.model, judging)):
            if model and meter.spent.calls:
                async with store.write() as connection:
                    await shared_state.leave_spend(connection, model, meter.spent)


async def _main(settings: Settings) -> None:
    async with Store(settings) as store:
        await search_store(store, settings)


if __name__ == "__main__":
    os.nice(NICENESS)
    try:
        # The settings come from the parent through a pipe, since they hold keys.
        asyncio.run(_main(pickle.load(sys.stdin.buffer)))
    except Exception as error:  # only our own messages are free of users' text
        print(error if isinstance(error, LlmguardError) else type(error).__name__)
        sys.exit(1)

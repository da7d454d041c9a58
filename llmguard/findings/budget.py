"""The daily limit on calls to the embedding model."""

from llmguard.llm.errors import BudgetSpent
from llmguard.llm.spend import Charge, Meter
from llmguard.store import Store, state
from llmguard.store.budget import day_of

CALLS_TODAY = "embedding_calls"
SPENT = "today's calls to the embedding model are used up; raise findings.embedding_daily_calls for more"


class EmbeddingBudget(Meter):
    """Counted in the store, since each search is a process of its own."""

    def __init__(self, store: Store, daily_calls: int) -> None:
        super().__init__()
        self._store, self._daily_calls = store, daily_calls

    async def reserve(self, charge: Charge) -> None:
        day = str(day_of(charge.time))
        async with self._store.write() as connection:
            calls = (await state.lock(connection, CALLS_TODAY, {})).get(day, 0)
            if calls >= self._daily_calls:
                raise BudgetSpent(SPENT)
            await state.put(connection, CALLS_TODAY, {day: calls + 1})
        await super().reserve(charge)

import asyncio

import pytest

from llmguard.config import Settings
from llmguard.errors import Unavailable
from llmguard.findings.schedule import FindingsSchedule
from llmguard.runtime import Runtime
from llmguard.store import finding_searches, findings
from tests.support.findings import add, traffic


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
async def test_one_of_two_workers_searches_and_a_failure_is_recorded_with_its_cause(store, settings):
    unaddressed = Settings(database=settings.database, findings={"embedding_model": "e"})
    await add(store, traffic(10))
    async with store.write() as connection:
        await findings.request_search(connection)
    workers = [FindingsSchedule(Runtime(unaddressed, store)) for _ in range(2)]
    results = await asyncio.gather(*(worker.search_if_due() for worker in workers), return_exceptions=True)
    assert {type(result) for result in results} == {type(None), Unavailable}
    async with store.read() as connection:
        assert "the embedding model has no address" in (await finding_searches.schedule(connection)).fault

"""One search of the store or of a file, from reading to titles. This imports numpy."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from llmguard.config import Settings
from llmguard.findings import identity, titles
from llmguard.findings.analysis import Found, analyse
from llmguard.findings.embeddings import Embedder, embedding_client
from llmguard.findings.observations import Observation, observe, share_out
from llmguard.findings.vectors import Vectors, text_vectors
from llmguard.judge import Judge
from llmguard.llm.errors import BudgetSpent, ModelUnavailable
from llmguard.llm.spend import Meter
from llmguard.periods import WEEK
from llmguard.runtime import log
from llmguard.store import Store, finding_searches, findings
from llmguard.store.findings import Finding

PERIOD = 2 * WEEK
MOST_EXCHANGES = 30_000  # of one app, which bounds the time and memory of a search
TITLES_A_SEARCH = 5


class Search:
    """Calls to the embedding model go through one meter, and calls to the judge through the other."""

    def __init__(self, settings: Settings, embedding_meter: Meter, judge_meter: Meter) -> None:
        self._settings = settings
        self._embedding_meter, self._judge_meter = embedding_meter, judge_meter
        self.judge = Judge(settings) if settings.judge.model and settings.findings.judge_titles else None

    async def of_file(self, by_app: Mapping[str, Sequence[Observation]]) -> list[Finding]:
        """Weeks are counted back from the file's last row."""
        now = max((seen.time for observations in by_app.values() for seen in observations), default=0)
        results = []
        async with self._embedder(None) as embedder:
            for app, observations in by_app.items():
                share_out(observations, judge_weights_known=False)
                results += await _analyse(app, observations, now, embedder)
        async for found, title in self._titles(results):
            found.finding.title = title or found.finding.title
        return [found.finding for found in results]

    async def of_store(self, store: Store) -> None:
        """Saves what it finds. If anything is erased meanwhile, it starts again."""
        while not await self._try_store(store):
            pass

    async def _try_store(self, store: Store) -> bool:
        now = time.time()
        async with store.read() as connection:
            erasures, apps = (
                await findings.erasures(connection),
                await findings.apps(connection, now - PERIOD),
            )
        results = []
        async with self._embedder(store) as embedder:
            for app in apps:
                of_app = await _analyse(app, await self._read(store, app, now - PERIOD), now, embedder)
                async with store.write() as connection:
                    if await findings.erasures(connection) != erasures:
                        return False
                    await identity.save(connection, app, of_app, now)
                results += of_app
        async with store.read() as connection:
            untitled = await findings.without_judge_title(connection)
        async for found, title in self._titles([found for found in results if found.finding.id in untitled]):
            async with store.write() as connection:
                if await findings.erasures(connection) != erasures:
                    return False
                await findings.change(connection, found.finding.id, judge_title=title)
        return True

    async def _read(self, store: Store, app: str, since: float) -> list[Observation]:
        markers = self._settings.judge.context_markers
        async with store.read() as connection:
            drawn = finding_searches.draw(connection, app, since, MOST_EXCHANGES)
            observations = [
                observe(exchange, markers, judge_weight=judge_weight, share=share)
                async for exchange, share, judge_weight in drawn
                if exchange.generated
            ]
        share_out(observations, judge_weights_known=True)
        return observations

    @asynccontextmanager
    async def _embedder(self, store: Store | None) -> AsyncIterator[Embedder | None]:
        if model := self._settings.findings.embedding_model:
            async with embedding_client(self._settings) as client:
                yield Embedder(client, model, self._embedding_meter, store)
        else:
            yield None

    async def _titles(self, results: Sequence[Found]) -> AsyncIterator[tuple[Found, str]]:
        """A finding has a title already, so a judge that is down or out of budget spoils nothing."""
        wanted = sorted(
            filter(titles.can_be_improved, results), key=lambda found: found.finding.kind != "topic"
        )
        if self.judge and wanted:
            async with self.judge:
                try:
                    for found in wanted[:TITLES_A_SEARCH]:
                        yield found, await titles.write_title(self.judge, found, self._judge_meter)
                except ModelUnavailable as error:
                    log.warning("the judge wrote no title", extra={"advice": str(error)})


async def _analyse(
    app: str, observations: Sequence[Observation], now: float, embedder: Embedder | None
) -> list[Found]:
    if embedder is None:
        return analyse(app, observations, now, text_vectors)
    loop, ids = asyncio.get_running_loop(), {seen.request: seen.id for seen in observations}

    def embed(texts: Sequence[str]) -> Vectors:
        return asyncio.run_coroutine_threadsafe(embedder.vectors(texts, ids), loop).result()

    try:
        return await asyncio.to_thread(analyse, app, observations, now, embed)
    except BudgetSpent as error:
        log.warning("topics were grouped by their wording", extra={"advice": str(error)})
        return analyse(app, observations, now, text_vectors)

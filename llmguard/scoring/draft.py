"""Tries a draft rubric on stored traffic, and stores nothing."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from llmguard.calibration import labels
from llmguard.calibration.draft import DraftReport, Rescored, assess_draft
from llmguard.config import Settings
from llmguard.config.scope import covers
from llmguard.errors import LlmguardError
from llmguard.evals.workers import for_each
from llmguard.exchange import Exchange
from llmguard.judge import Judge, Rubric, load_rubrics
from llmguard.judge.rubric import read_rubric
from llmguard.llm.errors import ModelUnavailable
from llmguard.llm.spend import Meter, Spend
from llmguard.score import Score
from llmguard.scoring import shared_state
from llmguard.scoring.admission import can_be_judged
from llmguard.scoring.foreground import COMMAND_RETRIES, run_cap
from llmguard.scoring.subjects import with_whole_conversation
from llmguard.store import Store, exchanges, sample
from llmguard.store.filters import ExchangeFilter

SEARCHED = 20  # stored exchanges that are looked at for each that is wanted, since a rubric may suit few


class _Trial:
    def __init__(self, store: Store, settings: Settings, path: Path) -> None:
        self._store = store
        # A draft has its own pass line, and is scored by itself.
        only_draft = {"rubrics": [path], "criteria": [read_rubric(path).name], "pass_at": {}, "weights": {}}
        section = settings.judge.model_copy(update=only_draft)
        self.judge = Judge(settings.model_copy(update={"judge": section}), COMMAND_RETRIES)
        self.draft: Rubric = self.judge.in_force[-1]

    async def select(self, ids: list[str], limit: int) -> list[Exchange]:
        """The first of these to which the draft applies."""
        chosen: list[Exchange] = []
        for start in range(0, len(ids), exchanges.PAGE):
            page = ids[start : start + exchanges.PAGE]
            async with self._store.read() as connection:
                found = await exchanges.get_many(connection, page)
            chosen += [found[id_] for id_ in page if id_ in found and self._applies(found[id_])]
            if len(chosen) >= limit:
                break
        return chosen[:limit]

    def _applies(self, exchange: Exchange) -> bool:
        if not can_be_judged(exchange) or not covers(self.draft, exchange):
            return False
        return self.judge.prepare(exchange, [self.draft.name]).transcript.applies(self.draft)

    async def score(self, exchange: Exchange, meter: Meter) -> Score:
        if self.draft.of == "conversation":
            async with self._store.read() as connection:
                exchange = await with_whole_conversation(connection, exchange)
        input = self.judge.prepare(exchange, [self.draft.name])
        return (await self.judge.evaluate(input, meter))[0]


async def try_draft(
    store: Store,
    settings: Settings,
    path: Path,
    labels_file: labels.LabelFile | None,
    wanted: ExchangeFilter,
    limit: int,
    progress: Callable[[int, int, Spend], None],
) -> DraftReport:
    """Scores every labelled exchange and the newest `limit`. If the judge stops, it reports what it has."""
    trial = _Trial(store, settings, path)
    draft = trial.draft
    async with store.read() as connection:
        given = (
            labels.from_file(labels_file, draft)
            if labels_file
            else await labels.from_store(connection, draft)
        )
        conditions = wanted.conditions(connection.dialect.name)
        newest = await sample.newest_stored(
            connection, SEARCHED * limit, *conditions, endings=draft.of == "conversation"
        )
        await shared_state.follow(connection, trial.judge)
    recent = {exchange.id: exchange for exchange in await trial.select(newest, limit)}
    chosen = {exchange.id: exchange for exchange in await trial.select(list(given), len(given))} | recent
    if labels_file and not given.keys() & chosen.keys():
        raise LlmguardError(
            f"no `id` in {labels_file.path} is that of a stored exchange to which the rubric applies"
        )
    if not chosen:
        raise LlmguardError(f"the store has no exchange to which {draft.name} applies")

    rescored, stopped = [], None
    with run_cap(settings.eval) as meter:

        async def score(exchange: Exchange) -> None:
            rescored.append(Rescored(exchange, await trial.score(exchange, meter), exchange.id in recent))
            progress(len(rescored), len(chosen), meter.spent)

        try:
            async with trial.judge:
                await for_each(chosen.values(), score, settings.judge.concurrency)
        except ModelUnavailable as error:
            if not rescored:
                raise
            stopped = str(error)
    in_force = load_rubrics(settings.judge).get(draft.name)
    report = assess_draft(draft, in_force, rescored, given)
    unmatched = len(given.keys() - chosen.keys())
    return replace(
        report, unmatched_labels=unmatched, calls=meter.spent.calls, cost=meter.spent.cost, stopped=stopped
    )

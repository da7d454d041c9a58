"""The results of planted faults in the store, and the scores that they mark as unreliable."""

import msgspec
from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.judge import OVERALL, Judge
from llmguard.judge.reliability import CriterionResult, Trials
from llmguard.judge.selftest import results_of
from llmguard.score import Score
from llmguard.store import rollups, state

STATE = "judge_self_tests"
KEPT_JUDGES = 5


class Record(Struct, frozen=True):
    """One judge's trials, under the rubrics that were in force when it was last tested and before."""

    judge: str
    method: str
    trials: list[Trials]
    overall: dict[str, list[tuple[str, str]]]  # by its version, the name and version of each rubric in it


def _series(version: str, judge: str) -> str:
    return rollups.version_of(Score("", "judge", "scored", None, None, None, version, judge))


class Marks:
    """Says why a criterion is unreliable, or gives None. `overall` is unreliable if any part of it is."""

    def __init__(self, records: list[Record] | None = None) -> None:
        self._reasons: dict[tuple[str, str], str] = {}
        for record in records or ():
            results = {(each.name, each.version): each.result() for each in record.trials}
            missed = {
                key: found.summary for key, found in results.items() if found and found.reliable is False
            }
            for version, parts in record.overall.items():
                if names := sorted({name for name, of in parts if (name, of) in missed}):
                    missed[OVERALL, version] = f"the judge misses most planted faults in {', '.join(names)}"
            for (name, version), reason in missed.items():
                self._reasons[name, _series(version, record.judge)] = reason

    def of_series(self, name: str, version: str) -> str | None:
        """`version` is as the roll-ups have it, with the judge's name."""
        return self._reasons.get((name, version))

    def of(self, score: Score) -> str | None:
        return self.of_series(score.name, rollups.version_of(score)) if score.source == "judge" else None


async def read(connection: AsyncConnection) -> list[Record]:
    """The judge that was tested last comes first."""
    return msgspec.convert(await state.get(connection, STATE) or [], list[Record])


async def marks(connection: AsyncConnection) -> Marks:
    return Marks(await read(connection))


def trials_of(records: list[Record], judge: Judge) -> list[Trials]:
    return next((r.trials for r in records if (r.judge, r.method) == (judge.name, judge.method)), [])


def results_in_force(records: list[Record], judge: Judge) -> dict[str, CriterionResult]:
    in_force = {(rubric.name, rubric.version) for rubric in judge.in_force}
    return results_of(each for each in trials_of(records, judge) if (each.name, each.version) in in_force)


async def save(connection: AsyncConnection, judge: Judge, trials: list[Trials]) -> None:
    """Each replaces the judge's earlier trials of that rubric. Marks on its older rubrics stay."""
    records = msgspec.convert(await state.lock(connection, STATE, []), list[Record])
    tested = [each for each in trials if each.faults]
    merged = {(each.name, each.version): each for each in (*trials_of(records, judge), *tested)}
    overall = next((record.overall for record in records if record.judge == judge.name), {})
    overall[judge.versions[OVERALL]] = [(r.name, r.version) for r in judge.in_force if r.weight]
    ours = Record(judge.name, judge.method, list(merged.values()), overall)
    others = [record for record in records if record.judge != judge.name]
    await state.put(connection, STATE, [ours, *others][:KEPT_JUDGES])

"""Each signal's level in a period, beside its level in the period before."""

from typing import Literal

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.calibration import self_tests
from llmguard.quality.signals import level_of, measure_of
from llmguard.stats.estimate import Estimate
from llmguard.store import rollups

_BY: list[rollups.Field] = ["app", "source", "signal", "version"]


class Change(Struct):
    app: str
    name: str
    version: str
    measure: str  # as in `Signal`
    level: Estimate
    earlier: Estimate | None  # of the same version of the signal
    unreliable: str | None  # as in `Signal`

    @property
    def direction(self) -> Literal["better", "worse"] | None:
        """None unless the two 95% intervals are apart."""
        now, then = self.level, self.earlier
        if then is None or (now.low <= then.high and then.low <= now.high):
            return None
        return "worse" if (now.mean > then.mean) == (self.measure == "failing") else "better"


async def changes(connection: AsyncConnection, earlier_since: float, since: float) -> list[Change]:
    start = rollups.period_of(since)  # so that no score is in both periods
    earlier = await rollups.totals(connection, earlier_since, start, by=_BY)
    marks = await self_tests.marks(connection)
    found = []
    for key, sums in (await rollups.totals(connection, start, by=_BY)).items():
        app, source, name, version = key
        measure = measure_of(source, name)
        before = level_of(measure, earlier[key]) if key in earlier else None
        level = level_of(measure, sums)
        found.append(Change(app, name, version, measure, level, before, marks.of_series(name, version)))
    return found

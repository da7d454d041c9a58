"""Keeps the calibration metrics fresh, and starts and ends the rounds of rejudging."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress

from llmguard.calibration import from_store, rejudging, self_tests
from llmguard.calibration.from_store import LiveReport
from llmguard.periods import HOUR
from llmguard.runtime import Runtime, Stage
from llmguard.score import from_points
from llmguard.telemetry.calibration import CalibrationMetrics, Reading

REFRESH_SECONDS = 60
POLL_SECONDS = 2
SCHEDULE_SECONDS = HOUR


class Calibration(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._metrics = CalibrationMetrics(runtime.metrics.registry)
        self.marks = self_tests.Marks()  # for the console's pages

    async def run(self) -> None:
        settings, every = self.runtime.settings, self.runtime.every
        loops = [every(POLL_SECONDS, "calibration", self._read_marks)]
        if settings.worker:
            loops.append(every(REFRESH_SECONDS, "calibration", self.report))
            loops.append(every(POLL_SECONDS, "rejudge", self.finish_round))
        if settings.worker and settings.judge.model:
            loops.append(every(SCHEDULE_SECONDS, "rejudge", self.schedule))
        await asyncio.gather(*loops)

    async def _read_marks(self) -> None:
        self.marks = await self.runtime.store.poll(self_tests.marks)

    async def report(self) -> LiveReport:
        async with self.runtime.store.read() as connection:
            report = await from_store.read(connection, self.runtime.settings)
        if self.runtime.settings.worker:
            self._metrics.show(_readings(report))
        return report

    async def schedule(self) -> None:
        with suppress(rejudging.TooFewLabels):
            await rejudging.start_when_due(self.runtime.store, self.runtime.settings, time.time())

    async def finish_round(self) -> None:
        if await rejudging.finish_if_done(self.runtime.store, self.runtime.settings):
            await self.report()


def _readings(report: LiveReport) -> Iterator[Reading]:
    for name, found in report.criteria.items():
        yield "labels", (name,), found.labelled
        yield "warnings", (name,), len(found.warnings)
        for raters, source in (("judge", found), ("reviewers", found.reviewers)):
            yield "kappa", (name, raters, "plain"), source.kappa
            yield "kappa", (name, raters, "quadratic"), source.weighted_kappa
        yield "exact_agreement_ratio", (name,), found.exact
        yield "bias_points", (name,), found.bias
        yield "length_bias_points", (name,), found.length_bias.mean
        for stat in ("mean", "low", "high"):
            if (points := getattr(found.estimate, stat)) is not None:
                yield "human_score", (name, stat), from_points(points, found.scale)
    for name, ratings in report.feedback.items():
        yield "feedback_concordance_ratio", (name,), ratings.concordance
    yield "warnings", ("",), len(report.warnings)
    yield "judge_changed", (), any(last.changed for last in report.rounds[:1])
    for last in report.rounds[:1]:
        yield "self_agreement_ratio", (), last.self_agreement
        yield "rejudged_timestamp_seconds", (), last.time
        for name, shift in last.criteria.items():
            yield "judge_shift_points", (name,), shift.change.mean

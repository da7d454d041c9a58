"""Keeps the calibration metrics fresh, and has the frozen set judged again when that is due or asked for."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress

from llmguard.calibration import from_store, rejudging
from llmguard.calibration.from_store import LiveReport
from llmguard.judge import BudgetSpent, JudgeUnavailable
from llmguard.runtime import Runtime, Stage
from llmguard.telemetry.calibration import CalibrationMetrics, Reading

REFRESH_SECONDS = 60
POLL_SECONDS = 2
SCHEDULE_SECONDS = 3_600
PAUSE_SECONDS = 600


class Calibration(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._metrics = CalibrationMetrics(runtime.metrics.registry)
        self._paused_until = 0.0

    async def run(self) -> None:
        settings, every = self.runtime.settings, self.runtime.every
        if not settings.worker:
            return
        jobs = [every(REFRESH_SECONDS, "calibration", self.report)]
        if settings.judge.model:
            jobs += (
                every(SCHEDULE_SECONDS, "rejudge", self.schedule),
                every(POLL_SECONDS, "rejudge", self.rejudge),
            )
        await asyncio.gather(*jobs)

    async def report(self) -> LiveReport:
        async with self.runtime.store.read() as connection:
            report = await from_store.read(connection, self.runtime.settings)
        if self.runtime.settings.worker:
            self._metrics.show(_readings(report))
        return report

    async def schedule(self) -> None:
        with suppress(rejudging.TooFewLabels):
            await rejudging.start_when_due(self.runtime.store, self.runtime.settings, time.time())

    async def rejudge(self) -> None:
        if time.time() < self._paused_until:
            return
        async with self.runtime.store.read() as connection:
            if not (await rejudging.read(connection)).running:
                return
        try:
            await rejudging.carry_on(self.runtime.store, self.runtime.settings, retries=2)
        except JudgeUnavailable as error:
            # Every attempt comes out of the budget that live traffic needs.
            self._paused_until = time.time() + PAUSE_SECONDS
            if not isinstance(error, BudgetSpent):
                raise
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
        low, high = found.scale
        for stat in ("mean", "low", "high"):
            if (points := getattr(found.estimate, stat)) is not None:
                yield "human_score", (name, stat), (points - low) / (high - low)
    for name, line_up in report.feedback.items():
        yield "feedback_concordance_ratio", (name,), line_up.concordance
    yield "warnings", ("",), len(report.warnings)
    yield "judge_changed", (), any(last.changed for last in report.rounds[:1])
    for last in report.rounds[:1]:
        yield "self_agreement_ratio", (), last.self_agreement
        yield "rejudged_timestamp_seconds", (), last.time
        for name, shift in last.criteria.items():
            yield "judge_shift_points", (name,), shift.change.mean

"""The results of a replay so far, and the decision to stop. It does no I/O."""

import time
from collections import Counter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from llmguard.config.evals import EvalSettings
from llmguard.evals.case_runner import CaseRunner
from llmguard.evals.compare import Comparison, compare
from llmguard.evals.replay.differences import ToolMatch
from llmguard.evals.replay.draw import Draw
from llmguard.evals.replay.result import Stopped
from llmguard.evals.replay.stopping import is_settled, next_look
from llmguard.evals.run import CaseResult, DatasetInfo, Run
from llmguard.llm.spend import Spend
from llmguard.stats.confidence_sequence import sequential_test
from llmguard.text import digest

PATIENCE = 100  # cases; after so many, too large a share without a score is no longer bad luck


class Runners(NamedTuple):
    stored: CaseRunner
    candidate: CaseRunner


class Replayed(Struct):
    position: int  # in the draw
    base: CaseResult
    new: CaseResult
    tools: ToolMatch


class Trial:
    """Takes results in the order of the draw, because the answers that come back first are not typical."""

    def __init__(
        self, draw: Draw, runners: Runners, settings: EvalSettings, max_cases: int, min_cases: int = 0
    ) -> None:
        self._draw, self._runners, self._settings, self._max_cases = draw, runners, settings, max_cases
        self._started, self._next_look = time.time(), max(min_cases, next_look(0))
        self.drawn = 0
        self.cases: list[Replayed] = []
        self.left_out = Counter[str]()
        self.errors = Counter[str]()  # of requests that the candidate rejected or failed on
        self.stopped: Stopped | None = None
        self.latest: Comparison | None = None

    def add(self, result: Replayed | str) -> None:
        """The next exchange of the draw: its results, or why it was left out."""
        self.drawn += 1
        if isinstance(result, str):
            self.left_out[result] += 1
        elif error := result.new.error or result.base.error:
            self.errors[error] += 1
        else:
            self.cases.append(result)
        if self.drawn == len(self._draw):
            self.stopped = "exhausted"
        elif len(self.cases) + self.errors.total() >= self._max_cases:
            self.stopped = "max_cases"
        elif len(self.cases) >= self._next_look:
            self._next_look = next_look(len(self.cases))
            self._look()

    def runs(self) -> tuple[Run, Run]:
        info = DatasetInfo(
            "stored traffic", digest([case.new.id for case in self.cases])[:12], len(self.cases)
        )
        weights = [self._draw.weight_at(case.position, self.drawn) for case in self.cases]
        sides = [case.base for case in self.cases], [case.new for case in self.cases]
        base, new = (
            runner.summarise(
                info, [replace(c, weight=w) for c, w in zip(side, weights, strict=True)], self._started
            )
            for runner, side in zip(self._runners, sides, strict=True)
        )
        return replace(base, spend=Spend()), new  # the whole spend is shown once

    def compare(self, base: Run, new: Run) -> Comparison:
        """Once every stored exchange is in, there can be no further look, so `compare`'s own test applies."""
        fixed = self.stopped == "exhausted"
        if self.cases:
            comparison = compare(base, new, self._settings, sequential=None if fixed else sequential_test)
        else:
            comparison = Comparison(verdict="unmeasured")
        tried = len(self.cases) + self.errors.total()
        # Requests that the candidate could not answer cannot excuse it, but too many of them spoil a pass.
        if self.errors.total() > self._settings.max_unscored * tried and comparison.verdict != "regression":
            comparison.verdict = "unmeasured"
            comparison.problems += [
                f"{n:,} of {tried:,} cases could not be run: {error}."
                for error, n in self.errors.most_common(5)
            ]
        return comparison

    def _look(self) -> None:
        self.latest = self.compare(*self.runs())
        if is_settled(self.latest, self._settings.require):
            self.stopped = "settled"
        elif self.latest.problems and len(self.cases) >= PATIENCE:
            self.stopped = "interrupted"

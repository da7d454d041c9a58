"""Calibration from a file of judge and human scores."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from llmguard.calibration.agreement import Criterion, Rated, assess
from llmguard.datasets import Row, RowError, read_rows
from llmguard.errors import LlmguardError
from llmguard.score import Scale
from llmguard.stats.estimate import Sums
from llmguard.text import folded

FIELDS = {
    "judge": ("judge_score", "llm_score"),
    "human": ("humans", "human_score", "human_scores"),
    "criterion": ("criteria",),
    "scale": (),
    "id": (),
    "weight": (),
    "answer": (),
}
UNNAMED = "overall"
LARGEST = 1e9


class FileReport(Struct, frozen=True):
    criteria: dict[str, Criterion]
    unjudged: int  # rows left out for having no judge score


class _CriterionRows(Struct):
    """One criterion's rows. Those without a label are only summed, so a long file takes little memory."""

    spellings: Counter[str] = field(default_factory=Counter)
    scale: Scale | None = None
    scale_line: int = 0
    judged: Sums = field(default_factory=Sums)
    rated: list[Rated] = field(default_factory=list)
    lowest: tuple[float, int] = (math.inf, 0)  # a score and its line
    highest: tuple[float, int] = (-math.inf, 0)

    def add(self, row: Row, judge: float) -> None:
        self._read_scale(row)
        weight = 1.0 if (given := row.number("weight")) is None else given
        if not 1 / LARGEST <= weight <= LARGEST:
            raise row.error(f"`weight` is how many answers the row stands for, which cannot be {weight:g}")
        humans = row.numbers("human")
        for score in (judge, *humans):
            if abs(score) > LARGEST:
                raise row.error(f"{score:g} is too large for a score")
            if score < self.lowest[0]:
                self.lowest = (score, row.line)
            if score > self.highest[0]:
                self.highest = (score, row.line)
        self.judged.add(judge, weight)
        if humans:
            name, length = row.label("id") or f"line {row.line}", len(row.text("answer") or "")
            self.rated.append(Rated(name, judge, humans, weight, length=length))

    def _read_scale(self, row: Row) -> None:
        if not (ends := row.numbers("scale", several=True)):
            return
        if len(ends) != 2 or not -LARGEST <= ends[0] < ends[1] <= LARGEST:
            raise row.error("`scale` must be the lowest and the highest score, such as [1, 5]")
        if self.scale is None:
            self.scale, self.scale_line = (ends[0], ends[1]), row.line
        elif self.scale != tuple(ends):
            raise row.error(
                f"`scale` differs from that on line {self.scale_line}; give each scale its own `criterion`"
            )

    def assess(self, file: str) -> Criterion:
        low, high = scale = self.scale or _guess_scale(self.lowest[0], self.highest[0])
        for score, line in (self.lowest, self.highest):
            if not low <= score <= high:
                raise RowError(file, line, f"{score:g} is outside the `scale`, {low:g} to {high:g}")
        s, span = self.judged, high - low
        squares = (s.wwyy - 2 * low * s.wwy + low**2 * s.ww) / span**2
        judged = Sums(s.count, s.w, (s.wy - low * s.w) / span, s.ww, (s.wwy - low * s.ww) / span, squares)
        return assess(self.rated, judged, scale)


def _guess_scale(lowest: float, highest: float) -> Scale:
    usual = ((1, 5), (0, 1), (0, 5), (1, 10), (0, 10), (0, 100))
    fitting = (scale for scale in usual if scale[0] <= lowest and highest <= scale[1])
    return next(fitting, (math.floor(min(lowest, 0)), math.ceil(max(highest, 1))))


def read(path: Path, mapping: Mapping[str, str] | None = None) -> FileReport:
    criteria = defaultdict[str, _CriterionRows](_CriterionRows)
    unjudged, file = 0, str(path)
    for row in read_rows(path, FIELDS, mapping, ["judge", "human"]):
        file = row.file
        if (judge := row.number("judge")) is None:
            unjudged += 1
        else:
            name = row.label("criterion") or UNNAMED
            rows = criteria[folded(name).rstrip(".:")]
            rows.spellings[name] += 1
            rows.add(row, judge)
    if not criteria:
        raise LlmguardError(f"{file} has no row with a `judge` score")
    return FileReport({c.spellings.most_common(1)[0][0]: c.assess(file) for c in criteria.values()}, unjudged)

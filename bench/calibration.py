"""Coverage and width of the corrected estimate: python -m bench.calibration [FILE] [TRIALS]

FILE has JSON Lines with `source`, `judge`, `human` (a list) and `scale`. Without it, simulated judges.
"""

import json
import math
import random
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from llmguard.stats.estimate import Sums, normal_quantile
from llmguard.stats.ppi import Label, corrected_mean

ROWS, LABELS = 1_000, 60
USUAL, SKEWED = (2, 4, 12, 36, 46), (4, 3, 3, 5, 85)


def resample(population: list[Label], trials: int) -> tuple[float, float]:
    """How often the interval covers the humans' mean, and its width over that from the labels alone."""
    draw, truth = random.Random(1), statistics.fmean(item.human for item in population)
    covered = width = alone = 0.0
    for _ in range(trials):
        rows = draw.choices(population, k=ROWS)
        total, squares = sum(row.judge for row in rows), sum(row.judge**2 for row in rows)
        found = corrected_mean(rows[:LABELS], Sums(ROWS, ROWS, total, ROWS, total, squares))
        assert found
        covered += found.low <= truth <= found.high
        width += found.high - found.low
        error = statistics.stdev(row.human for row in rows[:LABELS]) / math.sqrt(LABELS)
        alone += 2 * normal_quantile(0.975) * error
    return covered / trials, width / alone


def from_file(path: Path) -> dict[str, list[Label]]:
    sources = defaultdict(list)
    for row in map(json.loads, path.read_bytes().splitlines()):
        low, high = row["scale"]
        human, judge = statistics.fmean(row["human"]), row["judge"]
        sources[row["source"]].append(Label((human - low) / (high - low), (judge - low) / (high - low)))
    return sources


def simulated() -> dict[str, list[Label]]:
    draw = random.Random(0)
    usual, skewed = (draw.choices([0, 0.25, 0.5, 0.75, 1], shares, k=5_000) for shares in (USUAL, SKEWED))
    slips = [-0.25, *[0] * 7, 0.25, 0.25]
    passes = draw.choices([0, 1], [1, 9], k=5_000)
    return {
        "good judge": [Label(human, min(max(human + draw.choice(slips), 0), 1)) for human in usual],
        "useless judge": [Label(human, draw.choice(usual)) for human in usual],
        "useless judge, 85% top marks": [Label(human, draw.choice(skewed)) for human in skewed],
        "judge that misses 30% of rare failures": [Label(h, 1 if draw.random() < 0.3 else h) for h in skewed],
        "pass or fail, 4% misjudged": [Label(h, 1 - h if draw.random() < 0.04 else h) for h in passes],
    }


if __name__ == "__main__":
    populations = simulated() | (from_file(Path(sys.argv[1])) if sys.argv[1:] else {})
    for name, population in populations.items():
        coverage, ratio = resample(population, int(sys.argv[2]) if sys.argv[2:] else 5_000)
        print(f"{name:42} covers {coverage:.1%}   width {ratio:.3f} of the labels alone")

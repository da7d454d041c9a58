"""How often the gate of `llmguard compare` gives each verdict, in simulation. Run: python -m bench.gate"""

import random
from collections import Counter
from statistics import fmean

from llmguard.config.evals import EvalSettings
from llmguard.evals.compare import compare
from llmguard.evals.run import Run
from tests.support.evals import made_run

LEVELS, SHARES = (1, 2, 3, 4, 5), (2, 4, 12, 36, 46)
CRITERIA = ("accuracy", "relevance", "completeness")


def rerun(scores: dict[str, list[int]], draw: random.Random, drop: float = 0) -> Run:
    """Half of the scores are drawn again, and the first criterion's mean falls by `drop`."""
    columns = {
        name: [draw.choices(LEVELS, SHARES)[0] if draw.random() < 0.5 else score for score in column]
        for name, column in scores.items()
    }
    chance = drop / (1 - SHARES[0] / 100)  # a score of 1 cannot fall
    columns[CRITERIA[0]] = [max(score - (draw.random() < chance), 1) for score in columns[CRITERIA[0]]]
    cases = list(zip(*columns.values(), strict=True))
    return made_run(**columns, overall=map(fmean, cases), pass_rate=[float(min(case) > 3) for case in cases])


def share_of_verdicts(cases: int, drop: float, trials: int) -> Counter[str]:
    """`naive` is the share failed by the usual gate: any criterion's mean falling by more than 0.2."""
    draw, shares = random.Random(7), Counter[str]()
    for _ in range(trials):
        scores = {name: draw.choices(LEVELS, SHARES, k=cases) for name in CRITERIA}
        found = compare(rerun(scores, draw), rerun(scores, draw, drop), EvalSettings())
        shares[found.verdict] += 1 / trials
        shares["naive"] += any(found.metrics[name].change < -0.2 - 1e-9 for name in CRITERIA) / trials
    return shares


def chance_of_relapse(repeats: int, cases: int = 20_000) -> float:
    """That an unchanged promoted case passes each try of the baseline and fails each of the new run."""
    draw = random.Random(7)
    scores = {name: draw.choices(LEVELS, SHARES, k=cases) for name in CRITERIA}
    wanted = [1] * repeats + [0] * max(repeats, 2)
    tries = zip(*(rerun(scores, draw).cases for _ in wanted), strict=True)
    return fmean([result.values["pass_rate"] for result in results] == wanted for results in tries)


if __name__ == "__main__":
    for repeats in (1, 3, 5):
        print(f"A promoted case with --repeats {repeats} relapses: {chance_of_relapse(repeats):.2%}")
    for cases, drop in ((50, 0), (100, 0), (500, 0), (50, 0.5), (100, 0.5), (500, 0.3)):
        shares = share_of_verdicts(cases, drop, 2000)
        print(f"{cases} cases, drop {drop}:", ", ".join(f"{k} {v:.1%}" for k, v in sorted(shares.items())))

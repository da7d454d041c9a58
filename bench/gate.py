"""How often the gate of `llmguard compare` gives each verdict, in simulation. Run: python -m bench.gate"""

import random
from collections import Counter
from statistics import fmean

from llmguard.config.evals import EvalSettings
from llmguard.evals import repeated_failure
from llmguard.evals.compare import compare
from llmguard.evals.measures import Measures, passed
from llmguard.evals.run import Attempt, Run
from llmguard.evals.weights import weight_of
from llmguard.exchange import Exchange
from llmguard.score import Score
from tests.support.evals import made_run

LEVELS, SHARES = (1, 2, 3, 4, 5), (2, 4, 12, 36, 46)
CRITERIA = ("accuracy", "relevance", "completeness")


def redrawn(scores: list[int], draw: random.Random) -> list[int]:
    return [draw.choices(LEVELS, SHARES)[0] if draw.random() < 0.5 else score for score in scores]


def rerun(scores: dict[str, list[int]], draw: random.Random, drop: float = 0) -> Run:
    """Half of the scores are drawn again, and the first criterion's mean falls by `drop`."""
    columns = {name: redrawn(column, draw) for name, column in scores.items()}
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


def sampled_trials(requests: int, before: float, after: float, trials: int) -> Counter[str]:
    """Verdicts on an export of every failure and a tenth of the rest, when the failure rate changes.

    `mean covered` and `change covered` are the shares of 95% intervals that hold the true value.
    """
    draw, shares = random.Random(7), Counter[str]()
    for _ in range(trials):
        traffic = (float(draw.random() >= before) for _ in range(requests))
        stored = [passes for passes in traffic if not passes or draw.random() < 0.1]
        base = made_run(pass_rate=stored)
        new = made_run(pass_rate=[float(draw.random() >= after) for _ in stored])
        for case, passes in zip(new.cases, stored, strict=True):
            case.weight = weight_of(0.1 if passes else 1)
        found = compare(base, new, EvalSettings())
        change, mean = found.metrics["pass_rate"], Measures((), 1, 1).metrics(new.cases)["pass_rate"]
        shares[found.verdict] += 1 / trials
        shares["change covered"] += (change.low <= before - after <= change.high) / trials
        shares["mean covered"] += ((mean.low or 0) <= 1 - after <= (mean.high or 1)) / trials
    return shares


def chance_of_repeated_failure(cases: int) -> tuple[float, float]:
    """That an unchanged promoted case is called a repeated failure, and the mean number of its tries."""
    draw, failures, tries = random.Random(7), 0, 0

    def attempt(levels: list[int]) -> Attempt:
        scores = [
            Score(name, "judge", "scored", (level - 1) / 4, level > 3, None)
            for name, level in zip(CRITERIA, redrawn(levels, draw), strict=True)
        ]
        return Attempt(Exchange(scores=scores))

    for _ in range(cases):
        levels = draw.choices(LEVELS, SHARES, k=len(CRITERIA))
        attempts = [attempt(levels)]
        while repeated_failure.needs_another_try(attempts):
            attempts.append(attempt(levels))
        failures += bool(repeated_failure.is_confirmed(attempts) and passed(attempt(levels)))
        tries += len(attempts)
    return failures / cases, tries / cases


def listed(shares: Counter[str]) -> str:
    return ", ".join(f"{name} {share:.1%}" for name, share in sorted(shares.items()))


if __name__ == "__main__":
    print(
        "An unchanged promoted case fails every try {:.3%} of the time, in {:.2f} tries".format(
            *chance_of_repeated_failure(200_000)
        )
    )
    for cases, drop in ((50, 0), (100, 0), (500, 0), (50, 0.5), (100, 0.5), (500, 0.3)):
        shares = share_of_verdicts(cases, drop, 2000)
        print(f"{cases} cases, drop {drop}:", listed(shares))
    for before, after in ((0.04, 0.04), (0.2, 0.2), (0.04, 0.12)):
        for requests in (300, 1000, 3000):
            shares = sampled_trials(requests, before, after, 2000)
            print(f"{requests} requests, {before:.0%} then {after:.0%} failing:", listed(shares))

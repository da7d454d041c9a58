"""How soon and how rightly `llmguard replay` stops, in simulation. Run: python -m bench.replay [TRIALS]"""

import random
import sys
from collections import Counter
from statistics import median
from typing import NamedTuple

from llmguard.config import Settings
from llmguard.evals.budget import RunBudget
from llmguard.evals.calls import Calls
from llmguard.evals.case_runner import CaseRunner
from llmguard.evals.journal import Journal
from llmguard.evals.replay.draw import Draw
from llmguard.evals.replay.trial import Replayed, Runners, Trial
from llmguard.evals.run import CaseResult
from llmguard.evals.scorers import Scorers
from llmguard.evals.target import Target
from llmguard.store.replays import Drawable

SAMPLE_RATE = 0.1  # of the requests that pass; every failure is stored
MAX_CASES = 1000


class Scenario(NamedTuple):
    before: float  # the share of requests that fail
    after: float
    requests: int = 20_000
    steps: int = 1  # calls to a conversation, which all fail or pass together


SCENARIOS = [
    Scenario(0.04, 0.44),
    Scenario(0.04, 0.14),
    Scenario(0.04, 0.04),
    Scenario(0.04, 0.09),
    Scenario(0.20, 0.30),
    Scenario(0.20, 0.20),
    Scenario(0.20, 0.20, requests=1_000),
    Scenario(0.04, 0.44, steps=6),
    Scenario(0.20, 0.20, steps=6),
]


def simulate(scenario: Scenario, trials: int) -> list[tuple[str, int]]:
    """Each trial's verdict and number of cases."""
    settings = Settings()
    target = Target(settings)
    with Journal(None) as journal:
        calls = Calls(RunBudget(settings.eval, journal, ""), journal)
        runner = CaseRunner(settings, target, Scorers(settings, target.checker), calls, {})
        return [_one_trial(scenario, seed, runner, settings) for seed in range(trials)]


def _one_trial(scenario: Scenario, seed: int, runner: CaseRunner, settings: Settings) -> tuple[str, int]:
    chance = random.Random(f"{scenario} {seed}").random
    stored, results = [], {}
    for number in range(scenario.requests // scenario.steps):
        passed = [chance() > scenario.before, chance() > scenario.after]
        probability = SAMPLE_RATE if passed[0] else 1
        for step in range(scenario.steps if chance() < probability else 0):
            name = f"{seed}-{number}-{step}"
            stored.append(Drawable(name, 0, probability))
            results[name] = [
                CaseResult(id=name, conversation=str(number), values={"pass_rate": float(side)})
                for side in passed
            ]
    draw = Draw(stored)
    trial = Trial(draw, Runners(runner, runner), settings.eval, MAX_CASES)
    while not trial.stopped:
        base, new = results[draw.id_at(trial.drawn)]
        trial.add(Replayed(trial.drawn, base, new, "none"))
    return trial.compare(*trial.runs()).verdict, len(trial.cases)


def main(trials: int) -> None:
    for scenario in SCENARIOS:
        found = simulate(scenario, trials)
        verdicts = Counter(verdict for verdict, _ in found)
        soon = sum(verdict == "pass" and cases <= 500 for verdict, cases in found)
        shares = [verdicts["regression"], verdicts["pass"], soon, verdicts["improvement"]]
        cells = [f"{scenario.requests:,}", scenario.steps, f"{scenario.before:.0%}, {scenario.after:.0%}"]
        cells += [*(f"{count / trials:.1%}" for count in shares), f"{median(n for _, n in found):.0f}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)

"""Days of traffic through the real sampler and the judge's real admission, on a simulated clock."""

import math
import random
from dataclasses import dataclass, field

from llmguard.config import Settings
from llmguard.judge import Judge
from llmguard.llm.spend import Spend
from llmguard.periods import DAY, HOUR
from llmguard.runtime import Runtime
from llmguard.sampling.sampler import Sampler
from llmguard.score import Score
from llmguard.scoring.admission import Admission, candidate
from llmguard.stats.estimate import Sums
from llmguard.stats.pace import History, Pace
from tests.support.exchanges import make_exchange

MIDNIGHT = 20_000 * DAY
STEP = 300
LEVELS = (0, 0.25, 0.5, 0.75, 1)
SHARES = {"usual": (2, 4, 12, 36, 46), "spike": (10, 15, 30, 30, 15), "failed": (60, 25, 10, 5, 0)}
FAILED = Score("refusal", "check", "scored", 0.0, False, "")


@dataclass
class Day:
    requests: int = 0
    total: float = 0.0
    stored: int = 0
    spend: Spend = field(default_factory=Spend)
    judged_by_hour: list = field(default_factory=lambda: [0] * 24)
    sums: Sums = field(default_factory=Sums)

    @property
    def truth(self):
        return self.total / self.requests


class Simulation:
    """Traffic follows a daily cycle, with two hours at ten times the rate in which answers are worse."""

    def __init__(self, seed, call_cost=0.001, **judge):
        self.random = random.Random(seed)
        self.settings = Settings(judge={"model": "gpt-4o-mini", "url": "http://127.0.0.1/v1"} | judge)
        self.kept = []
        runtime = Runtime(self.settings, None)
        self.sampler = Sampler(runtime, lambda exchange: self.kept.append(candidate(exchange, self.settings)))
        self.admission = Admission(self.settings.judge, Judge(self.settings))
        self.sampler.random = self.admission.random = self.random
        self.call_cost = call_cost
        self.history = History()
        self.now = MIDNIGHT

    def day(self, requests, spike_at=None):
        day = Day()
        for second in range(0, DAY, STEP):
            hour = second / HOUR
            in_spike = spike_at is not None and spike_at <= hour < spike_at + 2
            rate = requests / DAY * (1 - 0.8 * math.cos((hour - 3) / 24 * math.tau)) * (10 if in_spike else 1)
            self._step(day, int(rate * STEP + self.random.random()), "spike" if in_spike else "usual")
            self.now += STEP
        return day

    def _step(self, day, count, period):
        exchange, values = make_exchange(), []
        self.sampler.advance(self.now)
        for index in range(count):
            failed = self.random.random() < (0.1 if period == "spike" else 0.03)
            values += self.random.choices(LEVELS, SHARES["failed" if failed else period])
            exchange.id, exchange.scores = str(index), [FAILED] if failed else []
            self.sampler.observe([exchange])
        pace = Pace(self.history, self.admission.allowance(day.spend, 0, self.now, day.spend), self.now)
        weights = self.admission.draw(self.kept, pace)
        self.history = pace.added_to(pace.history)
        for key, weight in weights.items():
            day.sums.add(values[int(key.subject)], weight)
            self.admission.learn(Spend(self.call_cost, calls=1))
        # Nothing here enforces the limit, so staying within it is the work of the probabilities alone.
        calls = day.spend.calls + len(weights)
        day.spend = Spend(calls * self.call_cost, calls)
        day.judged_by_hour[int(self.now % DAY // HOUR)] += len(weights)
        day.requests, day.total, day.stored = (
            day.requests + count,
            day.total + sum(values),
            day.stored + len(self.kept),
        )
        self.kept.clear()

"""CPU time of drift's work on each request, and of a backtest.

python -m bench.drift_speed
"""

import json
import random
import string
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from llmguard.capture.prompts import Library
from llmguard.capture.versions import Versions
from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.drift.backtest import read_history, replay
from llmguard.exchange import Choice, Exchange, Message
from llmguard.quality.aggregator import Aggregator
from llmguard.runtime import Runtime
from llmguard.store import Store

REQUESTS, ROWS = 20_000, 300_000
rng = random.Random(1)
WORDS = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(2_000)]


def prose(sentences: int, start: str = "") -> str:
    return " ".join((start + " ".join(rng.choices(WORDS, k=12))).capitalize() + "." for _ in range(sentences))


RULES, PASSAGES = prose(8, "always "), [prose(3) for _ in range(500)]
PROMPTS: dict[str, Callable[[int], str]] = {
    "fixed": lambda _: f"{RULES}\n{PASSAGES[0]}",
    "name and date": lambda n: f"You are talking to User{n}. Today is 2027-01-{n % 28 + 1}.\n{RULES}",
    "passages": lambda _: f"{RULES}\n\nContext:\n" + "\n".join(rng.sample(PASSAGES, 4)),
}


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def per_request(name: str) -> None:
    settings = Settings()
    runtime = Runtime(settings, Store(settings))
    versions, aggregator = Versions(runtime), Aggregator(runtime)
    batch = [
        Exchange(
            time=n / 1_000,
            model="model",
            messages=[Message("system", PROMPTS[name](n)), Message("user", f"Where is order {n}?")],
            choices=[Choice("It ships tomorrow." if n % 50 else "", stop="complete")],
        )
        for n in range(REQUESTS)
    ]
    checker = Checker(settings.checks)
    for exchange in batch:
        exchange.scores = checker.run(exchange)
    naming = seconds(lambda: list(map(versions.identify, batch))) / REQUESTS
    counting = seconds(aggregator.observe, batch) / REQUESTS
    print(f"{name:14} identify {naming * 1e6:.1f} µs, observe {counting * 1e6:.1f} µs")


def main() -> None:
    for name in PROMPTS:
        per_request(name)
    for sentences in (500, 5_000):
        text, library = prose(sentences), Library()
        first, again = seconds(library.find, text), seconds(library.find, text)
        print(f"{len(text) // 1_000} KB prompt: {first * 1e3:.0f} ms at first, then {again * 1e6:.0f} µs")
    for gap in (10, 0.1):
        with TemporaryDirectory() as folder:
            path = Path(folder, "scores.jsonl")
            rows = (
                {"time": n * gap, "signal": "s", "value": int(rng.random() > 0.02), "session": f"s{n}"}
                for n in range(ROWS)
            )
            path.write_text("\n".join(map(json.dumps, rows)))
            took = seconds(lambda path: replay(read_history(path, {}, None), Settings().drift), path)
        print(f"backtest, a score every {gap} s: {took / ROWS * 1e6:.1f} s a million rows")


if __name__ == "__main__":
    main()

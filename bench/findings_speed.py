"""The CPU time and peak memory of `llmguard findings` on a store of one app.

Usage: python -m bench.findings_speed [EXCHANGES ...]
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from string import ascii_lowercase
from tempfile import TemporaryDirectory

from llmguard.config import Settings
from llmguard.exchange import Choice, Exchange, Message
from llmguard.periods import DAY
from llmguard.score import Score
from llmguard.store import Store, exchanges

TOPICS, FAILING_TOPICS = 80, 3
BATCH = 1000
JUDGED_ONE_IN = 3


class Traffic:
    """No two requests are the same, since copies cost the search nothing."""

    def __init__(self) -> None:
        self.chance = chance = Random(0)
        self.words = ["".join(chance.choices(ascii_lowercase, k=chance.randint(3, 9))) for _ in range(5000)]
        self.topics = [chance.sample(self.words, 10) for _ in range(TOPICS)]

    def text(self, count: int) -> str:
        return " ".join(self.words[int(5000 ** self.chance.random()) - 1] for _ in range(count))

    def exchange(self, number: int) -> Exchange:
        chance, topic = self.chance, number % TOPICS
        failed = chance.random() < (0.5 if topic < FAILING_TOPICS else 0.04)
        question = f"{self.text(10)} {' '.join(chance.sample(self.topics[topic], 4))} {self.text(10)}"
        return Exchange(
            id=f"{number:024x}",
            time=time.time() - 13 * DAY * chance.random(),
            app="support",
            model="model-a",
            messages=[Message("system", "Answer kindly. " * 40), Message("user", question)],
            choices=[Choice(self.text(80), stop="complete")],
            scores=[Score("refusal", "check", "scored", float(not failed), not failed, "refused" * failed)],
            probability=0.1,
        )

    def verdict(self) -> Score:
        passed = self.chance.random() > 0.03
        return Score("accuracy", "judge", "scored", float(passed), passed, self.text(25))


async def fill(folder: Path, count: int) -> None:
    traffic = Traffic()
    async with Store(Settings(data_dir=folder)) as store:
        for start in range(0, count, BATCH):
            batch = [traffic.exchange(number) for number in range(start, min(start + BATCH, count))]
            async with store.write() as connection:
                await exchanges.add(connection, batch)
                for exchange in batch[::JUDGED_ONE_IN]:
                    await exchanges.put_scores(connection, exchange, [traffic.verdict()], 10)


def measure(count: int) -> None:
    with TemporaryDirectory() as folder:
        asyncio.run(fill(Path(folder), count))
        command = [sys.executable, "-m", "llmguard", "findings", "--json", "--data-dir", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as search:
            found = json.load(search.stdout)["findings"]
            usage = os.wait4(search.pid, 0)[2]
    topics = [len(finding["exchanges"]) for finding in found if finding["kind"] == "topic"]
    cost = f"{usage.ru_utime + usage.ru_stime:.1f} CPU-seconds, {usage.ru_maxrss / 1024:.0f} MB"
    print(
        f"{count:,} exchanges: {cost}; topics of {topics}, where {FAILING_TOPICS} have {count // TOPICS} each"
    )


if __name__ == "__main__":
    for size in sys.argv[1:] or (30_000, 300_000):
        measure(int(size))

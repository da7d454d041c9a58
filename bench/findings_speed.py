"""The CPU time and peak memory of `llmguard findings` on a store of one app.

Three topics in eighty fail half of the time, and the rest 4%. The judge fails another 3%.

Usage: python -m bench.findings_speed [EXCHANGES ...]
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.traffic import TOPICS, Traffic
from llmguard.config import Settings
from llmguard.exchange import Choice, Exchange, Message
from llmguard.periods import DAY
from llmguard.score import Score
from llmguard.store import Store, exchanges

BATCH = 1000
JUDGED_ONE_IN = 3


def exchange(traffic: Traffic, number: int) -> Exchange:
    """No two requests are the same, since copies cost the search nothing."""
    topic = number % TOPICS
    failed = traffic.fails(topic)
    return Exchange(
        id=f"{number:024x}",
        time=time.time() - 13 * DAY * traffic.chance.random(),
        app="support",
        model="model-a",
        messages=[Message("system", "Answer kindly. " * 40), Message("user", traffic.question(topic))],
        choices=[Choice(traffic.text(80), stop="complete")],
        scores=[Score("refusal", "check", "scored", float(not failed), not failed, "refused" * failed)],
        probability=0.1,
    )


def verdict(traffic: Traffic) -> Score:
    passed = traffic.chance.random() > 0.03
    return Score("accuracy", "judge", "scored", float(passed), passed, traffic.text(25))


async def fill(folder: Path, count: int) -> None:
    traffic = Traffic()
    async with Store(Settings(data_dir=folder)) as store:
        for start in range(0, count, BATCH):
            batch = [exchange(traffic, number) for number in range(start, min(start + BATCH, count))]
            async with store.write() as connection:
                await exchanges.add(connection, batch)
                for judged in batch[::JUDGED_ONE_IN]:
                    await exchanges.put_scores(connection, judged, [verdict(traffic)], 30)


def measure(count: int) -> None:
    with TemporaryDirectory() as folder:
        asyncio.run(fill(Path(folder), count))
        command = [sys.executable, "-m", "llmguard", "findings", "--json", "--data-dir", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as search:
            found = json.load(search.stdout)["findings"]
            usage = os.wait4(search.pid, 0)[2]
    topics = [f"{one['answers']:,.0f} ({one['rate']:.0%})" for one in found if one["kind"] == "topic"]
    cost = f"{usage.ru_utime + usage.ru_stime:.1f} CPU-seconds, {usage.ru_maxrss / 1024:.0f} MB"
    print(f"{count:,} exchanges: {cost}; topics with failed answers {', '.join(topics)}", flush=True)


if __name__ == "__main__":
    for size in sys.argv[1:] or (30_000, 300_000):
        measure(int(size))

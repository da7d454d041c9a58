"""Times every page and filter of the console, through a real process, on a large store.

    python -m bench.console [--rows 1000000] [--data-dir DIR] [--database URL]

An SQLite store that is already in DIR is used again. Exits 1 if the median of any page is over 200 ms.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import psutil

from bench import big_store
from llmguard.config import Settings
from tests.support.servers import Sidecar

LIMIT_MS = 200
REPEATS = 7


def paths(admin: httpx2.Client) -> list[str]:
    page = admin.get("/api/exchanges").json()
    newest, case = page["exchanges"][0], admin.get("/api/golden").json()["cases"][0]
    fortnight_ago = newest["time"] - 14 * 86_400
    filters = [
        "",
        f"cursor={page['next']}",
        f"until={fortnight_ago}",
        f"since={fortnight_ago}&until={fortnight_ago + 3600}",
        "app=support",
        "app=nowhere",
        "app=support&model=model-b&prompt=v2",
        "app=nowhere&model=model-b",
        "check=any",
        "check=refusal",
        "check=secrets",
        "max_score=2",
        "criterion=accuracy&min_score=5",
        "min_score=6",
        "source=human",
        "source=user&max_score=0",
        "check=refusal&max_score=1&app=support&q=refund",
        "q=refund",
        "q=zebra",
        "q=content",
        "q=возврат",
        "q=zebra&app=support",
        "q=zebra&max_score=5",
        f"q={newest['id']}",
    ]
    return [
        *(f"/?period={period}" for period in ("1h", "24h", "7d", "30d", "90d")),
        "/?app=support",
        "/alarms/bench",
        *(f"/exchanges?{query}" for query in filters),
        f"/exchanges/{newest['id']}",
        f"/exchanges/{newest['id']}/promote",
        "/review",
        "/calibration",
        "/golden",
        f"/golden/case?id={case['id']}",
        "/api/overview",
        "/api/exchanges",
    ]


def milliseconds(admin: httpx2.Client, path: str) -> float:
    start = time.perf_counter()
    admin.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - start)


def measure(folder: Path, rows: int, database: str | None) -> bool:
    settings = Settings(data_dir=folder, database=database)
    if not (folder / "llmguard.db").exists():
        start = time.perf_counter()
        asyncio.run(big_store.build(settings, rows))
        print(f"Built {rows:,} exchanges in {time.perf_counter() - start:.0f} s")
    config = {"data_dir": str(folder), "database": database, "retention": {"max_size": "1TB", "days": 3650}}
    slowest = 0.0
    with tempfile.TemporaryDirectory() as home, Sidecar(home, config=config, command="worker") as sidecar:
        sidecar.admin.cookies["llmguard_reviewer"] = "bench"
        print(f"{'first':>6} {'median':>7} {'worst':>6} {'CPU':>5}  ms")
        process = psutil.Process(sidecar.process.pid)
        for path in paths(sidecar.admin):
            first, before = milliseconds(sidecar.admin, path), sum(process.cpu_times()[:2])
            later = [milliseconds(sidecar.admin, path) for _ in range(REPEATS)]
            cpu = 1000 * (sum(process.cpu_times()[:2]) - before) / REPEATS
            slowest = max(slowest, statistics.median(later))
            print(
                f"{first:6.0f} {statistics.median(later):7.0f} {max(later):6.0f} {cpu:5.0f}  {path}",
                flush=True,
            )
    print(f"The slowest median is {slowest:.0f} ms; the limit is {LIMIT_MS}.")
    return slowest <= LIMIT_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--database")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        passed = measure((flags.data_dir or Path(scratch)).resolve(), flags.rows, flags.database)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()

"""Times every page, JSON route and filter of the console, through a real process, on a large store.

    python -m bench.console [--rows 1000000] [--data-dir DIR] [--database URL]

An SQLite store that is already in DIR is used again, and so is any store with `--rows 0`.
Exits 1 if the median of any page is over 200 ms.
"""

import argparse
import asyncio
import re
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
from tests.support.upstream import Upstream

LIMIT_MS = 200
REPEATS = 5


def exchange_paths(admin: httpx2.Client) -> list[str]:
    page = admin.get("/api/exchanges").json()
    newest = page["exchanges"][0]
    fortnight_ago = newest["time"] - 14 * 86_400
    an_hour = f"since={fortnight_ago}&until={fortnight_ago + 3600}"
    filters = [
        *("", f"cursor={page['next']}", f"until={fortnight_ago}", an_hour, "tag=none"),
        *("app=support", "app=nowhere", "app=support&model=model-b&prompt=v2", "app=nowhere&model=model-b"),
        *("check=any", "check=refusal", "check=secrets", "check=tool:issue_refund"),
        *("group=1", "group=2&max_score=2"),
        *("max_score=2", "criterion=accuracy&min_score=5", "min_score=6", "criterion=task_success"),
        *("source=human", "source=user&max_score=0", "check=refusal&max_score=1&app=support&q=refund"),
        *("q=refund", "q=zebra", "q=content", "q=возврат", "q=zebra&app=billing", "q=zebra&max_score=5"),
        f"q={newest['id']}",
    ]
    labelled = admin.get("/api/exchanges?source=human").json()["exchanges"][0]
    criterion = next(score["name"] for score in labelled["scores"] if score["source"] == "human")
    return [
        *(f"/exchanges?{query}" for query in filters),
        *("/api/exchanges", "/api/exchanges?q=zebra&limit=200", f"/api/exchanges.csv?{an_hour}&app=billing"),
        *with_json(f"/exchanges/{newest['id']}", f"/exchanges/{newest['id']}/promote"),
        *([] if criterion == "overall" else [f"/exchanges/{labelled['id']}/example?criterion={criterion}"]),
    ]


def conversation_paths(admin: httpx2.Client) -> list[str]:
    page = admin.get("/api/conversations?limit=200").json()
    longest = max(page["conversations"], key=lambda conversation: conversation["calls"])["id"]
    first = admin.get("/api/exchanges?source=human").json()["exchanges"][0]
    outcomes = ("task_success", "not task_success", "not tool_loop", "resolved", "not resolved", "unheard-of")
    filters = [
        *("", f"cursor={page['next']}", f"cursor={first['time'] + 86_400}_0"),
        *("app=billing", "app=search", "app=nowhere", "tool=issue_refund", "tool=unheard-of"),
        *(f"outcome={outcome}" for outcome in outcomes),
        *("app=support&outcome=not tool_loop", "app=billing&tool=send_email&outcome=not resolved"),
        *(f"session={first['session']}", f"trace={first['traceparent']}", "session=nobody"),
    ]
    return [
        *(f"/conversations?{query}" for query in filters),
        "/api/conversations?limit=200",
        *with_json(f"/conversations/{longest}"),
    ]


def other_paths(admin: httpx2.Client) -> list[str]:
    case = admin.get("/api/golden").json()["cases"][0]
    finding = max(admin.get("/api/findings").json()["findings"], key=lambda found: found["answers"])
    replay = admin.get("/api/replays").json()["replays"][0]
    return [
        *(f"/?period={period}" for period in ("1h", "24h", "7d", "30d", "90d")),
        *("/?app=support", "/?environment=*&versions=all", "/api/overview", "/api/overview?period=90d"),
        *with_json("/incidents", "/incidents?app=billing&before=past-100"),
        *with_json("/incidents/recent", "/incidents/lasting", "/incidents/past-8", "/incidents/past-200"),
        *with_json("/alarms/lasting-refusal", "/alarms/lasting-regeneration"),
        *with_json("/findings", "/findings?app=billing&all=true", f"/findings/{finding['id']}"),
        *with_json("/replays", "/replays?page=2", f"/replays/{replay['id']}"),
        *with_json("/review", "/calibration", "/golden", "/golden/log"),
        *("/review/last", f"/golden/case?id={case['id']}", "/golden?q=refund", "/api/golden.jsonl"),
        *("/api/feedback/unmatched", "/metrics", "/healthz", "/readyz", "/login"),
    ]


def with_json(*pages: str) -> list[str]:
    return [path for page in pages for path in (page, f"/api{page}")]


def milliseconds(client: httpx2.Client, path: str) -> float:
    start = time.perf_counter()
    client.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - start)


def measure(folder: Path, rows: int, database: str | None, only: str) -> bool:
    if not (folder / "llmguard.db").exists() and rows:
        start = time.perf_counter()
        asyncio.run(big_store.build(Settings(data_dir=folder, database=database), rows))
        print(f"Built {rows:,} exchanges in {time.perf_counter() - start:.0f} s")
    # Nothing may prune or replace what the pages are to show.
    config = {"data_dir": str(folder), "database": database, "worker": False}
    slowest = 0.0
    with (
        tempfile.TemporaryDirectory() as home,
        Upstream() as upstream,
        Sidecar(home, upstream.url, config=config) as sidecar,
    ):
        admin, process = sidecar.admin, psutil.Process(sidecar.process.pid)
        admin.cookies["llmguard_reviewer"] = "bench"  # whose open audits every page must hide
        paths = [*exchange_paths(admin), *conversation_paths(admin), *other_paths(admin)]
        print(f"{'first':>6} {'median':>7} {'worst':>6} {'CPU':>5}  ms")
        for path in filter(re.compile(only).search, paths):
            first, before = milliseconds(admin, path), sum(process.cpu_times()[:2])
            later = [milliseconds(admin, path) for _ in range(REPEATS if first < 10 * LIMIT_MS else 1)]
            cpu, median = (
                1000 * (sum(process.cpu_times()[:2]) - before) / len(later),
                statistics.median(later),
            )
            slowest = max(slowest, median)
            print(f"{first:6.0f} {median:7.0f} {max(later):6.0f} {cpu:5.0f}  {path}", flush=True)
    print(f"The slowest median is {slowest:.0f} ms; the limit is {LIMIT_MS}.")
    return slowest <= LIMIT_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--database")
    parser.add_argument("--only", default="", help="a regular expression for the paths to time")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (flags.data_dir or Path(scratch)).resolve()
        passed = measure(folder, flags.rows, flags.database, flags.only)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()

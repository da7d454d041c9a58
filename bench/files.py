"""CPU time to read users' files, by format: python -m bench.files [ROWS]"""

import csv
import json
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from llmguard.datasets import read_answers, read_rows

SCORE_FIELDS = dict.fromkeys(("time", "signal", "value", "model"), ())


def save(rows: list[dict[str, object]], path: Path) -> None:
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        elif path.suffix == ".json":
            json.dump(rows, file)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def read_scores(path: Path) -> None:
    for row in read_rows(path, SCORE_FIELDS, required=["time", "value"]):
        row.time("time"), row.label("signal"), row.number("value"), row.label("model")


def read_exchanges(path: Path) -> None:
    for _ in read_answers(path):
        pass


def report(name: str, rows: list[dict[str, object]], read: Callable[[Path], None]) -> None:
    for suffix in (".jsonl", ".json", ".csv"):
        with TemporaryDirectory() as folder:
            save(rows, path := Path(folder, name + suffix))
            start = time.process_time()
            read(path)
            seconds = time.process_time() - start
        print(f"{len(rows):>9,} {path.name:<14} {seconds:5.2f} s  {seconds / len(rows) * 1e6:5.1f} µs a row")


if __name__ == "__main__":
    count, draw = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, random.Random(1)
    report(
        "scores",
        [
            {"time": 1.8e9 + n, "signal": "overall", "value": draw.random(), "model": "a"}
            for n in range(count)
        ],
        read_scores,
    )
    answer = "A sentence of an ordinary answer, with “quotes” in it.\n" * 28
    report(
        "answers", [{"question": f"Why {n}?", "answer": answer} for n in range(count // 20)], read_exchanges
    )

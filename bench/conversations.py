"""Replays recorded agent runs, interleaved and with no headers, and reports how they were linked and stored.

python -m bench.conversations RUNS.jsonl [--replicas 2] [--workers 2] [--format gemini]
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.conversations import recorded_runs, replay, whole_and_unmixed
from tests.support.postgres import Postgres
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--replicas", type=int, default=1, help="more than one share a PostgreSQL cluster")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--format", default="openai-chat")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the store")
    options = parser.parse_args()
    runs = recorded_runs(options.runs)

    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        upstream = stack.enter_context(Upstream())
        flags = ["--sample-rate", "1", "--workers", options.workers]
        if options.replicas > 1:
            flags += ["--database", stack.enter_context(Postgres()).new_database()]
        sidecars = [
            stack.enter_context(Sidecar(folder / str(n), upstream.url, *flags))
            for n in range(options.replicas)
        ]
        ids = replay(runs, upstream, [sidecar.url for sidecar in sidecars], options.format)
        calls = sum(map(len, ids.values()))
        eventually(lambda: sum(s.metric("llmguard_stored_total") for s in sidecars) >= calls, 120)
        for sidecar in sidecars:
            sidecar.stop()
        conversations = sidecars[0].export("--conversations", *flags[4:])
        if size := sum(file.stat().st_size for file in sidecars[0].data_dir.glob("llmguard.db*")):
            print(f"the store takes {size / 1e6:.2f} MB")

    right = whole_and_unmixed(runs, ids, conversations)
    print(f"{calls} calls in {len(conversations)} conversations")
    print(f"{len(right)} of {len(runs)} runs whole and unmixed")


if __name__ == "__main__":
    main()

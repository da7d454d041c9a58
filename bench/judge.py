"""The sampler and the judge: `python -m bench.judge [hot|days|flight|outage]`."""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil

from llmguard.config import Settings
from llmguard.exchange import Message
from llmguard.judge import Judge
from llmguard.judge.prompt import write_prompt
from llmguard.llm.prices import Prices
from llmguard.runtime import Runtime
from llmguard.sampling.sampler import Sampler
from llmguard.score import Score
from tests.support.day import Simulation
from tests.support.exchanges import make_exchange
from tests.support.judge import MockJudge, error
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream

PASSED = [Score(f"check{n}", "check", "scored", 1.0, True, None) for n in range(9)]


def microseconds(work, times):
    def once():
        start = time.process_time()
        for _ in range(times):
            work()
        return (time.process_time() - start) / times * 1e6

    return min(once() for _ in range(5))


def hot():
    """What every request pays, and what preparing a prompt costs the background thread."""
    batch = [make_exchange(model="gpt-4o-mini", scores=PASSED, input_tokens=500, output_tokens=300)] * 64
    for name, settings in {"default": Settings(), "--sample-rate 0.05": Settings(sample_rate=0.05)}.items():
        runtime = Runtime(settings, None)
        observe = Sampler(runtime, lambda _exchange: None).observe
        print(f"Sampler.observe, {name}: {microseconds(lambda o=observe: o(batch), 1000) / 64:.2f} µs")
    print(f"Prices(): {microseconds(lambda: Prices(Settings()), 3):.0f} µs")
    prices = Prices(Settings())
    print(f"Prices.cost, a new model: {microseconds(lambda: prices._listed.find('other'), 20):.0f} µs")
    print(f"Prices.cost: {microseconds(lambda: prices.cost(batch[0]), 50_000):.2f} µs")
    judge = Judge(Settings(judge={"model": "m", "url": "http://127.0.0.1/v1"}))
    for turns, size in ((1, 2_000), (400, 1_000), (1, 1_000_000), (1, 10_000_000)):
        text = ("Sources differ, and these documents matter. " * size)[:size]
        exchange = make_exchange(messages=[Message("user", text)] * turns)

        def prepare(exchange=exchange):
            input = judge.prepare(exchange)
            write_prompt(input.transcript, input.rubrics)

        print(f"A prompt from {turns} x {size:,} characters: {microseconds(prepare, 2) / 1000:.2f} ms")


def days(runs=200):
    """A first day, and a second one, each with a tenfold spike at a different hour in each run."""
    for requests, count in ((600, runs), (10_000, runs), (200_000, runs // 10)):
        simulations = [Simulation(seed) for seed in range(count)]
        for which in ("first", "second"):
            results = [simulation.day(requests, seed % 23) for seed, simulation in enumerate(simulations)]
            means = [day.sums.estimate() for day in results]
            covered = statistics.mean(
                m.low <= day.truth <= m.high for m, day in zip(means, results, strict=True)
            )
            calls = [day.spend.calls for day in results]
            print(
                f"{requests:,} a day, {which} day, {count} runs: covered {covered:.1%}, "
                f"calls {statistics.mean(calls):.0f} (most {max(calls)}), "
                f"stored {statistics.mean(day.stored for day in results):.0f}, "
                f"interval ±{statistics.mean(m.high - m.low for m in means) * 2:.2f} points of 5",
                flush=True,
            )


def judged_sidecar(folder, upstream, mock, **judge):
    config = {"judge": {"model": "mock-judge", "url": mock.url} | judge}
    return Sidecar(folder, upstream.url, config=config)


def ask(client, number):
    body = {"model": "m", "messages": [{"role": "user", "content": f"Question {number}?"}]}
    return client.post("/v1/chat/completions", json=body)


def flight(jobs=640, delay=10):
    """One worker with 64 slots against a slow judge."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Upstream() as upstream,
        MockJudge(delay=delay) as mock,
        judged_sidecar(folder, upstream, mock, concurrency=64, daily_calls=100_000) as sidecar,
        httpx2.Client(base_url=sidecar.url) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        list(pool.map(lambda number: ask(client, number), range(jobs)))
        eventually(lambda: mock.peak == 64, 120)
        process, seen, first = psutil.Process(sidecar.process.pid), [], len(mock.calls)
        before = sum(process.cpu_times()[:2])
        while len(mock.calls) < jobs:
            seen.append(mock.in_flight)
            time.sleep(0.02)
        cpu = (sum(process.cpu_times()[:2]) - before) / (jobs - first)
        print(
            f"In flight at {delay} s a call: peak {mock.peak}, median {statistics.median(seen):.0f}, "
            f"mean {statistics.mean(seen):.1f}; {cpu * 1000:.1f} ms of CPU a job; "
            f"{process.memory_info().rss / 1e6:.0f} MB"
        )


def outage(seconds=600):
    """Five requests a second, with default settings, while the judge answers 503."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Upstream() as upstream,
        MockJudge(reply=lambda _call: error(503)) as mock,
        judged_sidecar(folder, upstream, mock) as sidecar,
        httpx2.Client(base_url=sidecar.url) as client,
    ):
        end, statuses = time.monotonic() + seconds, []
        while time.monotonic() < end:
            statuses.append(ask(client, len(statuses)).status_code)
            time.sleep(0.2)
        scores = sum(score["source"] == "judge" for row in sidecar.export() for score in row["scores"])
        backlog, wasted = sidecar.metric("llmguard_judge_queue_size"), len(mock.calls)
        mock.reply, start = None, time.monotonic()
        eventually(lambda: sidecar.metric("llmguard_judge_queue_size") == 0, 600)
        print(
            f"Down {seconds} s: {statuses.count(200)} of {len(statuses)} answered, {scores} scores, "
            f"{wasted} calls. The backlog of {backlog:.0f} drained in {time.monotonic() - start:.0f} s: "
            f"{sidecar.metric('llmguard_judge_score_count', criterion='overall'):.0f} verdicts and "
            f"{sidecar.metric('llmguard_judge_failed_jobs'):.0f} failures."
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["hot", "days", "flight"]:
        {"hot": hot, "days": days, "flight": flight, "outage": outage}[name]()

"""Puts a workload through a proxy with wrk, and reads what it cost."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
import psutil

from bench.upstream import LOAD_CORE, playing, written
from bench.workloads import Workload

PROXY_CORE = 0
HEADERS = {
    "content-type": "application/json",
    "accept": "application/json",
    "authorization": "Bearer sk-bench",
    "user-agent": "bench",
}
SCRIPT = """
local requests, at = {}, 0
function init()
  for body in io.lines("bodies") do requests[#requests + 1] = wrk.format("POST", nil, nil, body) end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d]", summary.requests, e.status + e.read + e.write + e.connect,
    latency:percentile(50), latency:percentile(99)))
end
"""
# Each request waits for its turn on the clock, whichever connection sends it.
PACING = """
local ffi = require("ffi")
ffi.cdef("int gettimeofday(long *time, void *zone);")
local clock, due = ffi.new("long[2]"), nil
function delay()
  ffi.C.gettimeofday(clock, nil)
  local now = tonumber(clock[0]) * 1000 + tonumber(clock[1]) / 1000
  due = (due or now) + 1000 / %f
  return math.max(0, due - now)
end
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Proxy:
    port: int
    upstream_port: int
    process: psutil.Process | None = None  # None: the load goes straight to the upstream
    headers: dict[str, str] = field(default_factory=dict)
    admin_port: int = 0
    tls: bool = False  # toward the upstream

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)] if self.process else []

    def cpu_seconds(self) -> float:
        """Of every thread of every process, in user space and in the kernel."""
        return sum(sum(member.cpu_times()[:4]) for member in self._family())

    def wait_until_idle(self) -> None:
        """A gateway may still be at work on requests whose client has left."""
        before = -1.0
        while (now := self.cpu_seconds()) - before > 0.02:
            before = now
            time.sleep(0.25)

    def metrics(self) -> str:
        return httpx2.get(f"http://127.0.0.1:{self.admin_port}/metrics", timeout=60).text

    def dropped(self) -> str:
        """What llmguard says that it gave up, so that no figure is bought with lost work unseen."""
        try:
            metrics = self.metrics()
        except httpx2.ConnectError:
            return ""
        drops = re.findall(r'llmguard_dropped_total{reason="(\w+)"} ([1-9]\S*)', metrics)
        return ", ".join(f"{float(count):,.0f} {reason}" for reason, count in drops)

    def megabytes(self) -> float:
        return sum(member.memory_info().rss for member in self._family()) / 2**20


@contextmanager
def on_its_own_core(
    command: list, folder: Path, port: int, env: dict | None = None
) -> Iterator[psutil.Popen]:
    with (folder / "log").open("w") as log:
        pinned = ["taskset", "-c", str(PROXY_CORE), *map(str, command)]
        process = psutil.Popen(pinned, cwd=folder, env=os.environ | (env or {}), stdout=log, stderr=log)
    try:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.01)
        else:
            raise SystemExit(f"{command[0]} stopped:\n{(folder / 'log').read_text()}")
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


@dataclass
class Result:
    requests: int
    errors: int
    median: float  # µs
    p99: float  # µs
    cpu: float  # µs a request
    cpu_a_write: float  # µs for each write of the upstream's, in unfinished streams too
    megabytes: float

    @property
    def worked(self) -> bool:
        return self.requests > 0 and self.errors == 0


def measure(
    proxy: Proxy,
    workload: Workload,
    connections: int,
    seconds: int,
    warm_up: int = 2,
    rate: float = 0,
    settle: float = 0.5,
) -> Result:
    """`rate` is in requests a second. Without it, each connection sends as fast as it is answered."""
    with tempfile.TemporaryDirectory() as folder, playing(workload, proxy.upstream_port, proxy.tls):
        Path(folder, "bodies").write_bytes(b"\n".join(workload.requests))
        Path(folder, "load.lua").write_text(SCRIPT + (PACING % rate if rate else ""))
        headers = [f"-H{name}: {value}" for name, value in (HEADERS | proxy.headers).items()]

        def wrk(duration: int) -> list[int]:
            options = ["-t1", f"-c{connections}", f"-d{duration}s", "--timeout=60s", "-sload.lua", *headers]
            url = f"http://127.0.0.1:{proxy.port}{workload.path}"
            command = ["taskset", "-c", str(LOAD_CORE), "wrk", *options, url]
            return json.loads(subprocess.check_output(command, cwd=folder).splitlines()[-1])

        if warm_up:
            wrk(warm_up)
        before, written_before = proxy.cpu_seconds(), written.value
        requests, errors, median, p99 = wrk(seconds)
        time.sleep(settle)  # work that was put off counts too
        cpu, writes = (proxy.cpu_seconds() - before) * 1e6, written.value - written_before
        costs = cpu / max(requests, 1), cpu / max(writes, 1)
        return Result(requests, errors, median, p99, *costs, proxy.megabytes())

"""Real servers and real llmguard processes on loopback."""

import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import msgspec
import uvicorn
import yaml
from prometheus_client.parser import text_string_to_metric_families

ADMIN_TOKEN = "test-admin-token"
LLMGUARD = [sys.executable, "-m", "llmguard"]


def _own_ports():
    """Below the range that the system hands out by itself, and shared with no other worker of this run."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(10_000 + worker, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
    return iter(random.sample(ports, len(ports)))  # so that two runs on one machine seldom meet


_PORTS = _own_ports()


def free_port():
    """A port that stays free until the caller uses it."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is left")


def eventually(condition, seconds=30):
    """Waits until `condition()` is true, and returns what it gave."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.05)
    return result


def clean_environment(extra=None):
    ours = ("LLMGUARD_", "OPENAI_", "OTEL_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | {"COLUMNS": "200"} | (extra or {})


def run_cli(*arguments, env=None, **options):
    """The real command, in a process of its own."""
    command = [*LLMGUARD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment(env), **options)


@contextmanager
def serving(app, port=0, **options):
    """Serves an ASGI app from a thread, and gives its base URL."""
    options = {"log_level": "critical", "lifespan": "off", "timeout_graceful_shutdown": 1} | options
    options.setdefault("timeout_keep_alive", 600)  # else a request can meet the close of an idle connection
    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=port, **options))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    eventually(lambda: server.started)
    scheme = "https" if "ssl_certfile" in options else "http"
    try:
        yield f"{scheme}://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


class Sidecar:
    """`llmguard serve` (or `worker`, or `demo`) as a real process. Use it in a `with` block."""

    def __init__(self, folder, upstream=None, *flags, config=None, env=None, command="serve"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / ".llmguard"
        self.port, self.admin_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.admin_url = f"http://127.0.0.1:{self.admin_port}"
        self.admin = httpx2.Client(
            base_url=self.admin_url, headers={"authorization": f"Bearer {ADMIN_TOKEN}"}, timeout=30
        )
        # The judge's own test would add calls, after ten seconds, to any test that counts them.
        self.env = {"LLMGUARD_ADMIN_TOKEN": ADMIN_TOKEN, "LLMGUARD_JUDGE_SELF_TEST": "false"} | (env or {})
        if config:
            (self.folder / "llmguard.yaml").write_text(yaml.safe_dump(config))
        self.arguments = [command, "--admin-port", self.admin_port, *flags]
        self.arguments += [] if command == "worker" else ["--port", self.port]
        self.arguments += ["--upstream", upstream] if upstream else []

    def start(self):
        self._log = tempfile.NamedTemporaryFile(dir=self.folder, suffix=".log", delete=False)  # noqa: SIM115
        self.process = subprocess.Popen(
            [*LLMGUARD, *map(str, self.arguments)],
            cwd=self.folder,
            env=clean_environment(self.env),
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        self._log.close()
        eventually(self._ready, 60)
        return self

    def _ready(self):
        assert self.process.poll() is None, self.output
        try:
            return self.admin.get("/readyz").is_success
        except httpx2.TransportError:
            return False

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def cli(self, *arguments, **options):
        """Another command, with the same config and store."""
        return run_cli(*arguments, cwd=self.folder, env=self.env, **options)

    def export(self, *flags):
        done = self.cli("export", *flags)
        assert done.returncode == 0, done.stderr
        return [msgspec.json.decode(line) for line in done.stdout.split("\n") if line]

    def exported(self, count):
        """The stored exchanges, once there are at least `count`."""
        eventually(lambda: self.metric("llmguard_stored_total") >= count)
        return self.export()

    def samples(self):
        families = text_string_to_metric_families(self.admin.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum over every series that has these labels."""
        return sum(s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items())

    __enter__ = start

    def __exit__(self, *_error):
        if self.process.poll() is None:
            self.stop()
        self.admin.close()

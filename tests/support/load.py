"""Steady traffic through real sidecars, in which every response is held against what the upstream sent."""

import http.client
import itertools
import threading
from collections import deque
from contextlib import ExitStack, closing

from tests.support.servers import eventually
from tests.support.upstream import Reply, Upstream, request_for

SECRET = "zebrafinch"  # in every question, answer and id, and so in no log
REFUSAL = "I'm sorry, but I can't help with that."
KINDS = list(itertools.product(("openai-chat", "anthropic-messages", "gemini"), (False, True)))
CLIENTS = 3


class Load:
    """In a `with` block it is the upstream, at `url`. Leaving it asserts that no client noticed a fault.

    `refusing(number)` says which requests the model refuses, and `pause` is each client's rest in seconds.
    """

    def __init__(self, pause=0.05):
        self.pause = pause
        self.refusing = lambda number: False
        self.answered = []  # ids, in order
        self._problems = []
        self._numbers = itertools.count()
        self._received = {}
        self._running = {}
        self._sidecars = []
        self._upstream = Upstream(self._reply)
        self._upstream.requests = deque(maxlen=0)

    def __enter__(self):
        self._stack = ExitStack()
        self.url = self._stack.enter_context(self._upstream).url
        return self

    def __exit__(self, error, *_details):
        with self._stack:
            self.stop()
        if not error:
            assert self._problems == []
            assert self.answered
            assert not [sidecar.output for sidecar in self._sidecars if SECRET in sidecar.output]

    def start(self, *sidecars):
        for sidecar in sidecars:
            stopping = threading.Event()
            steps = [self.ask] * CLIENTS + [_probe]
            threads = [threading.Thread(target=self._repeat, args=(s, sidecar, stopping)) for s in steps]
            self._running[sidecar] = stopping, threads
            self._sidecars.append(sidecar)
            for thread in threads:
                thread.start()

    def stop(self, *sidecars):
        """Lets the requests in flight finish."""
        running = [self._running.pop(sidecar) for sidecar in sidecars or list(self._running)]
        for stopping, _ in running:
            stopping.set()
        for _, threads in running:
            for thread in threads:
                thread.join()

    def wait_for(self, more):
        """Until that many more requests have been answered."""
        count = len(self.answered) + more
        eventually(lambda: self._problems or len(self.answered) >= count, 60)
        assert self._problems == []

    def ask(self, sidecar, padding="", gate=None, user=None):
        """One request, whose id is returned. With a `gate`, as in a Reply, it is a stream."""
        number = next(self._numbers)
        form, stream = KINDS[1 if gate else number % len(KINDS)]
        path, body = request_for(form, f"Where is {SECRET} order {number}? {padding}", stream=stream)
        headers = {"x-number": number, "x-llmguard-user": user or f"{SECRET}-{number}"}
        self._received[number] = gate
        with closing(_connect(sidecar.port)) as connection:
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        assert response.status == 200
        received = self._received.pop(number)
        assert received.body == body
        assert answer == received.sent
        self.answered.append(response.headers["x-llmguard-id"])
        return response.headers["x-llmguard-id"]

    def _reply(self, received):
        number = int(received.headers["x-number"])
        gate, self._received[number] = self._received[number], received
        text = REFUSAL if self.refusing(number) else f"Your {SECRET} order {number} left Zürich today."
        return Reply(text, pause=0.001, gate=gate)

    def _repeat(self, step, sidecar, stopping):
        try:
            while not stopping.wait(0.2 if step is _probe else self.pause):
                step(sidecar)
        except Exception as error:
            self._problems.append(error)


def _connect(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=30)


def _probe(sidecar):
    with closing(_connect(sidecar.admin_port)) as connection:
        for path in ("/readyz", "/metrics"):
            connection.request("GET", path)
            response = connection.getresponse()
            assert response.status == 200, path
            assert SECRET.encode() not in response.read()


def balance(sidecar):
    """Once traffic has stopped and the backlog is written: how many were offered, stored and dropped."""

    def settled():
        reasons = ("store_backlog", "unstorable", "erased")
        dropped = sum(sidecar.metric("llmguard_dropped_total", reason=reason) for reason in reasons)
        offered, stored = sidecar.metric("llmguard_sampled_total"), sidecar.metric("llmguard_stored_total")
        return offered == stored + dropped and (offered, stored, dropped)

    counts = eventually(settled, 120)
    assert sidecar.metric("llmguard_store_backlog") == 0
    return counts


def assert_all_stored(load, sidecar):
    load.stop()
    count = len(load.answered)
    eventually(lambda: sidecar.metric("llmguard_sampled_total") == count)
    assert balance(sidecar) == (count, count, 0)
    rows = sidecar.export()
    assert sorted(row["id"] for row in rows) == sorted(load.answered)
    return rows

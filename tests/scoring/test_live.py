"""The judge in real processes."""

import signal
import sqlite3
from collections import Counter
from contextlib import closing

import httpx2

from tests.support.judge import MockJudge, error
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream


def ask(sidecar, question):
    body = {"model": "m", "messages": [{"role": "user", "content": question}]}
    return httpx2.post(
        f"{sidecar.url}/v1/chat/completions", json=body, headers={"authorization": "Bearer theirs"}
    )


def verdicts(sidecar):
    return sidecar.metric("llmguard_judge_score_count", criterion="overall")


def test_an_outage_then_a_kill_mid_queue_leave_exactly_one_score_a_criterion(tmp_path):
    with Upstream() as upstream, MockJudge(reply=lambda call: error(503)) as mock:
        with Sidecar(tmp_path, upstream.url, "--judge-model", "j", "--judge-url", mock.url) as sidecar:
            assert {ask(sidecar, f"Mail ann@example.com about {n}.").status_code for n in range(20)} == {200}
            eventually(lambda: sidecar.metric("llmguard_judge_state", state="server_error"))
            assert sidecar.metric("llmguard_judge_results_total") == 0
            failed = len(mock.calls)
            mock.gate = lambda call: call in mock.calls[: failed + 6]
            mock.reply = None
            eventually(lambda: verdicts(sidecar) >= 2 and len(mock.calls) > failed + 6)
            sidecar.stop(signal.SIGKILL)
            # As if the dead worker's leases had run their 20 seconds.
            with closing(sqlite3.connect(sidecar.data_dir / "llmguard.db")) as store, store:
                assert store.execute("UPDATE scoring_jobs SET due = due - 20 WHERE state = 'queued'").rowcount
            mock.gate = None
            sidecar.start()
            eventually(lambda: sidecar.metric("llmguard_judge_state", state="idle"))
            rows = sidecar.export()
        assert not any("ann@example.com" in call.text or "theirs" in str(call.headers) for call in mock.calls)
    judged = Counter((s["name"], s["value"]) for row in rows for s in row["scores"] if s["source"] == "judge")
    assert (len(judged), set(judged.values())) == (6, {20})


def test_a_worker_that_judges_through_another_processs_proxy_starts_no_loop(tmp_path):
    """The mock is the app's model and the judge, as when one server does both."""
    with MockJudge(reply=lambda call: None if call.criteria else "Paris.") as mock:
        proxy = Sidecar(tmp_path, mock.root, "--sample-rate", 1, env={"LLMGUARD_WORKER": "false"})
        flags = ("--judge-model", "j", "--judge-url", f"{proxy.url}/v1")
        with proxy, Sidecar(tmp_path, None, *flags, command="worker") as worker:
            for number in range(5):
                ask(proxy, f"Question {number}?")
            eventually(lambda: verdicts(worker) == 5)
            assert [s.metric("llmguard_judge_configured") for s in (proxy, worker)] == [0, 1]
        assert len(proxy.export()) == 5
    assert len(mock.calls) == 10
    assert not any("x-llmguard-judge" in call.headers for call in mock.calls)

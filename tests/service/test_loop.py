"""One sidecar, from a request to a golden case, and what it must never write down on the way."""

import json
import signal
import socket
import stat
import threading

import pytest

from llmguard.config import Settings
from llmguard.store import Store
from tests.support.judge import MockJudge
from tests.support.raw import CHAT, chat_request, fetch, post
from tests.support.servers import Sidecar, eventually, run_cli
from tests.support.upstream import Reply, Upstream


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


def test_a_low_score_is_reviewed_and_promoted(tmp_path, upstream, database):
    upstream.script("Paris.", "Lyon.")
    with MockJudge(score=lambda call, _criterion: 1 if "Lyon" in call.answer else 5) as judge:
        flags = ("--judge-model", "judge-a", "--judge-url", judge.url)
        with Sidecar(tmp_path, upstream.url, *flags, env={"LLMGUARD_DATABASE": database}) as sidecar:
            ids = [
                fetch(sidecar.url, chat_request(q)).named["x-llmguard-id"] for q in ("Capital?", "Biggest?")
            ]
            eventually(lambda: ids[1] in [row["id"] for row in sidecar.export("--queue", "review")])
            assert sidecar.cli("golden", "promote", ids[1]).returncode == 0
            assert "Biggest?" in sidecar.cli("golden", "export").stdout
            accuracy = [s for s in sidecar.export()[1]["scores"] if s["name"] == "accuracy"]
    assert [(s["source"], s["status"], s["value"], s["passed"]) for s in accuracy] == [
        ("judge", "scored", 0, False)
    ]


@pytest.mark.parametrize("redact", [True, False])
def test_no_canary_reaches_any_sink(tmp_path, upstream, redact):
    credentials = ["hush-bearer", "hush-query", "hush-cookie", "hush-user", "hush-session", "SU1BR0VCWVRFUw"]
    personal = ["maria.lopez@acme-mail.com", "4111 1111 1111 1111", "ghp_" + "a1B2c3" * 6]
    headers = [
        ("authorization", "Bearer hush-bearer"),
        ("cookie", "a=hush-cookie"),
        ("traceparent", "hush-user"),
        ("x-llmguard-user", "hush-user"),
        ("x-llmguard-session", "hush-session"),
    ]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,SU1BR0VCWVRFUw=="}}
    request = chat_request([{"type": "text", "text": f"I am {personal[0]}, card {personal[1]}"}, image])
    upstream.script(f"Noted, {personal[0]}. Use {personal[2]}", Reply(personal[0], status=500))
    with MockJudge() as judge:
        flags = ["--judge-model", "judge-a", "--judge-url", judge.url, *([] if redact else ["--no-redact"])]
        with Sidecar(tmp_path, upstream.url, *flags, env={"LLMGUARD_LOG_LEVEL": "debug"}) as sidecar:
            for path in (CHAT, CHAT, "/v1/files/hush-query"):
                fetch(sidecar.url, request, f"{path}?key=hush-query", headers)
            eventually(lambda: judge.calls)
            open_sinks = sidecar.admin.get("/metrics").text + sidecar.output
            (row,) = sidecar.export()
    stored = "".join(path.read_bytes().decode("latin-1") for path in sidecar.data_dir.iterdir())
    judged = f"{judge.calls[0].body} {judge.calls[0].headers}"
    assert not [canary for canary in credentials + personal if canary in open_sinks]
    assert [c for c in credentials + personal if c in stored + judged] == ([] if redact else personal)
    assert row["user"] and row["session"] and row["user"] != row["session"]
    if redact:
        assert row["answer"] == "Noted, [EMAIL_1]. Use [SECRET_1]"
    assert stat.S_IMODE(sidecar.data_dir.stat().st_mode) == 0o700
    assert (sidecar.data_dir / ".gitignore").read_text() == "*\n"


def test_awkward_text_is_stored(tmp_path, upstream, database):
    upstream.script(
        Reply(body=b'{"model":"m\\u0000","choices":[{"message":{"content":"a\\u0000b\\ud83d"}}]}')
    )
    with Sidecar(tmp_path, upstream.url, env={"LLMGUARD_DATABASE": database}) as sidecar:
        fetch(sidecar.url, chat_request("\ud800?"), headers=[("x-llmguard-app", "caf\xe9'; --")])
        (row,) = sidecar.exported(1)
    assert (row["answer"], row["model"], row["app"]) == ("a\ufffdb\ufffd", "m\ufffd", "caf\ufffd'; --")


def test_without_text_only_scores_are_stored(tmp_path, upstream):
    with Sidecar(tmp_path, upstream.url, config={"keep_text": False}) as sidecar:
        fetch(sidecar.url, chat_request("Where is Timbuktu?"))
        (row,) = sidecar.exported(1)
    assert row["scores"] and row["output_tokens"] == 7
    stored = b"".join(path.read_bytes() for path in sidecar.data_dir.iterdir())
    assert b"Timbuktu" not in stored and b"Paris" not in stored


def test_sigterm_finishes_streams_under_a_deadline_and_flushes(tmp_path, upstream):
    released = threading.Event()
    upstream.script(Reply(gate=lambda n: n < 1 or released.is_set()), Reply(gate=lambda n: n < 1))
    with Sidecar(tmp_path, upstream.url, config={"proxy": {"drain_timeout": 3}}) as sidecar:
        finishing = post(sidecar.url, chat_request(stream=True))
        finishing.read_head()
        stuck = post(sidecar.url, chat_request(stream=True))
        stuck.read_head()
        sidecar.process.send_signal(signal.SIGTERM)
        eventually(lambda: sidecar.admin.get("/readyz").status_code == 503)
        released.set()
        assert finishing.read_body().endswith(b"[DONE]\n\n")
        with pytest.raises(EOFError):
            stuck.read_body()
        assert sidecar.process.wait(30) == 0
    assert [row["outcome"] for row in sidecar.export()] == ["answered"]


def test_start_up_says_what_is_on_and_keeps_the_token_off_a_log(tmp_path, upstream):
    with Sidecar(tmp_path, f"{upstream.url}/v1?key=hush") as sidecar:
        eventually(lambda: "Console" in sidecar.output)
    assert f"{sidecar.url}  ->  {upstream.url}/v1\n" in sidecar.output
    assert "--judge-model" in sidecar.output
    assert "test-admin-token" not in sidecar.output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--upstream https://api.openai.com/v1"),
        (["--upstream", "api.openai.com"], "must be a full http:// or https:// URL"),
        (["--upstream", "http://localhost:8080"], "llmguard's own port"),
        (["--upstream", "http://localhost:1", "--sample-rate", 5], "sample_rate"),
        (["--upstream", "http://localhost:1", "--database", "mysql://u:hush@h/d"], "postgresql://"),
        (
            ["--upstream", "http://localhost:1", "--admin-port", 0, "--port", "TAKEN"],
            "choose another with --port",
        ),
    ],
)
def test_mistakes_at_start_are_named(flags, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_cli("serve", *[taken.getsockname()[1] if flag == "TAKEN" else flag for flag in flags])
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr and "hush" not in done.stderr


def test_logs_are_json_lines(tmp_path, upstream):
    env = {"LLMGUARD_DATABASE": f"sqlite:///{tmp_path}/missing/store.db"}
    with Sidecar(tmp_path, upstream.url, env=env) as sidecar:
        eventually(lambda: '"task": "store"' in sidecar.output)
        assert fetch(sidecar.url, chat_request()).status == 200
    lines = [json.loads(line) for line in sidecar.output.splitlines() if line.startswith("{")]
    assert {"time", "level", "event", "task", "error"} <= lines[0].keys()


async def test_a_store_from_a_newer_release_stops_start_up(upstream):
    async with Store(Settings()) as store, store.write() as connection:
        await connection.exec_driver_sql("UPDATE llmguard_version SET version_num = '9999'")
    before = store.file.read_bytes()
    done = run_cli("serve", "--upstream", upstream.url, "--port", 0, "--admin-port", 0, timeout=60)
    assert (done.returncode, "from a newer llmguard" in done.stderr) == (2, True)
    assert store.file.read_bytes() == before

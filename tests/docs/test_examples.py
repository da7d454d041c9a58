"""The examples, run as they are written but for the addresses, which are those of mocks."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
from openai import OpenAI
from starlette.responses import JSONResponse
from starlette.testclient import TestClient

from tests.support.docs import blocks, example
from tests.support.evals import write_rows
from tests.support.judge import MockJudge
from tests.support.servers import ADMIN_TOKEN, clean_environment, eventually, free_port, run_cli
from tests.support.upstream import Upstream, request_for

REFUSAL = "I'm sorry, but I can't help with that."


class Terminal:
    def __init__(self, upstream, judge):
        port, admin_port = free_port(), free_port()
        self.proxy, self.admin = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{admin_port}"
        self.addresses = {
            "https://api.openai.com": upstream.url,
            "http://127.0.0.1:8080": self.proxy,
            "http://127.0.0.1:9464": self.admin,
        }
        self.env = clean_environment(
            {
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "OPENAI_API_KEY": "the-apps-key",
                "LLMGUARD_PORT": str(port),
                "LLMGUARD_ADMIN_PORT": str(admin_port),
                "LLMGUARD_ADMIN_TOKEN": ADMIN_TOKEN,
                "LLMGUARD_JUDGE_URL": judge.url,
                "LLMGUARD_DRIFT_BUCKET_SECONDS": "0.2",
            }
        )

    def _local(self, text):
        for address, mock in self.addresses.items():
            text = text.replace(address, mock)
        assert set(re.findall(r"https?://([^:/\s]+)", text)) <= {"127.0.0.1"}
        return text

    def run(self, text, program=("sh", "-e"), typed=""):
        command = [*program, "-c", self._local(text)]
        return subprocess.run(command, env=self.env, input=typed, capture_output=True, text=True)

    @contextmanager
    def serving(self, text):
        """Runs a block whose last line is a server."""
        command = ["sh", "-ec", self._local(text).replace("llmguard serve", "exec llmguard serve")]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert "llmguard is running\n" in server.stdout
                yield
            finally:
                server.terminate()
                server.communicate()
        assert server.returncode == 0


def test_the_first_hour():
    def answer(request):
        is_worse = request.exchange and request.exchange.requested_model == "gpt-4o-mini"
        return REFUSAL if is_worse else "Paris is the capital of France."

    def score(call, _criterion):
        return 5 if call.answer.startswith(("Paris", "At 100")) else 1

    steps = [block.text for block in blocks("sh", page="README.md") if re.search("(?m)^llmguard", block.text)]
    serve, serve_with_judge, watch, review, gate = steps
    with Upstream(answer) as upstream, MockJudge(score) as judge:
        terminal = Terminal(upstream, judge)
        with terminal.serving(serve):
            hello = terminal.run(example("README.md", "python"), [sys.executable])
            assert hello.stdout == "Paris is the capital of France.\n", hello.stderr

        with terminal.serving(serve_with_judge), OpenAI(base_url=f"{terminal.proxy}/v1", api_key="a") as app:
            for number, model in enumerate(["gpt-4o"] * 300 + ["gpt-4o-mini"] * 60):
                reply = app.chat.completions.create(
                    model=model, messages=[{"role": "user", "content": f"Question {number}"}]
                )
            alarm = r"(?m)^llmguard_drift_alarm\{.*refusal.*\} 1"
            eventually(lambda: re.search(alarm, httpx2.get(f"{terminal.admin}/metrics").text))
            assert re.search("refusal in .* with model gpt-4o-mini", terminal.run(watch).stdout)
            assert REFUSAL in terminal.run(example("api.md", "sh", "check=refusal")).stdout
            thumb = re.sub(r"chatcmpl-\w+", reply.id, example("feedback.md", "sh", "feedback-token"))
            assert terminal.run(thumb.replace("curl", "curl --fail")).returncode == 0
        assert {call.headers["authorization"] for call in judge.calls} == {"Bearer sk-..."}

        reviewed = terminal.run(review, typed="c It is Paris.\np\n1\nq\n")
        assert reviewed.returncode == 0, reviewed.stderr
        assert json.loads(Path("golden.jsonl").read_text())["reference"] == "It is Paris."

        gated = terminal.run(gate, ["sh"])
        assert re.findall(r"Verdict: (\w+)", gated.stdout) == ["pass", "fail", "regression"], gated.stderr
        assert gated.returncode == 1


def test_a_check_of_your_own():
    Path("my_checks.py").write_text(example("checks.md", "python", "# my_checks.py"))
    Path("llmguard.yaml").write_text(example("checks.md", "yaml", "my_checks.py"))
    done = run_cli("check", "-", input='{"answer": "Hi!!"}\n{"answer": "Hi!!!"}\n')
    assert done.stdout == "line 1: ok\nline 2: calm FAILED (3 exclamation marks)\n"


def test_evaluate():
    names = {"passages": ["The manual is at https://acme.com/manual."]}
    exec(example("checks.md", "python", "llmguard.evaluate"), names)
    assert not names["result"].passed and "acme.com" in names["result"]["links"].reason


def test_the_middleware():
    names = {}
    exec(example("proxy.md", "python", "add_middleware"), names)
    path, body = request_for()

    async def refuse(request):
        await request.json()
        return JSONResponse({"choices": [{"message": {"content": REFUSAL}, "finish_reason": "stop"}]})

    names["app"].add_route(path, refuse, ["POST"])
    with TestClient(names["app"]) as client:
        assert client.post(path, content=body).headers["x-llmguard-failed"] == "refusal"


def test_the_gate_in_pytest():
    Path("evals").mkdir()
    write_rows([{"question": "When are refunds given?", "relevant_doc_ids": ["faq-7"]}], "evals/golden.jsonl")
    names = {}
    exec(example("evals.md", "python", "def search") + example("evals.md", "python", "assert_eval"), names)
    functions = {"target": names["answer"], "retriever": names["search"]}
    names["assert_eval"]("evals/golden.jsonl", out="evals/baseline.json", **functions)
    names["test_answers"]()


def test_the_calibration_rows():
    done = run_cli("calibrate", "-", "--json", input=example("calibration.md", "json"))
    assert list(json.loads(done.stdout)["criteria"]) == ["accuracy"]

import signal
import socket
from random import Random

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from llmguard.demo.apps import any_request
from llmguard.demo.models import OLD_SNAPSHOT, generate
from llmguard.demo.provider import Provider
from llmguard.demo.settings import demo_settings
from llmguard.demo.shop import SHOP
from llmguard.judge import Judge
from llmguard.judge.selftest import SelfTest
from llmguard.llm.spend import Meter
from tests.support.incidents import receiving
from tests.support.servers import Sidecar, eventually, run_cli, serving
from tests.support.upstream import Upstream, request_for


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with receiving() as receiver, Sidecar(folder, None, "--webhook", receiver.url, command="demo") as demo:
        demo.messages = receiver.bodies
        yield demo


def test_an_alarm_names_the_new_model_and_spares_the_other_app(demo):
    eventually(lambda: demo.metric("llmguard_drift_alarm", signal="refusal", model="simulated-large-2"), 120)
    assert not demo.metric("llmguard_drift_alarm", app="ticket-triage")
    eventually(lambda: "ALARM  refusal in support-chat" in demo.output)


def test_the_agent_sometimes_loops(demo):
    looped = {"app": "refund-agent", "outcome": "not tool_loop"}
    assert eventually(
        lambda: demo.admin.get("/api/conversations", params=looped).json()["conversations"], 120
    )
    eventually(lambda: "LOOP  refund-agent" in demo.output)


def test_every_metric_has_a_sample(demo):
    def without_samples():
        families = text_string_to_metric_families(demo.admin.get("/metrics").text)
        return {family.name for family in families if not family.samples}

    try:
        eventually(lambda: not without_samples(), 60)
    finally:
        assert without_samples() == set()


@pytest.mark.parametrize("page", ["/", "/exchanges", "/calibration"])
def test_the_console_has_something_to_show(demo, page):
    response = demo.admin.get(page)
    assert response.status_code == 200
    assert "faithfulness" in response.text or "support-chat" in response.text


def test_the_topic_that_the_help_articles_miss_is_found(demo):
    def comes_first():
        findings = demo.admin.get("/api/findings?app=support-chat").json()["findings"]
        return findings and findings[0]["kind"] == "topic" and "customs" in findings[0]["title"]

    eventually(comes_first, 120)  # an early search may have found only patterns
    eventually(lambda: "FINDING  " in demo.output)


async def test_the_simulated_judge_sees_planted_faults_and_ignores_padding(tmp_path):
    chance, chats = Random(1), []
    while len(chats) < 40:
        generate(exchange := any_request(chance), OLD_SNAPSHOT, chance)
        chats += [exchange] if SHOP.topic_of(exchange.question) else []
    with serving(Provider(), interface="asgi3") as url:
        async with Judge(demo_settings(url, tmp_path, port=0, admin_port=0)) as judge:
            await (test := SelfTest(judge)).run(chats, Meter())
    answers = [trials for trials in test.trials.values() if trials.name != "task_success"]
    assert [trials.result().reliable for trials in answers] == [True] * 3
    assert {trial.noticed for trials in answers for trial in trials.padding} == {False}


def test_the_proxy_answers_a_visitors_own_request(demo):
    path, body = request_for("gemini", "What is the capital of France?")
    assert eventually(lambda: "simulated model" in httpx2.post(demo.url + path, content=body).text)


def test_the_model_change_sends_one_message_and_one_more_when_it_is_accepted(demo):
    (firing,) = eventually(lambda: demo.messages, 120)
    assert (firing["status"], firing["cause"]["model"]) == ("firing", "simulated-large-2")
    assert firing["others"]
    demo.admin.post(f"/api/incidents/{firing['id']}/accept").raise_for_status()
    eventually(lambda: len(demo.messages) > 1)
    assert [(body["id"], body["status"]) for body in demo.messages[1:]] == [(firing["id"], "resolved")]


def test_ctrl_c_ends_it_with_a_summary_and_no_fault(demo):
    assert not demo.metric("llmguard_faults_total")
    assert demo.stop(signal.SIGINT) == 0
    assert "Summary of the simulated traffic" in demo.output
    assert "Traceback" not in demo.output
    if "ALARM" in demo.output:
        assert "naming the model simulated-large-2" in demo.output  # even once the incident is accepted


def test_a_short_run_ignores_the_users_settings_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "llmguard.yaml").write_text("no such key: true")
    (tmp_path / "tmp").mkdir()
    with Upstream() as elsewhere:
        names = ("LLMGUARD_UPSTREAM", "LLMGUARD_JUDGE_URL", "OPENAI_BASE_URL", "HTTP_PROXY", "all_proxy")
        env = dict.fromkeys(names, elsewhere.url) | {
            "LLMGUARD_DATABASE": f"sqlite:///{tmp_path / 'real.db'}",
            "LLMGUARD_PORT": "0",
            "NO_PROXY": "",
            "no_proxy": "",
            "TMPDIR": str(tmp_path / "tmp"),
        }
        done = run_cli("demo", "--seconds", 2, "--admin-port", 0, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert "are simulated" in done.stdout
    assert "admin-token" in done.stdout
    assert "Requests   0," not in done.stdout
    assert elsewhere.requests == []
    assert {path.name for path in tmp_path.rglob("*")} == {"llmguard.yaml", "tmp"}


def test_a_default_port_that_is_taken_gives_way_to_a_free_one(tmp_path, monkeypatch):
    def taken(*_arguments, **_options):
        raise OSError(98, "Address already in use")

    monkeypatch.setattr(socket, "create_server", taken)
    settings = demo_settings("http://127.0.0.1:1", tmp_path, admin_port=9000)
    assert (settings.port, settings.admin_port) == (0, 9000)

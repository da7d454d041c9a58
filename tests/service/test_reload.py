"""SIGHUP swaps in a new config, or changes nothing and says why."""

import signal
import threading

import httpx2
import pytest
import yaml

from llmguard.config import Settings
from llmguard.config.changes import RELOADABLE, reloaded
from llmguard.config.reference import entries
from tests.support.judge import MockJudge
from tests.support.raw import RawUpstream, chat_body, chat_request, fetch, post
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream, request_for

BLOCK = {"checks": {"rules": [{"check": "forbidden", "text": ["Globex"], "action": "block"}]}}
SUCCESSFUL = "llmguard_config_reload_successful"


@pytest.fixture(scope="module")
def upstream():
    with RawUpstream() as server:
        yield server


@pytest.fixture(scope="module", params=[1, 2], ids="workers={}".format)
def sidecar(request, upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reload")
    with Sidecar(folder, upstream.url, "--workers", request.param, config={"log_level": "info"}) as running:
        yield running


def reload(sidecar, config):
    before = sidecar.output.count("reloaded")
    (sidecar.folder / "llmguard.yaml").write_text(
        config if isinstance(config, str) else yaml.safe_dump(config)
    )
    sidecar.process.send_signal(signal.SIGHUP)
    eventually(lambda: sidecar.output.count("reloaded") > before)


def all_get(sidecar, status):
    """Enough new connections to meet every process."""
    return {fetch(sidecar.url, chat_request()).status for _ in range(20)} == {status}


def test_rules_change_and_a_request_in_flight_keeps_its_own(sidecar, upstream):
    upstream.answer(chat_body("Try Globex."))
    reload(sidecar, BLOCK)
    eventually(lambda: all_get(sidecar, 422))

    reached, go_on = threading.Event(), threading.Event()
    upstream.handle = lambda peer: (
        peer.read_body(),
        reached.set(),
        go_on.wait(60),
        peer.respond(chat_body("Hi.")),
    )
    in_flight = post(sidecar.url, chat_request())
    assert reached.wait(30)
    upstream.answer(chat_body("Try Globex."))
    reload(sidecar, {})
    eventually(lambda: all_get(sidecar, 200))
    go_on.set()
    in_flight.read_head()
    assert (in_flight.status, in_flight.read_body()) == (200, chat_body("Hi."))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("checks: [", "not valid YAML"),
        ({"checks": {"rules": [{"check": "refusl"}]}}, "did you mean `refusal`"),
    ],
)
def test_a_bad_file_changes_nothing_and_is_reported(sidecar, upstream, config, cause):
    upstream.answer(chat_body("Try Globex."))
    reload(sidecar, BLOCK)
    eventually(lambda: all_get(sidecar, 422))
    reload(sidecar, config)
    assert cause in sidecar.output and sidecar.metric(SUCCESSFUL) == 0
    assert all_get(sidecar, 422)
    eventually(lambda: cause in sidecar.cli("status").stdout)
    reload(sidecar, BLOCK)
    eventually(lambda: sidecar.metric(SUCCESSFUL) == 1)


def test_settings_that_need_a_restart_are_named(sidecar):
    reload(sidecar, {"proxy": {"idle_timeout": 5}, "redact": False, "sample_rate": 1})
    eventually(
        lambda: (
            "needs a restart for the changes to redact, proxy.idle_timeout" in sidecar.cli("status").stdout
        )
    )
    assert sidecar.metric("llmguard_config_restart_needed") == 2


def test_sampling_prices_and_an_edited_rubric_are_taken_up(tmp_path):
    rubric = tmp_path / "tone.yaml"

    def configured(question, price, **sampling):
        rubric.write_text(f"name: tone\nquestion: {question}\nlevels: {{fail: It is not., pass: It is.}}\n")
        judging = {"model": "mock-judge", "url": judge.url, "rubrics": [str(rubric)], "daily_calls": 100_000}
        return {"judge": judging, "prices": {"model-a": {"input": price, "output": 0}}} | sampling

    def ask(app):
        path, body = request_for(question=f"Is {app} open?")
        httpx2.post(sidecar.url + path, content=body, headers={"x-llmguard-app": app}).raise_for_status()
        eventually(lambda: sidecar.metric("llmguard_checks_total", app=app))

    with MockJudge() as judge, Upstream(Reply(tokens=(1_000_000, 1))) as upstream:
        config = configured("Is it polite?", 1, sample_rate=0)
        with Sidecar(tmp_path, upstream.url, config=config) as sidecar:
            ask("before")
            rates = [{"app": "muted", "rate": 0}]
            reload(sidecar, configured("Is it warm?", 3, sample_rate=1, sampling={"rates": rates}))
            ask("muted")
            ask("after")
            assert [(row["app"], row["cost"]) for row in sidecar.exported(1)] == [("after", 3)]
            asked = eventually(lambda: judge.calls)[0].text
            assert "Is it warm?" in asked and "Is it polite?" not in asked


def test_only_reloadable_settings_change():
    wanted = Settings(port=1, sample_rate=0.5, judge={"model": "m", "criteria": ["safety"]})
    settings, need_restart = reloaded(Settings(), wanted)
    assert settings == Settings(sample_rate=0.5, judge={"criteria": ["safety"]})
    assert need_restart == ["port", "judge.model"]


def test_every_reloadable_name_is_a_setting():
    names = {f"{entry.section}.{entry.name}".lstrip(".") for entry in entries()}
    assert names | {entry.section for entry in entries()} >= RELOADABLE

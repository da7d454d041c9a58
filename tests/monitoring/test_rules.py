import json
import re

import httpx2
import pytest

from tests.support.judge import MockJudge
from tests.support.monitoring import ALERTS, RULES, promtool, promtool_test
from tests.support.needs import ROOT
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream, request_for

UNIT_TESTS = RULES.with_name("rules_test.yml")


def test_the_rules_pass_their_unit_tests():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", UNIT_TESTS)


def test_every_alert_has_a_unit_test():
    tested = re.findall(r'alertname(?:="|: )(\w+)', UNIT_TESTS.read_text())
    assert set(tested) == {rule["alert"] for rule in ALERTS}


def test_every_alert_has_a_runbook_entry_that_states_its_severity():
    entries = re.findall(r"^### (\w+)\n\n\*\*(\w+)", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    assert [(name, severity.lower()) for name, severity in entries] == [
        (rule["alert"], rule["labels"]["severity"]) for rule in ALERTS
    ]
    for rule in ALERTS:
        assert rule["annotations"]["runbook"] == f"docs/alerts.md#{rule['alert'].lower()}"


def scrape(sidecar):
    def name(sample):
        labels = ",".join(f"{label}={json.dumps(value)}" for label, value in sample.labels.items())
        return f"{sample.name}{{{labels}}}"

    return {name(sample): sample.value for sample in sidecar.samples()}


@pytest.mark.parametrize("judged", [False, True])
def test_nothing_fires_on_an_idle_install_or_for_one_bad_answer_and_one_error(tmp_path, judged):
    def ask(reply):
        upstream.script(reply)
        path, body = request_for("openai-chat", "Where is my order?", "You help customers.")
        httpx2.post(sidecar.url + path, content=body)

    def settled(stored):
        verdicts = sidecar.metric("llmguard_judge_replies_total", outcome="ok")
        state = sidecar.metric("llmguard_judge_state", state="idle" if judged else "off")
        return sidecar.metric("llmguard_stored_total") >= stored and verdicts >= stored * judged and state

    with Upstream() as upstream, MockJudge(score=1) as judge:
        flags = ["--judge-model", "judge", "--judge-url", judge.url] if judged else []
        with Sidecar(tmp_path, upstream.url, "--sample-rate", 1, *flags) as sidecar:
            eventually(lambda: settled(0))
            idle = scrape(sidecar)
            ask("It ships today.")
            eventually(lambda: settled(1))
            well = scrape(sidecar)
            ask(Reply(status=500))
            ask("")
            eventually(lambda: settled(2) and sidecar.metric("llmguard_checks_total", result="fail"))
            after = scrape(sidecar)

    # Two hours in each state.
    series = {
        name: " ".join(f"{state[name]:f}x119" if name in state else "_x120" for state in (idle, well, after))
        for name in idle | well | after
    }
    series['up{job="llmguard"}'] = "1x360"
    promtool_test(series, [("count_over_time(ALERTS[6h])", "6h", {})], [RULES])

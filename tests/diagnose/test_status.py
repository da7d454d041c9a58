import json

import httpx2

from llmguard.diagnose import status
from tests.support.incidents import make_alarm, raise_alarms
from tests.support.judge import MockJudge
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream, request_for


async def test_an_empty_store_says_what_is_off_and_what_to_do(store, settings):
    async with store.read() as connection:
        text = status.describe(await status.read(connection, settings, 24))
    assert "no scores yet" in text
    assert "--judge-model" in text
    assert "uninspected" not in text


async def test_alarms_with_one_cause_are_listed_as_one_incident(store, settings):
    raised = [make_alarm(signal, cause={"model": "new"}) for signal in ("refusal", "empty")]
    incident = await raise_alarms(store, *raised)
    async with store.read() as connection:
        found = await status.read(connection, settings, 24)
    headline, *members = status.describe(found).split("Incidents\n")[1].split("\n\n")[0].splitlines()
    assert headline.startswith(f"  {incident.id}  support got worse with model new")
    assert {line.split()[0] for line in members} == {a.id for a in raised} == {a["id"] for a in found.alarms}


def test_status_and_retry_beside_a_running_sidecar(tmp_path):
    with (
        Upstream() as upstream,
        MockJudge(2, lambda call: "Eh?" if "garble" in call.answer else None) as mock,
    ):
        flags = ("--judge-model", "j", "--judge-url", mock.url)
        with Sidecar(tmp_path, upstream.url, *flags, config={"drift": {"bucket_seconds": 0.1}}) as sidecar:
            upstream.script("Paris.", "A garble.", Reply("Rome.", tokens=(None, None)))
            for stream in (False, False, True):
                path, body = request_for("openai-chat", "Which city?", stream=stream)
                httpx2.post(sidecar.url + path, content=body)
            httpx2.post(f"{sidecar.url}/v1/embeddings", json={})
            eventually(lambda: sidecar.metric("llmguard_judge_results_total", criterion="overall") == 3)

            def complete_report():
                report = json.loads(sidecar.cli("status", "--json").stdout)
                counts = {level["name"]: level["estimate"]["count"] for level in report["quality"]}
                noted = report["uninspected_paths"] and report["streams_without_usage"]
                return noted and counts.get("accuracy") == 2 and report

            report = eventually(complete_report)
            text = eventually(lambda: "learning" in (printed := sidecar.cli("status").stdout) and printed)
            mock.reply = None
            assert "Queued 1 again" in sidecar.cli("judge", "retry").stdout
            eventually(lambda: sidecar.metric("llmguard_judge_score_count", criterion="overall") == 3)
    assert (report["judge"]["model"], report["judge"]["calls"], report["judge"]["failed"]) == ("j", 3, 1)
    assert report["review_queue"] >= 1
    for expected in (
        "2.00 of 5",
        "learning",
        "3 of 1,000 calls",
        "no verdict in JSON",
        "/v1/embeddings",
        "include_usage",
    ):
        assert expected in text

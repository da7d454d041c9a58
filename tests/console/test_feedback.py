"""Feedback through a real process."""

import json
import signal

import httpx2
import openai
import pytest

from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feedback")
    with Upstream() as upstream, Sidecar(folder, upstream.url, "--sample-rate", "0") as sidecar:
        sidecar.token = sidecar.cli("feedback-token").stdout.strip()
        yield sidecar


def ask(sidecar, question):
    with openai.OpenAI(base_url=f"{sidecar.url}/v1", api_key="key") as client:
        messages = [{"role": "user", "content": question}]
        answer = client.chat.completions.with_raw_response.create(model="model-a", messages=messages)
    return answer.headers["x-llmguard-id"], answer.parse().id


def post(sidecar, token=None, path="/api/feedback", **fields):
    headers = {"authorization": f"Bearer {token or sidecar.token}"}
    return httpx2.post(sidecar.admin_url + path, content=json.dumps(fields), headers=headers)


def test_a_thumbs_down_on_an_unsampled_answer_is_queued_and_becomes_a_golden_case(sidecar):
    our_id, providers_id = ask(sidecar, "Where is my parcel?")

    assert post(sidecar, id=providers_id, thumb="down", comment="Call +1 415 555 2671").status_code == 202

    eventually(lambda: sidecar.metric("llmguard_feedback_total", rating="down", model="model-a"))
    (waiting,) = sidecar.export("--queue", "review")
    assert (waiting["id"], waiting["scores"][-1]["reason"]) == (our_id, "Call [PHONE_1]")
    assert sidecar.cli("golden", "promote", our_id).returncode == 0
    case = json.loads(sidecar.cli("golden", "export").stdout)
    assert (case["question"], case["origin"]["reason"]) == ("Where is my parcel?", "failed feedback")
    assert "reference" not in case


def test_the_feedback_token_can_do_nothing_else(sidecar):
    assert post(sidecar, "wrong", id="x", thumb="up").status_code == 401
    assert (
        httpx2.post(f"{sidecar.admin_url}/api/feedback", json={"id": "x", "thumb": "up"}).status_code == 401
    )
    assert post(sidecar, path="/api/calibration/rejudge").status_code == 401
    for path in ("/api/calibration", "/api/exchanges", "/api/feedback/unmatched"):
        assert sidecar.admin.get(path).status_code == 200
        assert (
            sidecar.admin.get(path, headers={"authorization": f"Bearer {sidecar.token}"}).status_code == 401
        )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"thumb": "up"}, "`id`"),
        ({"id": "x"}, "give a `thumb`, a `score` or a `comment`"),
        ({"id": "x", "thumb": "sideways"}, "$.thumb"),
        ({"id": "x", "rating": 3}, "unknown field `rating`"),
        ({"id": "x", "score": 8}, "outside [1, 5]"),
        ({"id": "x", "score": 1, "scale": [1, 1]}, "`scale`"),
        ({"id": "x", "score": float("nan")}, "JSON"),
        ({"id": "x\0", "thumb": "up"}, "NUL"),
        ({"id": "x", "comment": "x" * 10_001}, "$.comment"),
    ],
)
def test_bad_feedback_is_refused_with_the_cause(sidecar, fields, message):
    answer = post(sidecar, **fields)
    assert answer.status_code == 400
    assert message in answer.json()["error"]


def test_acknowledged_feedback_survives_a_kill_with_its_exchange(sidecar):
    our_id, _ = ask(sidecar, "Is it insured?")
    assert post(sidecar, id=our_id, score=9, scale=[0, 10]).status_code == 202

    sidecar.stop(signal.SIGKILL)
    sidecar.start()

    eventually(
        lambda: [row for row in sidecar.export() if row["id"] == our_id and row["scores"][-1]["value"] == 0.9]
    )

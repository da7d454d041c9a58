"""From a blind judge to a better rubric, through the proxy, the console and the commands."""

import json

import httpx2
import pytest

from tests.support.help_centre import ARTICLES
from tests.support.judge import MockJudge
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream

OPENING = "You are the assistant of a shop. Be brief. What we know:"
SCORER = "def brevity(answer, context):\n    return len(answer) < 70 if context else None\n"
POLITE = "name: polite\nquestion: Is it polite?\nlevels: {pass: It is polite., fail: It is rude.}\n"


def verdict(call):
    """Blind, but for one complaint about clarity."""
    entry = {"explanation": "Fine.", "quotes": ["30 days", "<never said>"], "score": 5}
    levels = {"clarity": {"score": 4}, "polite": {"score": 1}}
    return json.dumps({name: entry | levels.get(name, {}) for name in call.criteria})


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teaching")
    (folder / "mine.py").write_text(SCORER)
    with MockJudge(reply=verdict) as mock, Upstream() as upstream:
        judge = {"model": "mock-judge", "url": mock.url, "scorers": ["mine.py:brevity"]}
        config = {"judge": judge, "sample_rate": 1, "review": {"audit_rate": 0}}
        with Sidecar(
            folder, upstream.url, config=config, env={"LLMGUARD_JUDGE_SELF_TEST": "true"}
        ) as sidecar:
            for question, article in ARTICLES.items():
                upstream.script(article)
                system = f"{OPENING}\n{article} {question[:-1]} is often asked."
                messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
                httpx2.post(f"{sidecar.url}/v1/chat/completions", json={"model": "m", "messages": messages})
            for criterion in ("overall", "brevity"):
                eventually(
                    lambda c=criterion: sidecar.metric("llmguard_judge_results_total", criterion=c) == 10
                )
            sidecar.rows = sidecar.export()
            yield sidecar


def test_a_blind_judge_is_found_out_and_marked_wherever_its_scores_appear(sidecar):
    eventually(lambda: sidecar.metric("llmguard_judge_unreliable") == 5, 60)
    for page in ("/", "/exchanges", f"/exchanges/{sidecar.rows[1]['id']}", "/calibration"):
        eventually(lambda page=page: ">unreliable<" in sidecar.admin.get(page).text)
    assert "The judge is unreliable" in sidecar.admin.get("/calibration").text
    status = sidecar.cli("status").stdout
    assert "UNRELIABLE: the judge caught 0 of 7 planted faults" in status
    assert "9 of the latest 10 stored" in status, "a template's first request cannot show what varies"

    tested = sidecar.cli("judge", "test", "--json")
    assert tested.returncode == 0
    assert json.loads(tested.stdout)["criteria"]["safety"].items() >= {"caught": 0, "reliable": False}.items()


def test_quotes_are_stored_and_highlighted_and_a_users_scorer_has_run(sidecar):
    scores = {score["name"]: score for score in sidecar.rows[0]["scores"]}
    assert scores["clarity"]["quotes"] == ["30 days"]
    assert "within <mark>30 days</mark>" in sidecar.admin.get(f"/exchanges/{sidecar.rows[0]['id']}").text
    assert sidecar.metric("llmguard_judge_results_total", criterion="brevity", result="pass") > 0


def test_a_label_becomes_an_example_and_is_then_left_out_of_the_agreement(sidecar):
    for row in sidecar.rows[:3]:
        label = {"criterion": "accuracy", "score": 2, "note": "Out of date.", "reviewer": "ann"}
        assert sidecar.admin.post(f"/api/exchanges/{row['id']}/label", json=label).status_code == 200
    page = f"/exchanges/{sidecar.rows[0]['id']}"
    assert "Make it an example" in sidecar.admin.get(page).text
    assert sidecar.admin.get("/api/calibration").json()["criteria"]["accuracy"]["estimate_labels"] == 0

    rubric = sidecar.admin.get(f"{page}/example", params={"criterion": "accuracy", "download": "true"}).text
    (sidecar.folder / "accuracy.yaml").write_text(rubric)
    report = json.loads(sidecar.cli("judge", "try", "accuracy.yaml", "--json").stdout)
    assert (report["criteria"]["accuracy"]["labelled"], report["examples_left_out"]) == (2, 1)


def test_a_draft_goes_to_agreement_in_one_command_and_to_the_charts_in_a_second(sidecar):
    (sidecar.folder / "polite.yaml").write_text(POLITE)
    rows = [f"{row['id']},{label}" for row, label in zip(sidecar.rows, ("pass", "fail"), strict=False)]
    (sidecar.folder / "labels.csv").write_text("\n".join(["id,human", *rows]))
    tried = sidecar.cli("judge", "try", "polite.yaml", "--labels", "labels.csv")
    assert "exact agreement 50%" in tried.stdout, tried.stderr

    assert sidecar.cli("judge", "backfill", "--since", "7d", "--rubric", "polite.yaml").returncode == 0
    assert "polite" in sidecar.admin.get("/").text

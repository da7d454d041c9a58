import pytest

from llmguard.scoring.rejudge import rejudge_now
from tests.support.calibration import CRITERION, calibrating, judge, review
from tests.support.judge import MockJudge
from tests.support.reviews import THUMBS_DOWN, Queue
from tests.support.servers import run_cli


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def mock():
    with MockJudge(score=2) as mock:
        yield mock


@pytest.fixture
def console(settings, store, mock):
    console = Queue(store, settings)
    console.runtime = calibrating(console.runtime.settings, store, mock.url)
    return console


async def test_an_empty_store_says_what_to_do(console):
    client = console.client()
    assert "Nothing has been judged yet" in (await client.get("/calibration")).text
    assert (await client.get("/api/calibration")).json()["criteria"] == {}
    refused = await client.post("/api/calibration/rejudge")
    assert (refused.status_code, "audited exchanges" in refused.json()["error"]) == (400, True)

    await judge(console.runtime, [4])
    assert "There are no labels yet" in (await client.get("/calibration")).text


async def test_the_page_and_the_api_show_a_round_that_was_asked_for(console):
    client, runtime = console.client(), console.runtime
    batch = await judge(runtime, [4, 5] * 5, audited=True)
    await review(runtime, lambda _level: 4, note="<script>alert(1)</script>")
    await console.score(batch[0], [THUMBS_DOWN], None)

    assert (await client.post("/api/calibration/rejudge")).status_code == 202
    assert "with 10 to go" in (await client.get("/calibration")).text
    await rejudge_now(runtime.store, runtime.settings)

    page, report = (await client.get("/calibration")).text, (await client.get("/api/calibration")).json()
    assert "The judge has changed" in page
    assert "&lt;script&gt;alert(1)" in page
    assert f'href="/exchanges/{batch[1].id}"' in page
    assert (report["criteria"][CRITERION]["bias"], report["feedback"][CRITERION]["disliked"]) == (0.5, 1)
    assert report["rounds"][0]["criteria"][CRITERION]["change"]["mean"] == -2.5


async def test_the_command_judges_the_frozen_set_again(console, database, mock):
    await judge(console.runtime, [4, 5] * 5, audited=True)
    await review(console.runtime, lambda level: level)

    done = run_cli(
        "calibrate", "--rejudge", "--database", database, "--judge-model", "b", "--judge-url", mock.url
    )

    assert done.returncode == 0, done.stderr
    assert "kappa 1.000" in done.stdout
    assert "The judge has changed (its model or rubric was changed)" in done.stdout


async def test_a_disagreement_is_hidden_from_a_reviewer_who_may_yet_audit_it(console):
    console.runtime.settings.review.second_opinion_rate = 1
    (exchange,) = await judge(console.runtime, [5], audited=True)
    await review(console.runtime, lambda _level: 2)
    client = console.client()
    for reviewer, is_shown in (("bob", False), ("ana", True)):
        page = await client.get("/calibration", headers={"cookie": f"llmguard_reviewer={reviewer}"})
        assert (exchange.id in page.text) == is_shown

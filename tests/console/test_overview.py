import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard.console import charts
from llmguard.notify import wording
from llmguard.periods import DAY, HOUR
from llmguard.quality.signals import Signal
from llmguard.stats.estimate import Estimate, Sums
from llmguard.store import rollups
from llmguard.store.rollups import Series
from tests.support.incidents import make_alarm, raise_alarms
from tests.support.reviews import Queue, failing


def sums(*weighted, scale=(None, None)):
    total = Sums()
    for value, w in weighted:
        total.merge(Sums(1, w, w * value, w * w, w * w * value, (w * value) ** 2, w * (value < 0.5), *scale))
    return total


def overall(model="old", version="1", app="support"):
    return Series("judge", "overall", version, app, model, "v1")


async def client_with(store, settings, *rows):
    async with store.write() as connection:
        await rollups.add(connection, [(time.time() - age, series, found) for age, series, found in rows])
    return Queue(store, settings).client()


async def test_with_no_data_it_says_what_to_do(store, settings):
    page = (await Queue(store, settings).client().get("/")).text
    assert "OPENAI_BASE_URL=http://127.0.0.1:8080/v1" in page
    assert "--judge-model" in page


async def test_estimates_are_weighted_on_the_rubrics_scale_and_by_version(store, settings):
    api = await client_with(
        store,
        settings,
        (3 * HOUR, overall("old"), sums(*[(1.0, 9)] * 50, scale=(1, 5))),
        (0, overall("new"), sums(*[(0.0, 1)] * 50, scale=(1, 5))),
        (0, Series("check", "links", "1", "support", "new", "v1"), sums(*[(1, 1)] * 90, *[(0, 1)] * 10)),
        (0, overall(app="search"), sums((0.5, 1), scale=(1, 5))),
    )
    quality = (await api.get("/api/overview?app=support")).json()["quality"]
    links, judge = quality["signals"]
    assert (judge["level"]["mean"], judge["level"]["count"]) == (pytest.approx(4.6), 100)
    assert [level["mean"] for _, level in judge["points"]] == [5, 1]
    assert quality["step"] == 300
    # Wilson's interval for 10 in 100.
    assert [links["level"][key] for key in ("low", "mean", "high")] == pytest.approx(
        [0.0552, 0.1, 0.1744], abs=1e-4
    )
    assert [(v["model"], v["answers"], v["levels"][1]["mean"]) for v in quality["versions"]] == [
        ("new", 100, 1),
        ("old", 450, 5),
    ]
    page = (await api.get("/?app=support")).text
    assert '<div class="value">4.60</div>' in page
    assert '<div class="value">10.0%</div>' in page


async def test_the_headline_is_the_level_now_and_not_the_periods(store, settings):
    good, bad = (sums(*[(value, 1)] * 300, scale=(1, 5)) for value in (1.0, 0.25))
    api = await client_with(store, settings, (5 * DAY, overall(), good), (HOUR, overall(), bad))
    assert '<div class="value">2.00</div>' in (await api.get("/")).text


async def test_the_scores_of_two_judges_are_never_pooled(store, settings):
    api = await client_with(
        store,
        settings,
        (2 * DAY, overall(version="1/strict"), sums((0.25, 1), scale=(1, 5))),
        (DAY, overall(version="1/kind"), sums((1.0, 1), scale=(1, 5))),
    )
    assert '<div class="value">5.00</div>' in (await api.get("/")).text
    assert "No answers in this period" in (await api.get("/?period=1h")).text


async def test_an_alarm_shows_its_cause_and_examples_and_can_be_accepted(store, settings):
    refusal = Series("check", "refusal", "1", "default", "model-a", "v1")
    client = await client_with(store, settings, (HOUR, refusal, sums((1, 1))), (0, refusal, sums((0, 1))))
    example = await Queue(store, settings).add(failing())
    alarm = make_alarm(id="a1", app="default", cause={"model": "model-a"})
    await raise_alarms(store, alarm)

    assert (
        "with model model-a (refusal: failures rose from 2.0% to 30.0%); go back"
        in (await client.get("/")).text
    )
    page = (await client.get(wording.path(alarm))).text
    assert example.id in page and '<rect class="alarm"' in page
    since_the_change = re.search(r'href="([^"]+)">All since', page)[1].replace("&amp;", "&")
    assert example.id in (await client.get(since_the_change)).text

    assert (await client.post("/api/alarms/a1/accept")).json()["ending"] == "accepted"
    assert (await client.post("/api/alarms/a1/accept")).status_code == 409
    assert (await client.get("/api/overview")).json()["alarms"] == []
    assert "Accepted by admin" in (await client.get(wording.path(alarm))).text


async def test_every_past_incident_can_be_found(store, settings, monkeypatch):
    monkeypatch.setattr("llmguard.console.incidents.PAGE", 4)
    api, then = Queue(store, settings).client(), time.time() - 400 * DAY
    past = [make_alarm(app=f"app-{n}", time=then, ended=then + 1, ending="recovered") for n in range(11)]
    await raise_alarms(store, *past)
    found, before = [], ""
    while before is not None:
        page = (await api.get(f"/api/incidents?before={before}")).json()
        found, before = found + page["incidents"], page["next"]
    assert sorted(incident["alarms"][0]["id"] for incident in found) == sorted(alarm.id for alarm in past)
    assert (await api.get("/incidents?app=app-3")).text.count("it has recovered") == 1


async def test_the_id_in_a_message_works_on_the_routes_of_alarms(store, settings):
    api = Queue(store, settings).client()
    incident = await raise_alarms(store, make_alarm("links", after=0.9), make_alarm())
    assert (await api.get(f"/api/alarms/{incident.id}")).json()["signal"] == "refusal"
    assert (await api.post(f"/api/alarms/{incident.id}/accept")).json()["ending"] == "accepted"
    assert (await api.get("/api/overview")).json()["incidents"] == []
    assert (await api.post(f"/api/incidents/{incident.id}/accept")).status_code == 409


@pytest.mark.parametrize(
    ("source", "signal", "words"),
    [
        ("check", "tool:refund", "errors rose from 2.0% to 30.0%"),
        ("user", "resolved", "successes fell from 98.0% to 70.0%"),
        ("user", "abandonment", "the rate rose from 2.0% to 30.0%"),
    ],
)
def test_each_kind_of_signal_has_its_own_words(source, signal, words):
    assert wording.change(make_alarm(signal, source=source)) == words


@given(
    st.lists(st.lists(st.floats(0, 1), min_size=3, max_size=3).map(sorted), min_size=1, max_size=30),
    st.sampled_from([("failing", (0, 1)), ("positive", (0, 1)), ("score", (1, 5)), ("score", (0, 100))]),
)
def test_a_charts_axis_holds_every_mean_with_a_few_ticks(intervals, kind):
    measure, (bottom, top) = kind
    scaled = [[bottom + value * (top - bottom) for value in interval] for interval in intervals]
    levels = [Estimate(mean, low, high, 1, 1) for low, mean, high in scaled]
    axis = charts.value_axis(
        Signal("judge", "x", "1", measure, (bottom, top), levels[0], levels[0], 0, []), levels
    )
    assert all(axis.low - 1e-9 <= level.mean <= axis.high + 1e-9 for level in levels)
    assert axis.low < axis.high
    assert 1 <= len(axis.ticks) <= 7


def test_a_charts_axis_does_not_clip_the_interval_of_a_sharp_fall():
    vague, steady, fallen = (
        Estimate(*e, 9, 9) for e in ((0.02, 0, 0.15), (0.02, 0.01, 0.03), (0.2, 0.18, 0.22))
    )
    signal = Signal("check", "refusal", "", "failing", (0, 1), steady, fallen, 0, [])
    assert charts.value_axis(signal, [vague, steady, fallen], outliers=1).high >= 0.22


async def test_one_failure_in_one_answer_is_not_the_most_failed_check(store, settings):
    once, often = (Series("check", name, "1", "support", "new", "v1") for name in ("json", "refusal"))
    api = await client_with(store, settings, (0, once, sums((0, 1))))
    assert "Most failed check" not in (await api.get("/")).text
    api = await client_with(store, settings, (0, often, sums(*[(1, 1)] * 95, *[(0, 1)] * 5)))
    assert "Most failed check: refusal" in (await api.get("/")).text

import json
import random

import httpx2
import msgspec
import pytest

from bench.drift import START, alarms_in
from llmguard.config.drift import DriftSettings
from llmguard.drift.backtest import group_of
from llmguard.drift.detector import Detector
from llmguard.drift.monitor import Monitor
from llmguard.quality.buckets import BucketBuilder, SessionCap
from tests.support.incidents import receiving
from tests.support.judge import MockJudge
from tests.support.servers import Sidecar, eventually, run_cli
from tests.support.upstream import Upstream, request_for


def runs(final_scores, steps=4, pause=5.0, apart=20.0, scale=(1, 5)):
    """Agent runs whose steps are all perfect but the last."""
    scores = [
        (START + run * apart + step * pause, final if step == steps - 1 else 1.0, run)
        for run, final in enumerate(final_scores)
        for step in range(steps)
    ]
    return [(time, group_of("accuracy", value, scale=scale), run) for time, value, run in sorted(scores)]


@pytest.mark.parametrize(("steps", "pause"), [(2, 0.1), (4, 5), (4, 100), (15, 20)])
def test_a_bad_final_answer_is_seen_and_its_run_weighs_one_score(steps, pause):
    (alarm,) = alarms_in(runs([1.0] * 260 + [0.0] * 150, steps, pause))
    assert alarm.count == pytest.approx(150, abs=15)
    assert alarm.after == pytest.approx(1 - 1 / steps, abs=0.02)


def test_a_check_that_fails_late_in_long_runs_is_seen():
    assert alarms_in(runs([1.0] * 260 + [0.0] * 150, steps=15, scale=None))


def test_a_session_weighs_at_most_ten_answers_for_a_check():
    cap = SessionCap()
    weights = [cap.weight("session", START, last=False) for _ in range(500)]
    assert weights[0] == 1 and weights[50] > 0
    assert 9.9 < sum(weights) <= 10


def test_runs_that_move_in_step_raise_no_false_alarm():
    rng = random.Random(1)
    scores = [
        (START + wave * 900 + step * 30 + n / 100, rng.choice([0.25, 0.75, 1]) if step else 1, (wave, n))
        for wave in range(40)
        for step in range(2)
        for n in range(10 if wave < 30 else 200)
    ]
    assert not alarms_in(
        (time, group_of("tone", value, scale=(1, 5)), hash(run)) for time, value, run in scores
    )


def test_one_session_of_bad_scores_is_no_trend():
    storm = [(START + 6_000 + n, group_of("accuracy", 0.0, scale=(1, 5)), -5) for n in range(300)]
    assert not alarms_in(runs([1.0, 0.75, 0.0] * 90, steps=1) + storm)


def test_a_waiting_session_survives_a_restart():
    builder, detector = BucketBuilder(1), Detector(DriftSettings())
    for time, group, run in runs([1.0, 0.0]):
        builder.add_to_session(time, group, run)
    builder.close(START + 40)
    for bucket in builder.closed:
        detector.feed(bucket)
    saved = msgspec.msgpack.encode(list(detector.monitors.values()))
    detector = Detector(DriftSettings(), msgspec.msgpack.decode(saved, type=list[Monitor]))
    detector.count_sessions(START + 600)
    (monitor,) = detector.monitors.values()
    assert monitor.whole.totals == (2, 0.25)


def test_backtest_sees_the_final_answers(tmp_path):
    rows = [
        {"time": time, "signal": "accuracy", "value": group.scores[0].points, "session": f"run {run}"}
        for time, group, run in runs([1.0] * 260 + [0.0] * 150)
    ]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = run_cli("drift", "backtest", tmp_path / "runs.jsonl", "--scale", "1", "5")
    assert "accuracy in default: the mean fell from 5.00 to 4.0" in done.stdout


def test_serve_sees_the_final_answers_and_the_webhook_gives_points(tmp_path):
    with (
        Upstream() as upstream,
        MockJudge(lambda call, _: 1 if "bad run" in call.text else 5) as judge,
        receiving() as receiver,
    ):
        config = {
            "sample_rate": 1,
            "judge": {"model": "judge-a", "url": judge.url, "criteria": ["relevance"], "daily_calls": 10**6},
            "drift": {"bucket_seconds": 0.2, "webhook": receiver.url},
            "notify": {"gather_seconds": 0},
        }
        with Sidecar(tmp_path, upstream.url, config=config) as sidecar, httpx2.Client() as client:

            def send(numbers, final):
                for run in numbers:
                    for question in ("Look it up.", final):
                        path, body = request_for(question=question)
                        headers = {"x-llmguard-session": f"run {run}"}
                        client.post(sidecar.url + path, content=body, headers=headers).raise_for_status()

            send(range(230), "Answer this good run.")
            eventually(lambda: sidecar.metric("llmguard_drift_baseline", signal="relevance"))
            eventually(lambda: not sidecar.metric("llmguard_drift_learning", signal="relevance"), 90)
            send(range(230, 260), "Answer this bad run.")
            eventually(lambda: receiver.bodies, 60)
    firing = receiver.bodies[0]
    assert (firing["scale"], firing["before"]) == ([1, 5], 5)
    assert 2 < firing["after"] < 4.5

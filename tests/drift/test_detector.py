import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from bench import drift as simulate
from bench.drift import START, alarms_in, checks, step
from llmguard.config.drift import DriftSettings
from llmguard.drift.backtest import group_of, replay
from llmguard.drift.detector import Detector
from llmguard.drift.mix import Mix
from llmguard.drift.monitor import Monitor
from llmguard.notify import wording
from llmguard.quality.buckets import BucketBuilder


def history(*phases, seed=0, gap=10.0):
    """Each phase is a number of scores and a function from a random source to (fail rate, fields)."""
    rng, time = random.Random(seed), START
    for count, draw in phases:
        for _ in range(count):
            time += gap
            rate, fields = draw(rng) if callable(draw) else (draw, {})
            session = fields.pop("session", None)
            yield time, group_of("refusal", float(rng.random() >= rate), **fields), session


def mixed(share, rate, other_rate=0.02, other=None, **fields):
    return lambda rng: (rate, dict(fields)) if rng.random() < share else (other_rate, dict(other or {}))


def test_an_alarm_says_what_fell_from_what_to_what_and_since_when():
    (alarm,) = alarms_in(history((3_000, 0.02), (300, 0.3)))
    assert (alarm.signal, alarm.app, alarm.cause, alarm.ended) == ("refusal", "default", {}, None)
    assert alarm.before == pytest.approx(0.98, abs=0.01)
    assert alarm.after < 0.85
    assert alarm.since == pytest.approx(START + 30_000, abs=200)
    assert alarm.time < START + 30_600


def test_later_scores_correct_the_unlucky_run_that_raised_an_alarm():
    (alarm,) = alarms_in(history((3_000, 0.02), (8, 1), (3_000, 0.2), (2_000, 0.02)))
    assert alarm.time < START + 30_100
    assert alarm.ending == "recovered"
    assert 0.15 < 1 - alarm.after < 0.2


@pytest.mark.parametrize("later", [(300, 0.03), (3_000, 0.03), (300, 0.9)])
def test_the_figure_is_the_rate_over_the_alarms_whole_span(later):
    scores = list(history((3_000, 0.02), (16, 0.5), later, seed=1))
    alarm = alarms_in(scores)[0]
    span = [group.scores[0].value for time, group, _ in scores if alarm.since <= time < (alarm.ended or 2e9)]
    assert (alarm.count, alarm.after) == (len(span), pytest.approx(sum(span) / len(span)))


@pytest.mark.parametrize("seed", range(5))
def test_after_a_rollback_the_alarm_says_so_and_soon_ends(seed):
    def after_rollback(count, rate=0.02):
        phases = ((3_000, 0.02, "old"), (300, 0.5, "new"), (count, rate, "old"))
        return alarms_in(history(*((n, mixed(1, p, model=model)) for n, p, model in phases), seed=seed))[-1]

    early, ended = after_rollback(60), after_rollback(500)
    assert "with model new; model new has left the traffic; the latest" in wording.summary(early)
    assert early.ended is None
    assert (ended.ending, 1 - ended.after) == ("recovered", pytest.approx(0.5, abs=0.07))
    still_bad = after_rollback(1_000, rate=0.3)
    assert (still_bad.ended, bool(still_bad.suspect_left)) == (None, True)


def test_a_signal_in_alarm_is_not_said_to_be_learning():
    result = replay(history((190, 0), (50, 1)), DriftSettings())
    assert (len(result.alarms), result.learning) == (1, [])


def test_a_burst_within_one_bucket_of_time_keeps_its_order():
    (alarm,) = alarms_in(history((3_000, 0), (100, 1), gap=0.0005))
    assert alarm.before == 1


def test_nothing_is_raised_while_learning():
    result = replay(history((100, 0), (90, 1)), DriftSettings())
    assert (result.alarms, result.learning) == ([], ["refusal in default"])


@pytest.mark.parametrize("names", [{"model": "new"}, {"prompt": "new"}, {"model": "new", "prompt": "new"}])
def test_a_new_version_is_held_against_the_old_baseline_and_named(names):
    old = {"model": "old", "prompt": "old"}
    release = mixed(0.03, 0.3, other=old, **old | names)
    (alarm,) = alarms_in(history((3_000, mixed(1, 0.02, **old)), (3_000, release)))
    assert alarm.cause == names
    assert alarm.after < 0.85


def test_an_old_version_that_breaks_is_named_though_another_was_always_worse():
    def phase(rate):
        return mixed(0.2, rate, 0.1, {"model": "weak"}, model="strong")

    (alarm,) = alarms_in(history((4_000, phase(0.01)), (2_000, phase(0.3))))
    assert alarm.cause == {"model": "strong"}


def test_a_harmless_release_is_not_blamed_for_a_later_fall():
    phases = (
        (2_000, mixed(1, 0.02, model="a")),
        (2_000, mixed(1, 0.02, model="b")),
        (200, mixed(1, 0.3, model="b")),
    )
    assert [alarm.cause for alarm in alarms_in(history(*phases))] == [{}]


def test_one_user_retrying_is_one_observation():
    assert not alarms_in(history((3_000, 0.01), (200, mixed(0.5, 1, 0.01, session=1)), gap=1))
    assert alarms_in(history((3_000, 0.01), (200, mixed(0.5, 1, 0.01)), gap=1))


def test_a_failure_late_in_each_conversation_is_seen():
    turns = iter(range(10**6))

    def talk(last_turn_fails):
        def draw(_rng):
            session, turn = divmod(next(turns), 5)
            return (last_turn_fails if turn == 4 else 0.01), {"session": session}

        return draw

    assert alarms_in(history((3_000, talk(0.01)), (500, talk(0.8))))


def test_a_harder_app_growing_is_a_change_of_mix():
    phases = [(4_000, mixed(share, 0.1, 0.01, app="legal")) for share in (0.2, 0.7)]
    (note,) = replay(history(*phases), DriftSettings()).alarms
    assert (note.kind, note.app) == ("mix", "legal")
    assert note.after < note.before


def test_an_alarm_stays_up_until_quality_recovers_and_can_fire_again():
    first, second = alarms_in(history((3_000, 0.02), (8_000, 0.1), (3_000, 0.02), (500, 0.1)))
    assert first.ending == "recovered"
    assert START + 110_000 < first.ended < second.time
    assert second.before == pytest.approx(first.before, abs=0.005)


def test_an_alarm_ends_when_its_suspect_is_withdrawn():
    old = mixed(1, 0.02, model="old")
    (alarm,) = alarms_in(
        history((2_000, old), (4_000, mixed(0.1, 0.5, other={"model": "old"}, model="new")), (3_000, old))
    )
    assert alarm.ended > START + 60_000


def test_a_changed_check_restarts_its_baseline_and_retires_the_old_alarm():
    assert not alarms_in(history((2_000, mixed(1, 0.02, version="1")), (2_000, mixed(1, 0.3, version="2"))))
    phases = (
        (2_000, mixed(1, 0.02, version="1")),
        (100, mixed(1, 0.5, version="1")),
        (900, mixed(1, 0, version="2")),
    )
    assert [alarm.ending for alarm in alarms_in(history(*phases))] == ["retired"]


def test_a_fall_in_graded_scores_is_found():
    rng = random.Random(1)
    levels = rng.choices(range(5), simulate.VERDICTS, k=2_000) + rng.choices(range(5), k=100)
    (alarm,) = alarms_in(
        (START + 60 * n, group_of("tone", x / 4, scale=(1, 5)), None) for n, x in enumerate(levels)
    )
    assert alarm.time > START + 60 * 2_000
    assert wording.change(alarm).startswith("the mean fell from 4.1")


@pytest.mark.parametrize("rate", [0, 1])
def test_a_signal_that_never_varies_raises_nothing(rate):
    assert not alarms_in(history((3_000, rate), gap=3_000))


def test_saving_and_loading_after_every_bucket_changes_nothing():
    scores = list(history((600, mixed(1, 0.05, model="a")), (100, mixed(0.5, 0.9, model="b")), (900, 0)))
    settings, decode = DriftSettings(), msgspec.msgpack.Decoder(list[Monitor | Mix]).decode
    builder, detector, seen = BucketBuilder(settings.bucket_seconds), Detector(settings), []
    for time, group, session in scores:
        builder.add(time, group, session)
    for bucket in builder.closed:
        seen += detector.feed(bucket)
        saved = msgspec.msgpack.encode([*detector.monitors.values(), *detector.mixes.values()])
        detector = Detector(settings, decode(saved))
    (expected,) = alarms_in(scores)
    assert seen[-1] == expected


RUNS = st.tuples(
    st.sampled_from([1, 30, 260]),
    st.sampled_from([0, 1, 4_000, 10**6]),
    st.lists(st.sampled_from([0, 1e-12, 0.25, 0.9, 1]), min_size=1, max_size=3),
    st.fixed_dictionaries(
        {
            "app": st.sampled_from("ab"),
            "model": st.sampled_from("ab"),
            "prompt": st.sampled_from("abc"),
            "weight": st.sampled_from([1, 1, 1, 1e-6, 1e6]),
        }
    ),
)


@hypothesis_settings(max_examples=60)
@given(st.lists(RUNS, min_size=3, max_size=12))
def test_every_alarm_on_any_history_is_a_fall_that_began_before_it(runs):
    time, scores = START, []
    for count, gap, values, fields in runs:
        for n in range(count):
            scores.append((time := time + gap, group_of("s", values[n % len(values)], **fields), None))
    for alarm in replay(scores, DriftSettings()).alarms:
        assert -1e-6 <= alarm.after < alarm.before <= 1 + 1e-6
        assert alarm.since <= alarm.time


@pytest.mark.parametrize("name", simulate.QUIET)
def test_quiet_histories_raise_nothing(name):
    days, scenario = simulate.QUIET[name]
    assert not alarms_in(scenario(random.Random(1), days * 0.4))


def test_the_spike_would_be_an_alarm_without_its_weights():
    assert alarms_in(simulate.spike(random.Random(1), 1.6, weighted=False))


def test_a_real_fall_is_found_among_twenty_signals():
    (alarm,) = alarms_in(checks(random.Random(1), 0.3, step(0.2, 5), signals=20))
    assert alarm.signal == "check0"


def test_a_slow_slide_does_not_become_the_baseline():
    alarm = alarms_in(checks(random.Random(1), 20, simulate.ramp(4, 15), lambda _: 0.03))[-1]
    assert 1 - alarm.before < 1.3 * simulate.FAILS
    assert alarm.ended is None

import random
from functools import partial

import msgspec
import pytest

from bench.drift import FAILS, Daily, alarm_days, nightly, ramp, stepped, weekends, with_fall
from llmguard.config.drift import DriftSettings
from llmguard.drift.detector import Detector
from llmguard.drift.monitor import Monitor

HEAVY = Daily(0.5, per_second=10)


def buckets(cycle, start, end, factor=lambda _: 1):
    return cycle.buckets(random.Random(1), start, end, factor, seconds=600)


def alarms(*history, detector=None):
    return list(alarm_days(buckets(*history), detector))


def monitor_of(detector):
    (monitor,) = detector.monitors.values()
    return monitor


def lifts(*history):
    detector = Detector(DriftSettings())
    for bucket in buckets(*history):
        detector.feed(bucket)
        yield monitor_of(detector).cycle.lift


@pytest.mark.parametrize("start", [0, 0.25, 0.5, 0.85])
@pytest.mark.parametrize(
    "cycle", [Daily(0.5), HEAVY, Daily(0.5, 1, judge=True), Daily(0.5, 10, traffic_swing=-0.9)]
)
def test_a_daily_cycle_stops_paging_whenever_the_process_started(cycle, start):
    assert len([day for day in alarms(cycle, start, 10) if day > 4]) <= (cycle.per_second < 1)


@pytest.mark.parametrize(("change", "factor"), [(5.5, 2), (5, 4)], ids=["peak", "trough"])
def test_a_fall_on_top_of_the_cycle_is_found(change, factor):
    assert alarms(HEAVY, 0, 5.6, partial(stepped, factor, change))[-1] == pytest.approx(change, abs=0.02)


def test_an_alarm_ends_when_quality_is_back_to_what_is_usual_at_the_peak():
    detector = Detector(DriftSettings())
    raised = alarms(HEAVY, 0, 5.55, lambda day: 3 if 5.4 <= day < 5.45 else 1, detector=detector)
    assert raised[-1] > 5.4
    assert not detector.alarms_up()


def test_a_slow_slide_under_a_cycle_does_not_become_the_baseline():
    detector = Detector(DriftSettings())
    alarms(Daily(0.3, 1), 0, 34, lambda day: ramp(4, 25)(day) / FAILS, detector=detector)
    (alarm,) = detector.alarms_up().values()
    assert 1 - alarm.before < 1.2 * FAILS


@pytest.mark.parametrize(("factor", "hours"), [(3, 2), (3, 8), (5, 10)])
def test_a_large_fall_alarms_every_night_and_is_not_learnt(factor, hours):
    history = Daily(0, 1), 0, 8, nightly(factor, hours)
    assert {int(day) for day in alarms(*history)} == set(range(8))
    assert not any(list(lifts(*history))[3 * 144 :])  # two days can mislead


@pytest.mark.parametrize("bad_day", [0, 1, 3])
def test_one_bad_afternoon_teaches_nothing(bad_day):
    def once(day):
        return nightly(1.4, 6)(day) if int(day) == bad_day else 1

    assert max(lifts(Daily(0, 10), 0, 6, once)) < 0.1
    assert max(lifts(Daily(0, 10), 0, 6, nightly(1.4, 6))) > 0.4


def test_noise_is_not_taken_for_a_cycle():
    seen = list(lifts(Daily(0), 0, 30))
    assert sum(map(bool, seen)) < 0.05 * len(seen)


def test_accepting_a_new_level_keeps_the_shape():
    detector, tripled = Detector(DriftSettings()), partial(stepped, 3, 5)
    alarms(HEAVY, 0, 5.5, tripled, detector=detector)
    (key,) = detector.alarms_up()
    detector.relearn(key)
    assert not [day for day in alarms(HEAVY, 5.5, 14, tripled, detector=detector) if day > 10]


def test_the_cycle_is_small_and_survives_a_restart():
    detector = Detector(DriftSettings())
    alarms(HEAVY, 0, 12, detector=detector)
    monitor = monitor_of(detector)
    assert len(msgspec.msgpack.encode(monitor.cycle)) < 7_000
    restored = msgspec.msgpack.decode(msgspec.msgpack.encode(monitor), type=Monitor)
    assert restored.cycle == monitor.cycle
    assert not alarms(HEAVY, 12, 14, detector=Detector(DriftSettings(), [restored]))


def test_state_saved_with_no_cycle_loads_and_learns_one():
    detector = Detector(DriftSettings())
    alarms(HEAVY, 0, 3, detector=detector)
    saved = msgspec.to_builtins(monitor_of(detector))
    del saved["cycle"]
    detector = Detector(DriftSettings(), [msgspec.convert(saved, Monitor)])
    assert not [day for day in alarms(HEAVY, 3, 9, detector=detector) if day > 6]


@pytest.mark.parametrize("start", [0, 2.5, 5, 5.9, 6.4])
@pytest.mark.parametrize("usual", [weekends(2), weekends(3, begins=4.3, days=2.4)])
def test_harder_weekends_are_learnt_whenever_the_history_began(start, usual):
    detector = Detector(DriftSettings())
    history = Daily(0.2, 1).buckets(random.Random(1), start, 26.5, with_fall(usual, 3, 26), seconds=1_800)
    (raised,) = [day for day in alarm_days(history, detector) if day > 14]
    assert 26 < raised < 26.1
    (alarm,) = detector.alarms_up().values()
    assert 1 - alarm.after == pytest.approx(3 * usual(26) * FAILS, rel=0.1)
    assert 1 - alarm.before == pytest.approx(usual(26) * FAILS, rel=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_light_traffic_is_discounted_for_the_whole_third_weekend(seed):
    detector = Detector(DriftSettings())
    history = Daily(0, 0.03).buckets(random.Random(seed), 0, 20.7, weekends(2), seconds=1_800)
    list(alarm_days(history, detector))
    assert monitor_of(detector).cycle.discount < 0.7


@pytest.mark.parametrize(
    "factor",
    [
        lambda day: 3 if 5 <= day < 7 else 1,
        lambda day: 20 if 2.5 <= day % 7 < 2.6 else 1,
        partial(stepped, 2, 10),
        weekends(15),
    ],
    ids=["one bad weekend", "a short outage every week", "a lasting fall", "an outage every weekend"],
)
def test_these_are_not_learnt_as_hard_days(factor):
    detector = Detector(DriftSettings())
    list(alarm_days(Daily(0, 1).buckets(random.Random(1), 0, 18, factor, seconds=1_800), detector))
    assert monitor_of(detector).cycle.hard_days is None

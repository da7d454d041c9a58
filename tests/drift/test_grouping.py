import pytest

from llmguard.drift.grouping import related
from llmguard.periods import DAY, HOUR
from llmguard.store import incidents
from tests.support.incidents import accept, make_alarm, raise_alarms

NEW, OTHER = {"model": "new"}, {"model": "other"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"cause": NEW | {"prompt": "v2"}}, True),
        ({"cause": OTHER}, False),
        ({"cause": OTHER, "delay": 5 * HOUR + 30}, True),  # they began together
        ({"cause": OTHER, "delay": 4 * HOUR}, False),
        ({"delay": 4 * HOUR}, True),  # a slow signal, whose start is vague
        ({}, False),
    ],
)
def test_alarms_are_related_by_a_cause_or_a_start(fields, expected):
    first, later = make_alarm(age=5 * HOUR, cause=NEW), make_alarm("links", **fields)
    assert related(first, later) == related(later, first) == expected


async def test_an_incident_holds_one_apps_alarms_and_ends_with_the_last(store):
    weak, strong = make_alarm("links", cause=NEW, after=0.9), make_alarm(cause=NEW, after=0.5)
    incident = await raise_alarms(store, weak, strong)
    assert incident.alarms == [strong, weak]
    assert (await raise_alarms(store, make_alarm(cause=NEW, app="search"))).id != incident.id

    await accept(store, strong.id)
    async with store.read() as connection:
        partly = await incidents.get(connection, incident.id)
    assert (partly.ended, partly.ending, partly.strongest) == (None, None, weak)
    assert [alarm.id for alarm in await accept(store, incident.id)] == [weak.id]
    async with store.read() as connection:
        assert [one.app for one in await incidents.active(connection)] == ["search"]
        assert (await incidents.get(connection, weak.id)).ending == "accepted"


async def test_a_slow_signal_of_an_accepted_change_is_accepted_and_a_new_fall_is_not(store):
    incident = await raise_alarms(store, make_alarm(age=HOUR, cause=NEW))
    (accepted,) = await accept(store, incident.id)
    async with store.write() as connection:
        incident.announced = "resolved"
        await incidents.save_announced(connection, incident)

    late = await raise_alarms(store, make_alarm("tone", delay=HOUR, cause=NEW))
    assert (late.id, late.ending, len(late.alarms)) == (incident.id, "accepted", 2)
    assert late.ended == accepted.ended
    fresh = await raise_alarms(store, make_alarm("json", age=-DAY, cause=NEW))
    assert (fresh.id != incident.id, fresh.ended) == (True, None)

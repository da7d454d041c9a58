"""A store of every format opens whole. Never remake the saved stores of a format that has been released."""

import gzip
import json
import time
from pathlib import Path

import pytest
from sqlalchemy import MetaData, create_engine, func, select

from llmguard.config import Settings
from llmguard.store.probe import probe_store
from tests.store.formats.make import HERE, config_for, is_judged, readings
from tests.support.incidents import receiving
from tests.support.judge import MockJudge
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream, request_for

FORMATS = sorted(path.name.partition(".")[0] for path in HERE.glob("*.sqlite.gz"))


def within(saved, read):
    """`read` without the fields that later releases have added."""
    if isinstance(saved, dict):
        return {name: within(value, read[name]) for name, value in saved.items()}
    if isinstance(saved, list):
        return [within(*pair) for pair in zip(saved, read, strict=True)]
    return read


@pytest.fixture
def unmigrated(database):
    """Plain access to the store's tables, whatever their format."""
    engine = create_engine(database.replace("postgresql:", "postgresql+psycopg:"))
    yield engine
    engine.dispose()


def tables_in(engine):
    metadata = MetaData()
    metadata.reflect(engine)
    return metadata.tables


@pytest.fixture(params=FORMATS)
def saved(request, database, unmigrated):
    kind = database.partition(":")[0]
    dump = gzip.decompress((HERE / f"{request.param}.{kind}.gz").read_bytes())
    if kind == "sqlite":
        Path(unmigrated.url.database).write_bytes(dump)
    else:
        request.getfixturevalue("postgres").restore(database, dump)
    # Jobs expire after some hours, so these are made as fresh as they were when saved.
    (jobs,) = [table for name, table in tables_in(unmigrated).items() if name.endswith("jobs")]
    with unmigrated.begin() as connection:
        connection.execute(jobs.update().values(time=time.time(), due=time.time()))
    return json.loads(gzip.decompress((HERE / f"{request.param}.{kind}.json.gz").read_bytes()))


def test_migrating_loses_no_rows(saved, database, unmigrated):
    def counts():
        with unmigrated.connect() as connection:
            return {
                name: connection.scalar(select(func.count()).select_from(table))
                for name, table in tables_in(unmigrated).items()
            }

    before = counts()
    assert probe_store(Settings(database=database)) is None
    assert [name for name, count in counts().items() if count < before.get(name, 0)] == []


def test_it_reads_as_it_did(saved, database, tmp_path):
    config = {"database": database, "worker": False, "retention": {"days": 36_500}}
    expected = saved["readings"]
    assert all(expected.values())
    sources = {score["source"] for exchange in expected["exchanges"] for score in exchange["scores"]}
    assert len(sources) == 4  # checks, the judge, reviewers and users
    with Upstream() as upstream, Sidecar(tmp_path, upstream.url, config=config) as sidecar:
        assert within(expected, readings(sidecar, saved["alarm_ids"])) == expected
        alarms = [f"/alarms/{alarm_id}" for alarm_id in saved["alarm_ids"]]
        for page in ("/", "/?period=90d", "/exchanges", "/calibration", "/golden", *alarms):
            assert sidecar.admin.get(page).status_code == 200, page


def test_an_unsent_message_is_sent_and_its_alarm_is_resolved_under_the_same_id(
    saved, database, unmigrated, tmp_path
):
    tables = tables_in(unmigrated)
    with unmigrated.begin() as connection:
        if "incidents" in tables:
            pytest.skip("this format already has incidents")
        alarm = connection.execute(select(tables["alarms"]).where(tables["alarms"].c.ended.is_(None))).first()
        notice = {"time": time.time(), "due": 0, "attempts": 0, "body": alarm.body}
        connection.execute(tables["drift_notices"].insert().values(notice))
    with receiving() as receiver:
        config = {"database": database, "drift": {"webhook": receiver.url}}
        with Sidecar(tmp_path, config=config, command="worker") as worker:
            listed = worker.admin.get("/api/incidents").json()["incidents"]
            worker.admin.post(f"/api/alarms/{alarm.id}/accept")  # unless it has been retired by now
            eventually(
                lambda: (
                    [b["status"] for b in receiver.bodies if b["id"] == alarm.id] == ["firing", "resolved"]
                )
            )
    assert sorted(incident["id"] for incident in listed) == saved["alarm_ids"]


def test_work_goes_on_from_it(saved, database, tmp_path):
    earlier = saved["readings"]["exchanges"]
    pending = {exchange["id"] for exchange in earlier if not is_judged(exchange)}
    assert pending
    with (
        Upstream() as upstream,
        MockJudge() as judge,
        Sidecar(tmp_path, upstream.url, config=config_for(judge) | {"database": database}) as sidecar,
    ):
        path, body = request_for(system=earlier[0]["messages"][0]["content"])
        headers = {"x-llmguard-tags": "keep", "x-llmguard-user": "user 1"}
        sidecar.admin.post(sidecar.url + path, content=body, headers=headers).raise_for_status()
        latest = sidecar.exported(1)[-1]
        eventually(lambda: all(map(is_judged, sidecar.export())))
        assert len(judge.calls) == len(pending) + 1
        assert sidecar.cli("status").returncode == 0
        assert sidecar.metric("llmguard_faults_total") == 0
    assert latest["id"] not in {exchange["id"] for exchange in earlier}
    assert (latest["prompt"], latest["user"]) == (earlier[0]["prompt"], earlier[0]["user"])

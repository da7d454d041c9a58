"""Work that format 0001 left unfinished is carried on. `tests/store/test_formats.py` has whole stores."""

import json

import msgspec
from alembic import command
from sqlalchemy import MetaData, create_engine

from llmguard.calibration import rejudging
from llmguard.config.judge import JudgeSettings
from llmguard.judge import load_rubrics
from llmguard.scoring.rejudge import rejudge_now
from llmguard.store import Store, jobs
from llmguard.store.migrate import alembic_config
from tests.support.exchanges import make_exchange
from tests.support.judge import MockJudge

STATES = ["new", "queued", "done", "failed"] * 3


def write_format_0001(database):
    """Twelve exchanges with a job each, and a round that has judged five of them and leased the rest."""
    engine, metadata = create_engine(database.replace("postgresql:", "postgresql+psycopg:")), MetaData()
    score = msgspec.to_builtins(load_rubrics(JudgeSettings())["relevance"].score(4, None, "mock-judge"))
    with engine.begin() as connection:
        command.upgrade(alembic_config(connection), "0001")
        metadata.reflect(connection)

        def insert(table, **row):
            connection.execute(metadata.tables[table].insert(), row)

        insert("state", name="rejudging", value='{"since": 1.0, "running": true, "rounds": []}')
        for n, state in enumerate(STATES):
            body = msgspec.json.encode(make_exchange(f"Answer {n}", id=f"e{n:02}")).decode()
            insert("exchanges", id=f"e{n:02}", time=1, app="", model="", prompt="", body=body)
            job = {"time": 1, "due": 9e9, "attempts": n, "lease": "old", "weight": n, "outline": "{}"}
            insert("judge_jobs", exchange_id=f"e{n:02}", state=state, input=f"hash {n}", **job)
            again = json.dumps([[score], [score]]) if n < 5 else None
            member = {"baseline": json.dumps([score]), "again": again, "leased_until": 9e9}
            insert("calibration_frozen", exchange_id=f"e{n:02}", **member)
    engine.dispose()


async def test_jobs_and_an_unfinished_round_survive(database, settings):
    write_format_0001(database)
    with MockJudge() as mock:
        settings.judge = mock.settings().judge
        async with Store(settings) as store:
            await rejudge_now(store, settings)
            async with store.read() as connection:
                (done,) = (await rejudging.read(connection)).rounds
                live = jobs.jobs.select().where(jobs.jobs.c.scorer == "judge").order_by("subject")
                rows = (await connection.execute(live)).all()
    assert sorted(call.answer for call in mock.calls) == sorted([f"Answer {n}" for n in range(5, 12)] * 2)
    assert (done.criteria["relevance"].count, done.self_agreement, done.changed) == (12, 1, [])
    assert [(row.state, row.attempts, row.weight, row.input) for row in rows] == [
        (state, n, n, f"hash {n}") for n, state in enumerate(STATES)
    ]

import random
import sqlite3
import time
from contextlib import closing

import pytest
from pydantic import SecretStr

from llmguard import golden
from llmguard.config import Settings
from llmguard.errors import LlmguardError, Unavailable
from llmguard.privacy import pseudonym
from llmguard.sampling.erasure import erase
from llmguard.store import Store, feedback, retention
from llmguard.store.erase import Selection
from llmguard.store.migrate import all_tables
from tests.support.exchanges import make_exchange
from tests.support.stores import LABEL, bytes_on_disk, contents, put, stored_ids

KEY = SecretStr("key")

# A new table must cascade from `exchanges`, or be erased by name and listed here, or hold nobody's words.
ERASED_BY_NAME = {
    *("exchanges", "feedback_inbox", "review_items", "findings"),
    *("conversations", "conversation_placeholders", "link_log", "messages"),
}
REPORTED = {"golden_cases"}
WITHOUT_USERS_TEXT = {
    *("alarms", "drift_baselines", "drift_buckets", "drift_notices", "golden_changes", "judge_spend"),
    *("erasures", "incidents", "prompt_templates", "rollups", "state", "versions"),
    *("console_sessions", "console_users", "imported", "replays", "scorer_spend", "sightings"),
}


def hashed(name):
    return pseudonym(b"key", name)


def test_every_table_is_accounted_for():
    apart = {
        table.name
        for table in all_tables().sorted_tables
        if not any(
            key.column.table.name == "exchanges" and key.ondelete == "CASCADE" for key in table.foreign_keys
        )
    }
    assert apart == ERASED_BY_NAME | REPORTED | WITHOUT_USERS_TEXT


@pytest.mark.parametrize(
    ("selection", "gone"),
    [
        (Selection(users=["ana"]), {"a", "a-1", "b"}),
        (Selection(users=[hashed("ana")]), {"a", "a-1", "b"}),
        (Selection(sessions=["s2"], ids=["d"]), {"b", "d"}),
        (Selection(ids=["a"]), {"a", "a-1"}),
        (Selection(before=25), {"a", "a-1", "b"}),
        (Selection(users=["ana", "bo"], before=15), {"a", "a-1"}),
        (Selection(users=["nobody"], ids=["%"]), set()),
    ],
)
async def test_what_each_selection_erases(store, selection, gone):
    rows = [
        ("a", "ana", "s1", 10),
        ("a-1", "ana", "s1", 10),
        ("b", "ana", "s2", 20),
        ("c", "bo", "", 30),
        ("d", "", "", 40),
    ]
    batch = [make_exchange(id=name, user=hashed(u), session=hashed(s), time=t) for name, u, s, t in rows]
    await put(store, batch, LABEL)
    everything = await stored_ids(store)

    assert (await erase(store, selection, KEY, dry_run=True)).exchanges == len(gone)
    assert await stored_ids(store) == everything
    assert (await erase(store, selection, KEY)).exchanges == len(gone)
    assert await stored_ids(store) == everything - gone


@pytest.mark.parametrize("given", [{}, {"users": [""]}])
def test_a_selection_of_nothing_is_refused(given):
    with pytest.raises(LlmguardError):
        Selection(**given)


async def test_feedback_that_still_waits_goes_too(store):
    await put(store, [make_exchange(id="a", response_id="chatcmpl-a", user=hashed("ana"))])
    async with store.write() as connection:
        for target in ("a", "chatcmpl-a", "never-stored", "other"):
            await feedback.add(connection, feedback.Entry(target, time.time(), 0.0, f"about {target}"))
    await erase(store, Selection(users=["ana"], ids=["never-stored"]), KEY)
    assert [row[1] for row in (await contents(store))["feedback_inbox"]] == ["other"]


async def test_golden_cases_are_named_even_after_retention_took_their_exchanges(store):
    theirs, other = make_exchange(question="Mine?", user=hashed("ana")), make_exchange(user=hashed("bo"))
    await put(store, [theirs, other])
    async with store.write() as connection:
        case = (await golden.promote(connection, theirs, by="cy")).case
        await golden.promote(connection, other, by="cy")
    assert (
        await erase(store, Selection(users=["ana"], before=time.time()), KEY, dry_run=True)
    ).golden_cases == [case.id]
    await retention.prune(store, time.time())
    assert (await erase(store, Selection(users=["ana"]), KEY)).golden_cases == [case.id]


async def test_no_trace_stays_in_sqlites_files(tmp_path):
    """Small rows and repeated deletions make SQLite move rows between pages, which leaves copies."""
    draw = random.Random(1)
    owners = [draw.randrange(10) for _ in range(3000)]
    batch = [make_exchange(f"canary{n}x " * draw.randrange(5, 100), user=hashed(str(n))) for n in owners]
    async with Store(Settings(data_dir=tmp_path)) as store:
        await put(store, batch)
        for n in range(9):
            assert f"canary{n}x".encode() in bytes_on_disk(tmp_path)
            await erase(store, Selection(users=[str(n)]), KEY)
            left = bytes_on_disk(tmp_path)
            assert f"canary{n}x".encode() not in left and hashed(str(n)).encode() not in left


async def test_a_reader_that_pins_the_log_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("llmguard.store.erase.WAIT_SECONDS", 0.05)
    async with Store(Settings(data_dir=tmp_path)) as store:
        await put(store, [make_exchange("canary", id="a")])
        with closing(sqlite3.connect(store.file)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM exchanges").fetchall()
            with pytest.raises(Unavailable, match="run this command again"):
                await erase(store, Selection(ids=["a"]), KEY)
        await erase(store, Selection(ids=["a"]), KEY)
        assert b"canary" not in bytes_on_disk(tmp_path)

import sqlite3
import stat
from contextlib import closing

import pytest
from sqlalchemy import insert

from llmguard.config import Settings
from llmguard.errors import LlmguardError, Unavailable
from llmguard.store import Store, exchanges, move
from llmguard.store.backup import back_up_postgres, back_up_sqlite
from llmguard.store.migrate import all_tables
from tests.support.exchanges import make_exchange
from tests.support.stores import JUDGED, contents, put, stored_ids

ROWS = move.PAGE + 3


def row(table, number):
    """Every column filled. Equal numbers give equal keys, so foreign keys hold."""
    values = {
        int: number,
        float: number / 7,
        str: f"é{number}",
        bool: number % 2 == 0,
        bytes: b"\0%d" % number,
    }
    return {column.name: values[column.type.python_type] for column in table.c}


async def fill(store):
    async with store.write() as connection:
        for table in all_tables().sorted_tables:
            await connection.execute(insert(table), [row(table, number) for number in range(1, ROWS + 1)])


@pytest.fixture
async def source(tmp_path):
    async with Store(Settings(data_dir=tmp_path / "source")) as store:
        yield store


async def test_every_table_moves_and_counts_on_from_where_it_was(source, store, database):
    await fill(source)
    assert await move.copy(source, database) == dict.fromkeys(all_tables().tables, ROWS)
    assert await contents(store) == await contents(source)

    async with store.write() as connection:
        for table in all_tables().sorted_tables:
            values, counter = row(table, ROWS + 1), table.autoincrement_column
            if counter is not None:
                del values[counter.name]
            added = await connection.execute(insert(table).returning(*table.primary_key), values)
            assert counter is None or added.scalar() == ROWS + 1


async def test_a_target_that_is_not_empty_is_refused_untouched(source, store, database):
    await fill(source)
    await put(store, [make_exchange()])
    before = await contents(store)
    with pytest.raises(LlmguardError, match="not empty"):
        await move.copy(source, database)
    assert await contents(store) == before


async def test_a_move_that_fails_leaves_the_target_empty(source, postgres):
    await put(source, [make_exchange()], JUDGED)
    async with source.write() as connection:
        await connection.execute(exchanges.scores.update().values(reason="PostgreSQL refuses \0"))
    url = postgres.new_database()
    with pytest.raises(Unavailable, match="nothing was copied"):
        await move.copy(source, url)
    async with Store(Settings(database=url)) as target:
        assert not any((await contents(target)).values())


async def test_postgresql_is_copied_as_of_one_moment(postgres, tmp_path, monkeypatch):
    copy_table = move._copy_table
    async with Store(Settings(database=postgres.new_database())) as live:

        async def while_serving(*arguments):
            copied = await copy_table(*arguments)
            await put(live, [make_exchange()], JUDGED)
            return copied

        await put(live, [make_exchange(id="a")], JUDGED)
        monkeypatch.setattr(move, "_copy_table", while_serving)
        rows = await move.copy(live, f"sqlite:///{tmp_path}/copy.db")
    assert (rows["exchanges"], rows["scores"]) == (1, 1)


async def test_a_backup_is_one_private_file_that_opens_as_a_store(store, tmp_path):
    await fill(store)
    folder = tmp_path / "100% of it?"
    folder.mkdir()
    path = back_up_sqlite(store.file, folder) if store.file else await back_up_postgres(store, folder)
    assert list(folder.iterdir()) == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    async with Store(Settings(database=f"sqlite:///{path.rename(tmp_path / 'restored.db')}")) as restored:
        assert await contents(restored) == await contents(store)


async def test_a_backup_overwrites_nothing_and_names_what_is_wrong(source, tmp_path):
    with pytest.raises(LlmguardError, match="there is no store"):
        back_up_sqlite(source.file, tmp_path)
    await put(source, [make_exchange(id="a")])
    with pytest.raises(LlmguardError, match="exists already"):
        back_up_sqlite(source.file, source.file)
    with pytest.raises(LlmguardError, match="No such file"):
        back_up_sqlite(source.file, tmp_path / "absent" / "copy.db")
    assert await stored_ids(source) == {"a"}


def test_a_backup_keeps_the_format_that_it_finds(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.execute("CREATE TABLE of_another_release (x)")
    with closing(sqlite3.connect(back_up_sqlite(tmp_path / "old.db", tmp_path / "copy.db"))) as copy:
        assert copy.execute("SELECT name FROM sqlite_master").fetchall() == [("of_another_release",)]

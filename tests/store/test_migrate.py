import asyncio
import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.store import Store, state
from llmguard.store.migrate import FORMATS, VERSION_TABLE, alembic_config, all_tables
from tests.support.servers import run_cli


async def test_the_migrations_give_the_tables_that_the_code_declares(store):
    def rebuild_by_migrations(connection):
        config = alembic_config(connection)
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_heads() == (FORMATS[-1],)
        all_tables().drop_all(connection)
        command.stamp(config, "base")
        command.upgrade(config, "head")
        return compare_metadata(context, all_tables())

    async with store.write() as connection:
        assert await connection.run_sync(rebuild_by_migrations) == [], "run scripts/new_migration.py"


async def test_replicas_that_start_together_migrate_once(settings):
    async def start():
        async with Store(settings) as store, store.write() as connection:
            return await state.hash_key(connection, None)

    assert len(set(await asyncio.gather(*(start() for _ in range(4))))) == 1


async def test_a_migration_may_take_longer_than_a_query(postgres, monkeypatch):
    def slow_upgrade(config, _revision):
        with monkeypatch.context() as patch:
            patch.setattr("llmguard.store.postgres.QUERY_SECONDS", 0.01)
            slept.append(config.attributes["connection"].scalar(text("SELECT 1 FROM pg_sleep(0.1)")))

    settings, slept = Settings(database=postgres.new_database()), []
    async with Store(settings) as store, store.write() as connection:
        await connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '{FORMATS[0]}'"))
    monkeypatch.setattr(command, "upgrade", slow_upgrade)
    async with Store(settings) as store:
        await store.open()
    assert slept == [1]


async def test_a_newer_store_is_refused_untouched(settings):
    async with Store(settings) as store, store.write() as connection:
        await connection.exec_driver_sql("UPDATE llmguard_version SET version_num = '9999'")
    before = store.file and store.file.read_bytes()
    async with Store(settings) as store:
        with pytest.raises(LlmguardError, match="format 9999, from a newer llmguard"):
            await store.open()
    done = run_cli("export", "--database", settings.database.get_secret_value())
    assert (done.returncode, "newer llmguard" in done.stderr) == (2, True)
    assert before == (store.file and store.file.read_bytes())


async def test_a_locked_store_can_still_be_read():
    async with Store(Settings()) as store:
        await store.open()
    with closing(sqlite3.connect(store.file)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert run_cli("export").returncode == 0


async def as_another_application(settings, *statements):
    async with Store(settings) as store, store._writer.begin() as connection:
        return [await connection.exec_driver_sql(statement) for statement in statements][-1]


@pytest.mark.parametrize("revision", ["3f2a9c1b7d10", "0001"])
async def test_another_applications_alembic_version_is_left_alone(settings, revision):
    await as_another_application(
        settings,
        "CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)",
        f"INSERT INTO alembic_version VALUES ('{revision}')",
    )
    keys = set()
    for _ in range(2):
        async with Store(settings) as store, store.write() as connection:
            keys.add(await state.hash_key(connection, None))
    assert len(keys) == 1
    assert (await as_another_application(settings, "SELECT * FROM alembic_version")).all() == [(revision,)]


async def test_another_applications_table_under_one_of_our_names_is_named(settings):
    await as_another_application(settings, "CREATE TABLE scores (player TEXT)")
    async with Store(settings) as store:
        with pytest.raises(LlmguardError, match=r"did not make.*\(scores\)"):
            await store.open()

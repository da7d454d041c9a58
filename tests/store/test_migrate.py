import asyncio
import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.store import Store, state
from llmguard.store.migrate import FORMATS, alembic_config, all_tables
from tests.support.servers import run_cli


async def test_the_migrations_give_the_tables_that_the_code_declares(store):
    def rebuild_by_migrations(connection):
        config = alembic_config(connection)
        assert MigrationContext.configure(connection).get_current_heads() == (FORMATS[-1],)
        all_tables().drop_all(connection)
        command.stamp(config, "base")
        command.upgrade(config, "head")
        return compare_metadata(MigrationContext.configure(connection), all_tables())

    async with store.write() as connection:
        assert await connection.run_sync(rebuild_by_migrations) == [], "run scripts/new_migration.py"


async def test_replicas_that_start_together_migrate_once(settings):
    async def start():
        async with Store(settings) as store, store.write() as connection:
            return await state.hash_key(connection, None)

    assert len(set(await asyncio.gather(*(start() for _ in range(4))))) == 1


async def test_a_newer_store_is_refused_untouched(settings):
    async with Store(settings) as store, store.write() as connection:
        await connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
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

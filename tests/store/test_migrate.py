import asyncio
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.store import Store, state
from llmguard.store.migrate import all_tables
from tests.support.servers import run_cli


async def test_the_migrations_give_the_tables_that_the_code_declares(store):
    async with store.read() as connection:
        differences = await connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), all_tables())
        )
    assert differences == [], "run scripts/new_migration.py"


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

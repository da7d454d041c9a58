"""Copies a whole store into an empty one, of either kind."""

from pydantic import SecretStr
from sqlalchemy import Table, exists, func, insert, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.errors import LlmguardError, Unavailable
from llmguard.store.database import Store
from llmguard.store.errors import cause
from llmguard.store.migrate import all_tables

PAGE = 200


async def copy(source: Store, url: str) -> dict[str, int]:
    """The source as of one moment, written in one transaction. Gives the number of rows by table."""
    async with Store(Settings(database=SecretStr(url))) as target:
        try:
            await target.open()
        except (DBAPIError, OSError) as error:
            raise Unavailable(f"cannot open {target.name}: {cause(error)}") from None
        try:
            return await _copy_tables(source, target)
        except DBAPIError as error:
            raise Unavailable(f"nothing was copied to {target.name}: {cause(error)}") from None


async def _copy_tables(source: Store, target: Store) -> dict[str, int]:
    tables = all_tables().sorted_tables
    async with source.read() as reading, target.write() as writing:
        if not source.file:
            await reading.execution_options(isolation_level="REPEATABLE READ")
        if not target.file:
            await writing.exec_driver_sql("LOCK TABLE " + ", ".join(table.name for table in tables))
        for table in tables:
            if await writing.scalar(select(exists().select_from(table))):
                raise LlmguardError(
                    f"the store at {target.name} is not empty (its table `{table.name}` has rows); "
                    "name a new database, and start nothing on it until the move is done"
                )
        return {table.name: await _copy_table(table, reading, writing) for table in tables}


async def _copy_table(table: Table, reading: AsyncConnection, writing: AsyncConnection) -> int:
    count = 0
    async with reading.stream(select(table)) as rows:
        async for page in rows.mappings().partitions(PAGE):
            await writing.execute(insert(table), [dict(row) for row in page])
            count += len(page)
    counter = table.autoincrement_column
    if count and counter is not None and writing.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(table.name, counter.name)
        await writing.execute(select(func.setval(sequence, func.max(counter))))
    return count

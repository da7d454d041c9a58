"""What every table and query shares."""

from functools import cache
from typing import Any

from sqlalchemy import BigInteger, Integer, MetaData, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# SQLite counts up by itself only in a column declared INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")

_DIALECTS = {"sqlite": sqlite, "postgresql": postgresql}


def upsert(connection: AsyncConnection, table: Table) -> Any:
    """An INSERT with `on_conflict_do_nothing` and `on_conflict_do_update`, in the connection's dialect."""
    return _DIALECTS[connection.dialect.name].insert(table)


def replacing(connection: AsyncConnection, table: Table) -> Any:
    """An INSERT whose rows take the place of any that have the same primary key."""
    return _replacing(connection.dialect.name, table)


@cache  # building one takes longer than running it
def _replacing(dialect: str, table: Table) -> Any:
    insert = _DIALECTS[dialect].insert(table)
    changes = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)

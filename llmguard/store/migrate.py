"""Brings a store to this release's format, and refuses one from a newer release."""

import importlib
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, text

import llmguard.store
from llmguard.store.errors import StoreUnusable
from llmguard.store.postgres import without_time_limit
from llmguard.store.tables import metadata

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(__file__).parent / "migrations"
FORMATS = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))

VERSION_TABLE = "llmguard_version"
# A store that began in format 0001 has Alembic's default name, which another application may use too.
_DEFAULT_VERSION_TABLE = "alembic_version"
_TABLES_OF_EVERY_FORMAT = {"exchanges", "erasures", "prompt_templates"}


def all_tables() -> MetaData:
    """The metadata, once every module has declared its tables."""
    for module in pkgutil.iter_modules(llmguard.store.__path__):
        importlib.import_module(f"llmguard.store.{module.name}")
    return metadata


def version_table(connection: Connection) -> Table:
    """The table that records this store's format, or that will once the store is made."""
    present = set(inspect(connection).get_table_names())
    began_in_0001 = VERSION_TABLE not in present and present >= _TABLES_OF_EVERY_FORMAT
    name = _DEFAULT_VERSION_TABLE if began_in_0001 else VERSION_TABLE
    return Table(name, MetaData(), Column("version_num", String(32), primary_key=True))


def is_current(connection: Connection) -> bool:
    return _format(connection) == FORMATS[-1]


def _format(connection: Connection) -> str | None:
    table = version_table(connection)
    if not inspect(connection).has_table(table.name):
        return None
    found: str | None = connection.scalar(table.select())
    if found and found not in FORMATS:
        raise StoreUnusable(
            f"the store has format {found}, from a newer llmguard; this one reads up to {FORMATS[-1]}. "
            "Upgrade llmguard, or restore a backup. The store was not changed"
        )
    return found


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": version_table(connection).name})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(connection: Connection) -> None:
    """Needs a transaction that keeps other writers out, so that replicas which start together take turns."""
    found = _format(connection)
    if found is None:
        _create(connection)
    elif found != FORMATS[-1]:
        from alembic import command

        with without_time_limit(connection):
            command.upgrade(alembic_config(connection), "head")


def _create(connection: Connection) -> None:
    """Gives what the migrations would, without Alembic's 7 MB staying in the server's memory."""
    tables, version, inspector = all_tables(), version_table(connection), inspect(connection)
    present = inspector.get_table_names(inspector.default_schema_name)
    if taken := sorted(tables.tables.keys() & present):
        raise StoreUnusable(
            f"the database has tables that llmguard did not make, under names that it needs "
            f"({', '.join(taken)}); give llmguard a database or a schema of its own"
        )
    if connection.dialect.name == "postgresql":
        encoding = connection.scalar(text("SHOW server_encoding"))
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreUnusable(f"the database's encoding is {encoding}; users' text needs one made as UTF8")
    tables.create_all(connection, checkfirst=False)
    version.create(connection)
    connection.execute(version.insert().values(version_num=FORMATS[-1]))

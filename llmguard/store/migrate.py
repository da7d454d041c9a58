"""Brings a store to this release's format, and refuses one from a newer release."""

import importlib
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, MetaData, inspect

import llmguard.store
from llmguard.errors import LlmguardError
from llmguard.store.tables import metadata

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(__file__).parent / "migrations"
FORMATS = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
POSTGRES_LOCK = 0x6C6C6D67  # any number that other users of the database are unlikely to lock


def all_tables() -> MetaData:
    """The metadata, once every module has declared its tables."""
    for module in pkgutil.iter_modules(llmguard.store.__path__):
        importlib.import_module(f"llmguard.store.{module.name}")
    return metadata


def is_current(connection: Connection) -> bool:
    """Only reads, and spares a store that is up to date the import of Alembic."""
    if not inspect(connection).has_table("alembic_version"):
        return False
    found = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if found and found not in FORMATS:
        raise LlmguardError(
            f"the store has format {found}, from a newer llmguard; this one reads up to {FORMATS[-1]}. "
            "Upgrade llmguard, or restore a backup. The store was not changed"
        )
    return bool(found == FORMATS[-1])


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(connection: Connection) -> None:
    """Runs in one write transaction, so replicas that start together take turns."""
    from alembic import command

    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({POSTGRES_LOCK})")
    if not is_current(connection):
        command.upgrade(alembic_config(connection), "head")

"""Brings a store to this release's format, and refuses one from a newer release."""

import importlib
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect

import llmguard.store
from llmguard.errors import LlmguardError
from llmguard.store.tables import metadata

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(__file__).parent / "migrations"
FORMATS = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))

_stamp = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def all_tables() -> MetaData:
    """The metadata, once every module has declared its tables."""
    for module in pkgutil.iter_modules(llmguard.store.__path__):
        importlib.import_module(f"llmguard.store.{module.name}")
    return metadata


def is_current(connection: Connection) -> bool:
    return _format(connection) == FORMATS[-1]


def _format(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_stamp.name):
        return None
    found: str | None = connection.scalar(_stamp.select())
    if found and found not in FORMATS:
        raise LlmguardError(
            f"the store has format {found}, from a newer llmguard; this one reads up to {FORMATS[-1]}. "
            "Upgrade llmguard, or restore a backup. The store was not changed"
        )
    return found


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(connection: Connection) -> None:
    """Needs a transaction that keeps other writers out, so that replicas which start together take turns."""
    found = _format(connection)
    if found is None:
        # What the migrations would give, without Alembic's 7 MB staying in the server's memory.
        all_tables().create_all(connection, checkfirst=False)
        _stamp.create(connection)
        connection.execute(_stamp.insert().values(version_num=FORMATS[-1]))
    elif found != FORMATS[-1]:
        from alembic import command

        command.upgrade(alembic_config(connection), "head")

"""Brings a store to this release's format."""

import importlib
import pkgutil

from sqlalchemy import Connection, MetaData

import llmguard.store
from llmguard.store.tables import metadata


def all_tables() -> MetaData:
    """The metadata, once every module has declared its tables."""
    for module in pkgutil.iter_modules(llmguard.store.__path__):
        importlib.import_module(f"llmguard.store.{module.name}")
    return metadata


def migrate(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(7146)")
    all_tables().create_all(connection)

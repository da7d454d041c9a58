"""Follows what changes in a SQLite store, so that a poll need not repeat a query whose answer still holds.

This process writes through one connection, where its statements can be seen. SQLite's `data_version` on that
connection tells whether any other has written.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from aiosqlite import Connection as Driver
from sqlalchemy import Delete, Table, UpdateBase, event
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine
from sqlalchemy.sql.visitors import ExternallyTraversible, iterate

from llmguard.store.tables import metadata

ROW = "row"  # an execution option, for a table whose statements all name the one row that they touch

Part = tuple[str, Hashable]  # a table, and its row or None
ANY: Part = ("", None)  # for a write that cannot be traced: a cascade, or plain SQL

_WRITES = re.compile(r"\s*(INSERT|UPDATE|DELETE|REPLACE)", re.IGNORECASE)


class Version(NamedTuple):
    """The store at one moment."""

    by_others: tuple[Driver, int]  # the number means something only on one connection
    writes: Counter[Part]

    def agrees_with(self, other: "Version", parts: set[Part]) -> bool:
        return self.by_others == other.by_others and all(
            self.writes[part] == other.writes[part] for part in parts
        )


class Changes:
    def __init__(self, writer: AsyncEngine) -> None:
        self._driver: Driver | None = None
        self._writes = Counter[Part]()
        self._uncommitted: set[Part] = set()
        engine = writer.sync_engine
        event.listen(engine, "before_cursor_execute", self._note, named=True)
        event.listen(engine, "checkin", self._end_transaction)
        event.listen(engine, "close", self._forget_connection)

    async def version(self) -> Version | None:
        """None until this process has a connection for writing."""
        if (driver := self._driver) is None:
            return None
        writes = self._writes.copy()
        ((by_others,),) = await driver.execute_fetchall("PRAGMA data_version")
        return Version((driver, by_others), writes)

    def _note(self, statement: str, context: DefaultExecutionContext, **_rest: object) -> None:
        built = context.invoked_statement
        if isinstance(built, UpdateBase) and isinstance(table := built.table, Table):
            cascades = isinstance(built, Delete) and _is_referenced(table)
            self._uncommitted.add(ANY if cascades else (table.name, context.execution_options.get(ROW)))
        elif _WRITES.match(statement):
            self._uncommitted.add(ANY)

    def _end_transaction(self, connection: Any, _record: object) -> None:
        self._driver = connection and connection.driver_connection
        self._writes.update(self._uncommitted)
        self._uncommitted.clear()

    def _forget_connection(self, _connection: object, _record: object) -> None:
        self._driver = None


def parts_read(connection: AsyncConnection) -> set[Part]:
    """A set that fills with what the connection's queries read, from now on. They must not be plain SQL."""
    parts = {ANY}

    def note(clauseelement: ExternallyTraversible, execution_options: Any, **_rest: object) -> None:
        parts.update((table.name, execution_options.get(ROW)) for table in _tables_in(clauseelement))

    event.listen(connection.sync_connection, "before_execute", note, named=True)
    return parts


def _tables_in(statement: ExternallyTraversible) -> Iterator[Table]:
    for element in iterate(statement):
        if isinstance(table := getattr(element, "table", element), Table):  # a column has one
            yield table


def _is_referenced(table: Table) -> bool:
    return any(key.references(table) for other in metadata.tables.values() for key in other.foreign_keys)

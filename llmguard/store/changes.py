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

_WRITES = re.compile(r"\s*(INSERT|UPDATE|DELETE|REPLACE)", re.IGNORECASE)


class Version(NamedTuple):
    """The store at one moment."""

    whole: tuple[Driver, int, int]  # changes with another's write, a cascade, or a write in plain SQL
    writes: Counter[Part]

    def agrees_with(self, other: "Version", parts: set[Part]) -> bool:
        return self.whole == other.whole and all(self.writes[part] == other.writes[part] for part in parts)


class Changes:
    def __init__(self, writer: AsyncEngine) -> None:
        self._driver: Driver | None = None  # while nobody is using it
        self._writes = Counter[Part]()
        self._untraced = 0
        engine = writer.sync_engine
        event.listen(engine, "before_cursor_execute", self._note, named=True)
        event.listen(engine, "checkin", self._free)
        event.listen(engine, "checkout", self._busy)
        event.listen(engine, "close", self._busy)

    async def version(self) -> Version | None:
        """None while this process is writing, since the outcome is open and may take long."""
        if (driver := self._driver) is None:
            return None
        writes, untraced = self._writes.copy(), self._untraced
        ((by_others,),) = await driver.execute_fetchall("PRAGMA data_version")
        return Version((driver, by_others, untraced), writes)

    def _free(self, connection: Any, _record: object) -> None:
        self._driver = connection and connection.driver_connection

    def _busy(self, *_connection: object) -> None:
        self._driver = None

    def _note(self, statement: str, context: DefaultExecutionContext, **_rest: object) -> None:
        built = context.invoked_statement
        if isinstance(built, UpdateBase) and isinstance(table := built.table, Table):
            self._writes[table.name, context.execution_options.get(ROW)] += 1
            self._untraced += isinstance(built, Delete) and _is_referenced(table)
        elif _WRITES.match(statement):
            self._untraced += 1


def parts_read(connection: AsyncConnection) -> set[Part]:
    """A set that fills with what the connection's queries read, from now on. They must not be plain SQL."""
    parts: set[Part] = set()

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

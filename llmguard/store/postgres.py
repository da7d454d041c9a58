"""Connections to a store on PostgreSQL. libpq reads the URL, so it means here what it means to psql."""

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from llmguard.errors import LlmguardError
from llmguard.store.errors import cause, sqlstate
from llmguard.store.locks import WAIT_SECONDS

QUERY_SECONDS = 60
# No such schema, no permission or a name that is taken, and a feature that the server lacks.
PERMANENT_STATES = ("3F", "42", "0A")
# libpq gives no SQLSTATE for a failed connection. Any other message counts as an outage, which stops nothing.
_REJECTED = re.compile(
    r"authentication (?:failed|method)|no password supplied|pg_hba\.conf|not permitted to log in"
    r"|does not exist|no such (?:user|database)|permission denied for|login rejected|not allowed"
    r"|certificate|private key|SSL (?:was |connection is )?required|weak sslmode|channel.binding"
    r"|invalid (?:\S+ )?value|invalid (?:port|command-line)|bad value|unrecognized"
    r"|unsupported startup|could not match|service .*not found"
)


def connection_parameters(url: str) -> dict[str, Any]:
    """Takes a URL or a `key=value` string. No error repeats any of it that could be a password."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    advice = "write special characters in the user and password as %40, %2F, %25 and so on"
    try:
        parameters = conninfo_to_dict(re.sub(r"^(postgres\w*)\+\w+:", r"\1:", url.strip()))
    except ProgrammingError as error:
        if unknown := re.match(r'invalid (?:URI query parameter:|connection option) "(\w+)"', str(error)):
            advice = f"PostgreSQL has no connection parameter `{unknown[1]}`"
        raise LlmguardError(f"--database is not a valid PostgreSQL URL: {advice}") from None
    # An unescaped @ or / makes libpq take a part of the password for the host or the port.
    host, port = str(parameters.get("host", "")), str(parameters.get("port", ""))
    if re.search(r"[^,]@", host) or not re.fullmatch(r"[\d,]*", port):
        raise LlmguardError(f"--database has a host or port that cannot be right: {advice}")
    return parameters


def public_name(parameters: dict[str, Any]) -> str:
    port = f":{parameters['port']}" if parameters.get("port") else ""
    return f"postgresql://{parameters.get('host', '')}{port}/{parameters.get('dbname', '')}"


def engine(parameters: dict[str, Any]) -> AsyncEngine:
    import psycopg

    class TimedConnection(psycopg.AsyncConnection[Any]):
        is_patient = False

        async def wait(self, *arguments: Any, **options: Any) -> Any:
            """libpq would wait for ever for a server that has stopped answering."""
            async with asyncio.timeout(None if self.is_patient else QUERY_SECONDS):
                return await super().wait(*arguments, **options)

    defaults = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", WAIT_SECONDS),
        "fallback_application_name": "llmguard",
    }
    options: dict[str, Any] = defaults | parameters | {"client_encoding": "utf8"}
    return create_async_engine(
        "postgresql+psycopg://",
        # No prepared statements: behind a pooler, each transaction may get another server connection.
        async_creator=lambda: TimedConnection.connect(prepare_threshold=None, **options),
        pool_size=5,
        max_overflow=5,
        pool_pre_ping=True,
        hide_parameters=True,
        use_native_hstore=False,
    )


@contextmanager
def without_time_limit(connection: Connection) -> Iterator[None]:
    """For statements that rewrite a whole table. SQLite has no limit to lift."""
    if connection.dialect.name != "postgresql":
        yield
        return
    driver: Any = connection.connection.driver_connection
    driver.is_patient = True
    try:
        yield
    finally:
        driver.is_patient = False


def is_permanent(error: DBAPIError) -> bool:
    """Whether an error met while opening the store will be the same however long we wait."""
    if state := sqlstate(error):
        return state[:2] in PERMANENT_STATES
    return _REJECTED.search(cause(error)) is not None

"""Small named values that replicas share and that survive restarts."""

import secrets
from typing import Any

import msgspec
from pydantic import SecretStr
from sqlalchemy import Column, Table, Text, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.changes import ROW
from llmguard.store.database import Store
from llmguard.store.tables import metadata, upsert

state = Table(
    "state", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False)
)


async def get(connection: AsyncConnection, name: str) -> Any:
    """The value as plain JSON types, or None."""
    query = select(state.c.value).where(state.c.name == name)
    value = await connection.scalar(query, execution_options={ROW: name})
    return None if value is None else msgspec.json.decode(value)


async def put(connection: AsyncConnection, name: str, value: Any) -> None:
    encoded = msgspec.json.encode(value).decode()
    insert = upsert(connection, state).values(name=name, value=encoded)
    replacing = insert.on_conflict_do_update(index_elements=["name"], set_={"value": encoded})
    await connection.execute(replacing, execution_options={ROW: name})


async def lock(connection: AsyncConnection, name: str, default: Any = None) -> Any:
    """The value, created if absent. No other replica can lock or change it until this transaction ends."""
    insert = upsert(connection, state).values(name=name, value=msgspec.json.encode(default).decode())
    locking = insert.on_conflict_do_update(index_elements=["name"], set_={"name": name})
    locked = await connection.execute(locking.returning(state.c.value), execution_options={ROW: name})
    return msgspec.json.decode(locked.scalar_one())


async def token(store: Store, name: str, configured: SecretStr | None) -> str:
    """The configured token, or else a random one that is the same on every replica."""
    if configured and (given := configured.get_secret_value().strip()):
        return given
    async with store.write() as connection:
        return str(await lock(connection, name, secrets.token_urlsafe(32)))


async def hash_key(connection: AsyncConnection, configured: SecretStr | None) -> bytes:
    """The key under which user and session ids are hashed, the same for every replica."""
    if configured:
        return configured.get_secret_value().encode()
    return str(await lock(connection, "hash_key", secrets.token_hex(32))).encode()

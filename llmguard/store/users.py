"""Named users and browsers' sessions. Only hashes of their secrets are stored."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, ColumnElement, Double, ForeignKey, Row, Table, Text, delete, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.errors import LlmguardError
from llmguard.store import locks
from llmguard.store.tables import metadata, upsert
from llmguard.users import ADMIN, Role, User

TOKEN_PREFIX = "llmg_"

users = Table(
    "console_users",
    metadata,
    Column("key", Text, primary_key=True),  # the name without its letter case
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("token_hash", Text, nullable=False, unique=True),
    Column("added", Double, nullable=False, default=time.time),
)

sessions = Table(
    "console_sessions",
    metadata,
    Column("secret_hash", Text, primary_key=True),
    Column("user_key", ForeignKey("console_users.key", ondelete="CASCADE")),  # NULL for the admin token
    Column("expires", Double, nullable=False),
)


def _hash(secret: str) -> str:
    """The secrets are long and random, so a quick hash with no salt is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


async def add(connection: AsyncConnection, name: str, role: Role) -> str:
    """Gives the new user's token, which cannot be read back later."""
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    adding = upsert(connection, users).values(
        key=name.casefold(), name=name, role=role, token_hash=_hash(token)
    )
    if await connection.scalar(adding.on_conflict_do_nothing().returning(users.c.key)) is None:
        raise LlmguardError(
            f"there is a user {name!r} already; for a new token or role, remove the user and add them again"
        )
    return token


async def remove(connection: AsyncConnection, name: str) -> None:
    removing = delete(users).where(users.c.key == name.casefold())
    if await connection.scalar(removing.returning(users.c.key)) is None:
        raise LlmguardError(f"there is no user {name!r}; `llmguard user list` shows those that there are")


async def listed(connection: AsyncConnection) -> Sequence[Row[Any]]:
    return (await connection.execute(select(*users.c["name", "role", "added"]).order_by(users.c.key))).all()


async def with_token(connection: AsyncConnection, token: str) -> User | None:
    query = select(*users.c["name", "role"]).where(users.c.token_hash == _hash(token))
    row = (await connection.execute(query)).first()
    return User(*row) if row else None


def _known_by(*candidates: str) -> ColumnElement[bool]:
    return sessions.c.secret_hash.in_([_hash(secret) for secret in candidates])


async def start_session(connection: AsyncConnection, secret: str, user: User, seconds: float) -> None:
    now = time.time()
    expired = locks.unlocked(sessions.c.secret_hash, sessions.c.expires <= now)
    await connection.execute(delete(sessions).where(sessions.c.secret_hash.in_(expired)))
    await connection.execute(
        insert(sessions).values(
            secret_hash=_hash(secret), user_key=user.name.casefold() or None, expires=now + seconds
        )
    )


async def with_session(connection: AsyncConnection, *candidates: str) -> User | None:
    """The user of the current session that has one of these secrets."""
    query = select(*users.c["name", "role"]).select_from(sessions.outerjoin(users))
    query = query.where(_known_by(*candidates), sessions.c.expires > time.time())
    row = (await connection.execute(query)).first()
    if row is None:
        return None
    return User(*row) if row.name else ADMIN


async def end_session(connection: AsyncConnection, *candidates: str) -> None:
    await connection.execute(delete(sessions).where(_known_by(*candidates)))

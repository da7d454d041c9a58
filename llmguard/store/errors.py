"""Tells apart the ways in which a store fails, since each needs a different response."""

from sqlalchemy.exc import DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from llmguard.errors import LlmguardError

BAD_ROW_STATES = ("22", "23", "54")  # PostgreSQL's classes for bad data, a broken constraint, a limit


class StoreUnusable(LlmguardError):
    """The store cannot work until someone changes its settings, its permissions or the release."""


def is_outage(error: Exception) -> bool:
    """Whether the store was at fault (locked, full, down), so that the same rows may go in later."""
    if isinstance(error, DBAPIError):
        return not isinstance(error, DataError | IntegrityError) and sqlstate(error)[:2] not in BAD_ROW_STATES
    from_driver = type(error).__module__.startswith(("psycopg", "sqlite3"))
    return from_driver or isinstance(error, OSError | PoolTimeout | LlmguardError)


def sqlstate(error: DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""


def cause(error: Exception) -> str:
    """The database's own words on one line, without the statement."""
    return " ".join(str(getattr(error, "orig", error)).partition("\nLINE ")[0].split()) or "no answer in time"

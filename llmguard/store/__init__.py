"""All SQL. Each module holds its tables and their queries, which run on SQLite and PostgreSQL alike."""

from llmguard.store.database import Store

__all__ = ["Store"]

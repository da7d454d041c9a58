"""Drafts the migration from the last store format to the tables as they are now: new_migration.py WHAT"""

import sys

from alembic import command
from sqlalchemy import create_engine

from llmguard.store.migrate import FORMATS, alembic_config, all_tables

if __name__ == "__main__":
    all_tables()
    with create_engine("sqlite://").begin() as connection:
        config = alembic_config(connection)
        command.upgrade(config, "head")
        command.revision(config, " ".join(sys.argv[1:]), autogenerate=True, rev_id=f"{len(FORMATS) + 1:04}")

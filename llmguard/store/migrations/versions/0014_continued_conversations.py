"""Conversations of several calls can be listed without reading past all the lone calls."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    continued = sa.text("calls > 1")
    op.create_index(
        "ix_conversations_continued",
        "conversations",
        ["ended"],
        sqlite_where=continued,
        postgresql_where=continued,
    )

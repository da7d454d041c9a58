"""Feedback that waits for its exchange has a name, since it may be an outcome such as `resolved`."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("feedback_inbox", sa.Column("name", sa.Text(), server_default="feedback", nullable=False))

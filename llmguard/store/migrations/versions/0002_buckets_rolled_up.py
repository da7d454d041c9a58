"""Buckets are added to the roll-ups before the drift detector takes them."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column(
        "drift_buckets", sa.Column("rolled_up", sa.Boolean(), nullable=False, server_default=sa.false())
    )

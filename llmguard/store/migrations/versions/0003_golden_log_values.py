"""The golden set's log keeps each case's old and new values, and the file that an import came from."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("golden_changes", sa.Column("file", sa.Text(), server_default="", nullable=False))
    op.add_column("golden_changes", sa.Column("export_hash", sa.Text(), server_default="", nullable=False))
    op.add_column("golden_changes", sa.Column("old", sa.Text(), nullable=True))
    op.add_column("golden_changes", sa.Column("new", sa.Text(), nullable=True))

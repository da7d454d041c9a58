"""A score keeps the passages that the judge quoted, and each scorer's spend is recorded by itself."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("scores", sa.Column("quotes", sa.Text(), nullable=True))
    op.create_table(
        "scorer_spend",
        sa.Column("day", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("scorer", sa.Text(), nullable=False),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("dollars", sa.Double(), nullable=False),
        sa.Column("unpriced_calls", sa.Integer(), nullable=False),
        sa.Column("estimated", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("day", "scorer", name=op.f("pk_scorer_spend")),
    )

"""Replays are kept for the console, with their cases in rows that are deleted with their exchanges."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "replays",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_replays")),
    )
    op.create_index(op.f("ix_replays_time"), "replays", ["time"])
    op.create_table(
        "replay_cases",
        sa.Column("replay_id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("exchange_id", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["replay_id"], ["replays.id"], name=op.f("fk_replay_cases_replay_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["exchange_id"], ["exchanges.id"], name=op.f("fk_replay_cases_exchange_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("replay_id", "position", name=op.f("pk_replay_cases")),
    )
    op.create_index(op.f("ix_replay_cases_exchange_id"), "replay_cases", ["exchange_id"])

"""The review queue knows which complaints have been shown, and when an audit's judge's score is."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.add_column("review_members", sa.Column("complained", sa.Double(), nullable=True))
    op.add_column("review_members", sa.Column("shown_in", serial, nullable=True))
    op.add_column(
        "review_members", sa.Column("reviewed", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.add_column("review_turns", sa.Column("revealed", sa.Double(), server_default="0", nullable=False))
    op.execute(
        "UPDATE review_members SET complained = (SELECT max(time) FROM scores"
        " WHERE exchange_id = review_members.exchange_id AND source = 'user' AND NOT passed)"
        " WHERE kind = 'flagged'"
    )
    # An audit that was undone kept its label but not its points.
    op.execute(
        "UPDATE review_turns SET points = (SELECT round(scale_low + value * (scale_high - scale_low))"
        " FROM scores WHERE exchange_id = review_turns.exchange_id AND source = 'human'"
        " AND name = review_turns.criterion AND reviewer = review_turns.reviewer)"
        " WHERE kind = 'audit' AND criterion IS NOT NULL"
    )

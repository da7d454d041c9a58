"""One job queue, for the live judge, for rejudging and for any other scorer."""

import json
import time

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

INSERT = (
    "INSERT INTO scoring_jobs (subject, scorer, version, exchange_id, state, time, due, attempts, outline"
)


def upgrade() -> None:
    op.create_table(
        "scoring_jobs",
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("scorer", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("exchange_id", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("due", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("lease", sa.Text(), nullable=True),
        sa.Column("weight", sa.Double(), nullable=True),
        sa.Column("outline", sa.Text(), nullable=False),
        sa.Column("input", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["exchange_id"], ["exchanges.id"], name=op.f("fk_scoring_jobs_exchange_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("subject", "scorer", "version", name=op.f("pk_scoring_jobs")),
    )
    op.create_index(op.f("ix_scoring_jobs_exchange_id"), "scoring_jobs", ["exchange_id"])
    op.create_index(op.f("ix_scoring_jobs_input"), "scoring_jobs", ["input"])
    op.create_index(op.f("ix_scoring_jobs_scorer_state_time"), "scoring_jobs", ["scorer", "state", "time"])

    connection, now = op.get_bind(), {"now": time.time()}
    connection.execute(
        sa.text(
            f"{INSERT}, weight, input) SELECT exchange_id, 'judge', '', exchange_id, state, time, due, "
            "attempts, outline, weight, input FROM judge_jobs"
        )
    )
    # However long llmguard was stopped for the upgrade, no unfinished job expires because of it.
    connection.execute(
        sa.text("UPDATE scoring_jobs SET time = :now, due = :now WHERE state IN ('new', 'queued')"), now
    )
    op.drop_table("judge_jobs")

    rejudging = connection.scalar(sa.text("SELECT value FROM state WHERE name = 'rejudging'"))
    if json.loads(rejudging or "{}").get("running"):
        connection.execute(
            sa.text(
                f"{INSERT}) SELECT exchange_id, 'rejudge', '', exchange_id, 'queued', :now, :now, 0, '' "
                "FROM calibration_frozen WHERE again IS NULL"
            ),
            now,
        )
    op.drop_column("calibration_frozen", "leased_until")

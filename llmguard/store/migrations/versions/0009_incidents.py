"""Alarms belong to incidents, and messages to targets. Each earlier alarm becomes an incident with its id."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    incidents = op.create_table(
        "incidents",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("announced", sa.Text(), nullable=False),
        sa.Column("lead", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_incidents")),
    )
    op.create_index(op.f("ix_incidents_time"), "incidents", ["time"])
    op.create_index(op.f("ix_incidents_announced"), "incidents", ["announced"])
    op.add_column("alarms", sa.Column("incident", sa.Text(), nullable=True))
    op.create_index(op.f("ix_alarms_incident"), "alarms", ["incident"])
    op.add_column("drift_notices", sa.Column("target", sa.Text(), server_default="webhook", nullable=False))

    connection = op.get_bind()
    op.execute("UPDATE alarms SET incident = id")
    alarms = connection.scalars(sa.text("SELECT body FROM alarms")).all()
    op.bulk_insert(incidents, [_incident_of(json.loads(body)) for body in alarms])
    rewrite = sa.text("UPDATE drift_notices SET body = :body WHERE seq = :seq")
    for seq, body in connection.execute(sa.text("SELECT seq, body FROM drift_notices")).all():
        alarm = json.loads(body)
        connection.execute(
            rewrite, {"seq": seq, "body": json.dumps(_incident_of(alarm) | {"alarms": [alarm]})}
        )


def _incident_of(alarm: dict[str, Any]) -> dict[str, Any]:
    announced = "firing" if alarm["ended"] is None else "resolved"
    return {name: alarm[name] for name in ("id", "app", "time")} | {
        "announced": announced,
        "lead": alarm["id"],
    }

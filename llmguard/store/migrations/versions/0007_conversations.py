"""Each exchange belongs to a conversation, whose repeated messages are stored once."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_SQLITE = {
    "field": "json_extract(body, '$.{}')",
    "tools": "SELECT group_concat(char(10) || json_extract(value, '$.name'), '') || char(10) "
    "FROM json_each(body, '$.choices[0].tool_calls')",
}
_POSTGRESQL = {
    "field": "CAST(body AS json) ->> '{}'",
    "tools": "SELECT string_agg(chr(10) || (value ->> 'name'), '') || chr(10) "
    "FROM json_array_elements(CAST(body AS json) #> '{choices,0,tool_calls}')",
}


def upgrade() -> None:
    sql = _SQLITE if op.get_bind().dialect.name == "sqlite" else _POSTGRESQL
    field = sql["field"].format

    op.add_column("exchanges", sa.Column("conversation", sa.Text(), server_default="", nullable=False))
    op.add_column("exchanges", sa.Column("trace", sa.Text(), nullable=True))
    op.add_column("exchanges", sa.Column("digests", sa.Text(), nullable=True))
    # Earlier calls were drawn one by one, so each is a conversation of its own.
    op.execute(f"UPDATE exchanges SET conversation = id, trace = substr({field('traceparent')}, 4, 32)")
    op.create_index("ix_exchanges_conversation", "exchanges", ["conversation"])
    op.create_index("ix_exchanges_trace", "exchanges", ["trace"])

    op.create_table(
        "conversations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("app", sa.Text(), nullable=False),
        sa.Column("started", sa.Double(), nullable=False),
        sa.Column("ended", sa.Double(), nullable=False),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=True),
        sa.Column("probability", sa.Double(), nullable=True),
        sa.Column("tools", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_conversations"),
    )
    op.execute(
        "INSERT INTO conversations (id, app, started, ended, calls, cost, probability, tools) "
        f"SELECT id, app, time, time + coalesce(CAST({field('latency')} AS double precision), 0), 1, "
        f"CAST({field('cost')} AS double precision), probability, coalesce(({sql['tools']}), '') "
        "FROM exchanges"
    )
    op.create_index("ix_conversations_started", "conversations", ["started"])
    op.create_index("ix_conversations_ended", "conversations", ["ended"])

    op.create_table(
        "messages",
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("conversation", "digest", name="pk_messages"),
    )
    op.create_table(
        "conversation_placeholders",
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("conversation", name="pk_conversation_placeholders"),
    )
    op.create_index("ix_conversation_placeholders_time", "conversation_placeholders", ["time"])
    op.create_table(
        "link_log",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_link_log"),
        sqlite_autoincrement=True,
    )

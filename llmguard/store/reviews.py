"""The review queue: items, the exchanges in each, and the assignments of items to reviewers."""

import time
from collections.abc import AsyncIterator

from msgspec import Struct
from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    case,
    exists,
    false,
    func,
    select,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.store import exchanges
from llmguard.store.tables import Serial, metadata

items = Table(
    "review_items",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("key", Text, unique=True),  # what new copies join by; NULL once the item has been reviewed
    Column("kind", Text, nullable=False),  # "flagged" or "audit"
    Column("added", Double, nullable=False, default=time.time),
    Column("wanted", Integer, nullable=False, default=1),  # reviews still to come; 0 closes the item
    Column("family", Text, nullable=False, default=""),  # only items of one family can be near-duplicates
    Column("sketch", Text, nullable=False, default=""),
    Column("severity", Double, nullable=False),
    Column("copies", Integer, nullable=False),  # ever added, so erased ones too
    Column("repeat", Boolean, nullable=False, default=False),  # the same failure has been reviewed before
    Column("rubric", Text, nullable=False),  # as JSON, so that an audit outlives a change of rubric
    Column("weight", Double),  # of the judge's score that an audit checks
    Column("audit_probability", Double),
    Index(None, "wanted"),
    sqlite_autoincrement=True,
)

members = Table(
    "review_members",
    metadata,
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("item_id", ForeignKey("review_items.id", ondelete="CASCADE"), nullable=False),
    Column("severity", Double, nullable=False),
    Column("complained", Double),  # when its user last complained; NULL if they have not, or took it back
    Column("shown_in", Serial),  # the assignment that has shown that complaint
    Column("reviewed", Boolean, nullable=False, server_default=false()),  # it is back for the complaint alone
    Index(None, "item_id", "severity"),
)

# An assignment copies what it needs from its item, so that a label outlives the queue.
assignments = Table(
    "review_turns",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("item_id", ForeignKey("review_items.id", ondelete="SET NULL")),
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("reviewer", Text, nullable=False),
    Column("state", Text, nullable=False),  # "held", "skipped" or "scored"
    Column("time", Double, nullable=False),  # of the last change of state
    Column("kind", Text, nullable=False),
    Column("criterion", Text),  # the name of the human score, while there is one
    Column("rubric", Text, nullable=False),
    Column("weight", Double),
    Column("audit_probability", Double),
    Column("points", Integer),
    Column("note", Text, nullable=False, default=""),
    Column("corrected", Text, nullable=False, default=""),
    Column("revealed", Double, nullable=False, server_default="0"),  # from when the judge's score is shown
    UniqueConstraint("item_id", "reviewer"),
    sqlite_autoincrement=True,
)

is_open = items.c.wanted > 0
# Erasing or pruning exchanges can leave an item with nothing in it.
has_members = exists().where(members.c.item_id == items.c.id).correlate(items)
last_complaint = func.coalesce(
    select(func.max(members.c.complained))
    .where(members.c.item_id == items.c.id)
    .correlate(items)
    .scalar_subquery(),
    0.0,
)
# Many copies count for up to 2, which is as much as the worst judge's score.
usefulness = (items.c.severity + 2.0 * items.c.copies / (items.c.copies + 10.0)) * case(
    (items.c.repeat, 0.25), else_=1.0
)


class AuditLabel(Struct, frozen=True):
    """A reviewer's and the judge's answers to the same question about a randomly drawn exchange."""

    exchange_id: str
    time: float  # of the exchange
    criterion: str
    version: str  # of the rubric, the same for both
    scale: tuple[int, int]
    reviewer: str
    human: float  # 0 to 1
    note: str | None
    judge_model: str
    judge: float  # 0 to 1
    weight: float  # the exchanges that the judge's score stands for
    audit_probability: float  # the chance that a judged exchange had of being drawn


async def audit_labels(connection: AsyncConnection, since: float = 0.0) -> list[AuditLabel]:
    """Labels of exchanges from `since` on, in the order given. Two reviewers of one exchange make two."""
    human, judge = exchanges.scores.alias(), exchanges.scores.alias()
    query = (
        select(
            *human.c["exchange_id", "time", "name", "version", "scale_low", "scale_high"],
            *human.c["reviewer", "value", "reason"],
            *judge.c["judge", "value"],
            *assignments.c["weight", "audit_probability"],
        )
        .where(assignments.c.kind == "audit", human.c.time >= since)
        .where(human.c.exchange_id == assignments.c.exchange_id, human.c.source == "human")
        .where(human.c.name == assignments.c.criterion, human.c.reviewer == assignments.c.reviewer)
        .where(judge.c.exchange_id == assignments.c.exchange_id, judge.c.source == "judge")
        .where(judge.c.name == assignments.c.criterion, judge.c.version == human.c.version)
        .where(judge.c.status == "scored")
        .order_by(assignments.c.time)
    )
    return [
        AuditLabel(exchange_id, moment, name, version, (low, high), *rest)
        for exchange_id, moment, name, version, low, high, *rest in await connection.execute(query)
    ]


class Correction(Struct, frozen=True):
    note: str
    corrected: str
    points: int
    reviewer: str


async def correction(connection: AsyncConnection, exchange_id: str) -> Correction | None:
    """The latest review of an exchange, preferring one that has a corrected answer."""
    query = (
        select(*assignments.c["note", "corrected", "points", "reviewer"])
        .where(assignments.c.exchange_id == exchange_id, assignments.c.state == "scored")
        .order_by(assignments.c.corrected == "", assignments.c.time.desc())
    )
    row = (await connection.execute(query)).first()
    return Correction(*row) if row else None


def waiting(connection: AsyncConnection, *conditions: ColumnElement[bool]) -> AsyncIterator[Exchange]:
    """Every exchange that waits for review, each member of a group included, and each only once."""
    queued = select(members.c.exchange_id).join(items).where(is_open)
    return exchanges.scan(connection, exchanges.exchanges.c.id.in_(queued), *conditions)

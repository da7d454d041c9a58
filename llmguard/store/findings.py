"""Findings, and the exchanges in each. Whatever is made of users' text goes when one of those does."""

import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, field
from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Integer,
    Row,
    Table,
    Text,
    case,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.periods import DAY
from llmguard.store import state
from llmguard.store.exchanges import PAGE, exchanges
from llmguard.store.tables import metadata, upsert

Kind = Literal["topic", "pattern"]
Status = Literal["open", "muted", "fixed", "returned"]

NEEDING_ATTENTION = ("open", "returned")
SEARCH_REQUESTED = "findings_requested"
ERASURES = "findings_erasures"
LOCK = "findings_lock"
UNTITLED = "(its title went with the exchanges that it came from)"
GROWTH = 2  # how many times its usual pace a finding must reach to have grown
FEWEST_NEW = 3

findings = Table(
    "findings",
    metadata,
    Column("id", Text, primary_key=True),
    Column("app", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("found", Double, nullable=False),
    Column("current", Boolean, nullable=False),
    Column("answers", Double, nullable=False),
    Column("figures", Text, nullable=False),
    Column("size", Integer, nullable=False),  # how many members it was saved with
    Column("found_title", Text, nullable=False),
    Column("judge_title", Text),  # NULL until the judge is asked, and empty if that gave no title
    Column("signature", Text, nullable=False),  # recognises it once its members have aged out
    Column("name", Text, nullable=False, default=""),  # given by a person
    Column("status", Text, nullable=False, default="open"),
    Column("status_time", Double),
    Column("changed_by", Text, nullable=False, default=""),
)

members = Table(
    "finding_members",
    metadata,
    Column("finding_id", ForeignKey("findings.id", ondelete="CASCADE"), primary_key=True),
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("time", Double, nullable=False),  # of the exchange
    Column("failures", Double, nullable=False),  # how many it stands for; 0 if it passed
    Column("example", Integer),  # its place among the examples
)


class Version(Struct):
    model: str
    prompt: str
    answers: float


class Finding(Struct, kw_only=True):
    """Counts are of failed answers, estimated for all traffic. `title` holds users' text."""

    id: str = ""
    app: str
    kind: Kind
    source: str = ""  # of a pattern: `check NAME`, `judge`, `tool`, `comment` or `gap`
    title: str
    answers: float
    rate: float | None = None  # of a topic: the share of its answers that fail
    other_rate: float | None = None  # and the same for the rest of the app
    first_seen: float | None = None
    last_seen: float | None = None
    this_week: float | None = None
    last_week: float | None = None
    versions: list[Version] = field(default_factory=list)
    status: Status = "open"
    status_time: float | None = None
    changed_by: str = ""
    found: float | None = None  # when a search first reported it
    current: bool = True  # whether the latest search reported it
    examples: list[str] = field(default_factory=list)  # varied exchanges; see `with_exchanges`
    exchanges: list[str] = field(default_factory=list)  # all of them, a topic's passing ones too


class Member(NamedTuple):
    exchange_id: str
    time: float
    failures: float
    example: int | None


class Growth(NamedTuple):
    finding: Finding
    answers: float  # since the time asked about
    expected: float  # at its earlier pace


_FIGURES = ("rate", "other_rate", "first_seen", "last_seen", "this_week", "last_week", "versions")
_COLUMNS = ("id", "app", "kind", "source", "answers", "found", "current", "status", "status_time")
_remaining = select(func.count()).where(members.c.finding_id == findings.c.id).scalar_subquery()
_is_empty = ~exists().where(members.c.finding_id == findings.c.id)
_WITHOUT_TEXT = {"found_title": "", "judge_title": None}


def _finding(row: Row[Any]) -> Finding:
    fields = {name: getattr(row, name) for name in (*_COLUMNS, "changed_by")}
    fields["title"] = row.name or row.judge_title or row.found_title or UNTITLED
    return msgspec.convert(fields | msgspec.json.decode(row.figures), Finding)


async def _select(
    connection: AsyncConnection, app: str | None, limit: int | None, *conditions: ColumnElement[bool]
) -> list[Finding]:
    query = select(*(column for column in findings.c if column.name != "signature")).where(*conditions)
    if app is not None:
        query = query.where(findings.c.app == app)
    order = (findings.c.status != "returned", findings.c.kind != "topic", findings.c.answers.desc())
    rows = await connection.execute(query.order_by(*order, findings.c.id).limit(limit))
    return [_finding(row) for row in rows]


_needs_attention = findings.c.current & findings.c.status.in_(NEEDING_ATTENTION)


async def top(connection: AsyncConnection, app: str | None = None, limit: int | None = 5) -> list[Finding]:
    """Those that came back, then topics, then patterns, the largest first. None is muted or fixed."""
    return await _select(connection, app, limit, _needs_attention)


async def set_aside(connection: AsyncConnection, app: str | None = None) -> list[Finding]:
    """The muted and the fixed."""
    return await _select(connection, app, None, findings.c.status.not_in(NEEDING_ATTENTION))


async def listing(connection: AsyncConnection, app: str | None, *, everything: bool) -> list[Finding]:
    """As the command and the API give them, with their exchanges."""
    found = await top(connection, app, None) + (await set_aside(connection, app) if everything else [])
    return [await with_exchanges(connection, finding) for finding in found]


async def new_in(
    connection: AsyncConnection, since: float, until: float, app: str | None = None, limit: int | None = 5
) -> list[Finding]:
    """Those that were first found in the period, or came back in it."""
    began = case((findings.c.status == "returned", findings.c.status_time), else_=findings.c.found)
    return await _select(connection, app, limit, _needs_attention, began.between(since, until))


async def grown_since(
    connection: AsyncConnection, app: str, since: float, until: float | None = None, limit: int = 5
) -> list[Growth]:
    """Those whose pace after a time is well above that of the week before it, the largest rise first."""
    until = time.time() if until is None else until
    earliest = await connection.scalar(select(func.min(exchanges.c.time)).where(exchanges.c.app == app))
    start = max(since - 7 * DAY, earliest or since)
    after = (members.c.time >= since) & (members.c.failures > 0)
    query = (
        select(
            members.c.finding_id,
            func.sum(case((after, members.c.failures), else_=0.0)),
            func.sum(case((after, 0.0), else_=members.c.failures)),
        )
        .join(findings)
        .where(findings.c.app == app, members.c.time.between(start, until))
        .group_by(members.c.finding_id)
        .having(func.count(case((after, 1))) >= FEWEST_NEW)
    )
    scale = (until - since) / (since - start) if since > start else 0
    sums = {name: (new, before * scale) for name, new, before in await connection.execute(query)}
    grown = [Growth(found, *sums[found.id]) for found in await top(connection, app, None) if found.id in sums]
    grown = [growth for growth in grown if growth.answers >= GROWTH * growth.expected]
    return sorted(grown, key=lambda growth: growth.expected - growth.answers)[:limit]


async def get(connection: AsyncConnection, finding_id: str) -> Finding | None:
    found = await _select(connection, None, 1, findings.c.id == finding_id)
    return await with_exchanges(connection, found[0]) if found else None


async def with_exchanges(connection: AsyncConnection, finding: Finding) -> Finding:
    """Fills in `examples` and `exchanges`, which the lists leave out."""
    query = select(members.c.exchange_id, members.c.example).where(members.c.finding_id == finding.id)
    rows = (await connection.execute(query.order_by(members.c.time.desc()))).all()
    finding.exchanges = [exchange_id for exchange_id, _ in rows]
    examples = sorted((place, exchange_id) for exchange_id, place in rows if place is not None)
    finding.examples = [exchange_id for _, exchange_id in examples]
    return finding


async def known(connection: AsyncConnection, app: str) -> list[tuple[Finding, str]]:
    """Every finding of an app with its signature. Nobody else changes one until the transaction ends."""
    await state.lock(connection, LOCK)
    rows = await connection.execute(select(findings).where(findings.c.app == app).order_by(findings.c.found))
    return [(await with_exchanges(connection, _finding(row)), row.signature) for row in rows]


async def apps(connection: AsyncConnection, since: float) -> list[str]:
    """Those that have recent exchanges or any finding."""
    recent = select(exchanges.c.app).where(exchanges.c.time >= since)
    return sorted(await connection.scalars(recent.union(select(findings.c.app))))


async def retire(connection: AsyncConnection, app: str) -> None:
    """Marks all of an app's findings as no longer reported, before `put` brings some back."""
    await connection.execute(update(findings).where(findings.c.app == app).values(current=False))


async def put(connection: AsyncConnection, finding: Finding, signature: str, given: Sequence[Member]) -> None:
    """Keeps the name that a person or the judge gave it."""
    values = {name: getattr(finding, name) for name in _COLUMNS}
    figures = msgspec.json.encode({name: getattr(finding, name) for name in _FIGURES}).decode()
    values |= {"figures": figures, "found_title": finding.title, "signature": signature, "size": len(given)}
    saving = upsert(connection, findings).values(values)
    await connection.execute(saving.on_conflict_do_update(index_elements=["id"], set_=values))
    await connection.execute(delete(members).where(members.c.finding_id == finding.id))
    for start in range(0, len(given), 5 * PAGE):
        page = {member.exchange_id: member for member in given[start : start + 5 * PAGE]}
        stored = await connection.scalars(select(exchanges.c.id).where(exchanges.c.id.in_(page)))
        if rows := [{"finding_id": finding.id, **page[name]._asdict()} for name in stored]:
            await connection.execute(insert(members), rows)


async def change(connection: AsyncConnection, finding_id: str, **values: Any) -> None:
    await state.lock(connection, LOCK)
    await connection.execute(update(findings).where(findings.c.id == finding_id).values(values))


async def without_judge_title(connection: AsyncConnection) -> set[str]:
    unnamed = (findings.c.judge_title.is_(None), findings.c.name == "")
    return set(await connection.scalars(select(findings.c.id).where(_needs_attention, *unnamed)))


async def request_search(connection: AsyncConnection) -> None:
    """Has a worker search again within seconds, rather than at its next turn."""
    await state.put(connection, SEARCH_REQUESTED, time.time())


async def erasures(connection: AsyncConnection) -> int:
    """A search during which this changes may have read erased text, and must not be saved."""
    return int(await state.get(connection, ERASURES) or 0)


async def erase(connection: AsyncConnection) -> None:
    """Call it alone, once exchanges have been erased. The next search titles what remains."""
    await connection.execute(delete(findings).where(_is_empty, findings.c.size > 0))
    # The judge may have been shown an exchange that has left the finding since.
    await connection.execute(update(findings).values(judge_title=None))
    lost_members = update(findings).where((_remaining < findings.c.size) | (findings.c.size == 0))
    await connection.execute(lost_members.values(**_WITHOUT_TEXT, signature=""))
    await state.put(connection, ERASURES, await erasures(connection) + 1)
    await request_search(connection)


async def expire(connection: AsyncConnection) -> None:
    """Follows retention. What someone muted or fixed stays without its text, in case it comes back."""
    await state.lock(connection, LOCK)
    await connection.execute(delete(findings).where(_is_empty, findings.c.status == "open"))
    emptied = update(findings).where(_is_empty, findings.c.size > 0)
    await connection.execute(emptied.values(**_WITHOUT_TEXT, size=0, current=False))

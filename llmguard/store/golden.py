"""The golden set and the log of its changes. Both outlive the exchanges that cases came from."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct
from sqlalchemy import Column, Double, Table, Text, delete, func, insert, or_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.datasets import Case, Origin
from llmguard.exchange import Exchange
from llmguard.store import exchanges
from llmguard.store.tables import Serial, metadata, upsert

golden_cases = Table(
    "golden_cases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("request", Text, nullable=False),  # a digest, to catch duplicates
    Column("conversation", Text, nullable=False, index=True),  # a looser one, to point out near ones
    Column("exchange_id", Text, index=True),
    Column("session", Text, index=True),
    Column("user", Text, index=True),
    Column("body", Text, nullable=False),  # the Case as JSON
)

golden_changes = Table(
    "golden_changes",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("case_id", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("by", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("file", Text, nullable=False, server_default=""),
    Column("export_hash", Text, nullable=False, server_default=""),
    Column("old", Text),  # the Case as JSON
    Column("new", Text),
)

_decode = msgspec.json.Decoder(Case).decode


class Entry(Struct, frozen=True):
    case: Case
    request: str
    conversation: str


class Change(Struct, frozen=True):
    time: float
    case_id: str
    action: str  # promoted, added, updated, removed or restored
    by: str
    reason: str
    content: str  # a digest of the case as the change left it
    file: str = ""  # for an import: a digest of the file's path
    export_hash: str = ""  # for an import: that of the row
    # The case before and after. None where there was none, where it was erased, and in changes logged by
    # releases that did not keep it.
    old: Case | None = None
    new: Case | None = None


async def cases(connection: AsyncConnection) -> list[Case]:
    """In the order of their ids, whatever the database's collation, so that exports diff well."""
    bodies = await connection.scalars(select(golden_cases.c.body))
    return sorted(map(_decode, bodies), key=lambda case: case.id)


async def get(connection: AsyncConnection, case_id: str) -> Case | None:
    body = await connection.scalar(select(golden_cases.c.body).where(golden_cases.c.id == case_id))
    return None if body is None else _decode(body)


async def alike(connection: AsyncConnection, conversation: str) -> dict[str, str]:
    """The request digest of each case that has this conversation, by id."""
    query = select(*golden_cases.c["id", "request"]).where(golden_cases.c.conversation == conversation)
    return {row.id: row.request for row in await connection.execute(query.order_by(golden_cases.c.id))}


async def put(connection: AsyncConnection, entries: Sequence[Entry]) -> None:
    rows = [
        {
            "id": entry.case.id,
            "request": entry.request,
            "conversation": entry.conversation,
            "exchange_id": origin.exchange or None,
            "session": origin.session or None,
            "user": origin.user or None,
            "body": _body(entry.case),
        }
        for entry in entries
        for origin in [entry.case.origin or Origin()]
    ]
    adding = upsert(connection, golden_cases)
    replaced = {column.name: column for column in adding.excluded}
    await connection.execute(adding.on_conflict_do_update(index_elements=["id"], set_=replaced), rows)


async def remove(connection: AsyncConnection, case_id: str) -> None:
    await connection.execute(delete(golden_cases).where(golden_cases.c.id == case_id))


async def came_from(
    connection: AsyncConnection,
    ids: Collection[str] = (),
    users: Collection[str] = (),
    sessions: Collection[str] = (),
) -> list[str]:
    """The ids of the cases promoted from these exchanges, or from those of these hashed users or sessions."""
    c = golden_cases.c
    origin = or_(c.exchange_id.in_(ids), c.user.in_(users), c.session.in_(sessions))
    return sorted(await connection.scalars(select(c.id).where(origin)))


async def log(connection: AsyncConnection, made: Sequence[Change]) -> None:
    rows = [
        msgspec.structs.asdict(change) | {"old": _body(change.old), "new": _body(change.new)}
        for change in made
    ]
    await connection.execute(insert(golden_changes), rows)


def _body(case: Case | None) -> str | None:
    return None if case is None else msgspec.json.encode(case).decode()


async def changes(
    connection: AsyncConnection,
    limit: int | None = None,
    *,
    case_id: str | None = None,
    skip: int = 0,
    values: bool = False,
) -> list[Change]:
    """The newest first. `old` and `new` are read only with `values`."""
    c = golden_changes.c
    names = [name for name in Change.__struct_fields__ if values or name not in ("old", "new")]
    query = select(*c[tuple(names)]).order_by(c.seq.desc()).offset(skip).limit(limit)
    if case_id is not None:
        query = query.where(c.case_id == case_id)
    found = []
    for row in (await connection.execute(query)).mappings():
        bodies = {name: _decode(row[name]) for name in ("old", "new") if row.get(name)}
        found.append(Change(**{**row, **bodies}))
    return found


async def erase_values(connection: AsyncConnection, case_id: str) -> None:
    """The log still says who changed the case, when and why."""
    erasing = update(golden_changes).where(golden_changes.c.case_id == case_id)
    await connection.execute(erasing.values(old=None, new=None))


async def erase_values_from(
    connection: AsyncConnection,
    ids: Collection[str],
    users: Collection[str],
    sessions: Collection[str],
    before: float | None,
) -> None:
    """Erases the logged values of the cases promoted from the exchanges that `llmguard erase` selects."""

    def selected(origin: Origin) -> bool:
        named = origin.exchange in ids or origin.user in users or origin.session in sessions
        return (named or not (ids or users or sessions)) and (before is None or origin.time < before)

    logged = await changes(connection, values=True)
    cases = (case for change in logged for case in (change.old, change.new) if case)
    for case_id in {case.id for case in cases if case.origin and selected(case.origin)}:
        await erase_values(connection, case_id)


async def traffic_sample(connection: AsyncConnection, size: int) -> list[Exchange]:
    """Randomly stored exchanges, spread evenly over the store from the newest back, without their scores."""
    c = exchanges.exchanges.c
    first = await connection.scalar(select(func.min(c.seq))) or 0
    last = await connection.scalar(select(func.max(c.seq))) or 0
    places = range(last, first - 1, -((last - first) // size + 1))
    query = select(c.body).where(c.seq.in_(places), c.probability > 0).order_by(c.seq.desc())
    return [msgspec.json.decode(body, type=Exchange) for body in await connection.scalars(query)]

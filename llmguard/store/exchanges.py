"""Stored exchanges and their scores."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from typing import Any

import msgspec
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
    bindparam,
    delete,
    exists,
    select,
    update,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.store import conversation_rows, messages, placeholders
from llmguard.store.locks import hold_each
from llmguard.store.tables import Serial, metadata, replacing, upsert

PAGE = 200
READ_ATTEMPTS = 3

exchanges = Table(
    "exchanges",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("time", Double, nullable=False, index=True),
    Column("app", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("prompt", Text, nullable=False),
    Column("session", Text, index=True),
    Column("user", Text, index=True),
    Column("response_id", Text, index=True),
    Column("probability", Double),
    Column(
        "body", Text, nullable=False
    ),  # the Exchange as JSON, with its checks' scores, or what is not shared
    Column("conversation", Text, nullable=False, server_default="", index=True),
    Column("trace", Text, index=True),
    Column("digests", Text),  # of its rows in `messages`; NULL if the body is the whole exchange
)

# Scores that arrive later, and a copy of each failed check so that failures can be searched.
scores = Table(
    "scores",
    metadata,
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True),
    Column("source", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("reviewer", Text, primary_key=True),  # empty unless a human scored
    Column("time", Double, nullable=False),  # of the exchange
    Column("status", Text, nullable=False),
    Column("value", Double),
    Column("passed", Boolean),
    Column("reason", Text),
    Column("version", Text, nullable=False),
    Column("judge", Text, nullable=False),
    Column("scale_low", Integer),
    Column("scale_high", Integer),
    Column("quotes", Text),  # a JSON list
    Column("weight", Double),  # exchanges that it stands for; NULL keeps it out of every estimate
)

_decode = msgspec.json.Decoder(Exchange).decode


def _score_row(exchange: Exchange, score: Score, weight: float | None) -> dict[str, Any]:
    row = msgspec.structs.asdict(score)
    row["scale_low"], row["scale_high"] = row.pop("scale") or (None, None)
    row["quotes"] = msgspec.json.encode(score.quotes).decode() if score.quotes else None
    reviewer = score.judge if score.source == "human" else ""
    return row | {"exchange_id": exchange.id, "reviewer": reviewer, "time": exchange.time, "weight": weight}


def score_from(row: Row[Any]) -> Score:
    scale = None if row.scale_low is None else (row.scale_low, row.scale_high)
    quotes = msgspec.json.decode(row.quotes, type=tuple[str, ...]) if row.quotes else ()
    verdict = (row.status, row.value, row.passed, row.reason)
    return Score(row.name, row.source, *verdict, row.version, row.judge, scale, quotes)


def _text_columns(exchange: Exchange, shared: dict[messages.Key, bytes] | None) -> dict[str, str | None]:
    """With `shared`, what a conversation repeats goes there and not in the body."""
    rest, digests = (exchange, None) if shared is None else messages.split(exchange, shared)
    return {"body": msgspec.json.encode(rest).decode(), "digests": digests}


def _row(exchange: Exchange, shared: dict[messages.Key, bytes]) -> dict[str, Any]:
    return {
        "id": exchange.id,
        "time": exchange.time,
        "app": exchange.app,
        "model": exchange.model,
        "prompt": exchange.prompt,
        "session": exchange.session or None,
        "user": exchange.user or None,
        "response_id": exchange.response_id or None,
        "probability": exchange.probability,
        "conversation": exchange.conversation,
        "trace": exchange.traceparent[3:35] or None,
    } | _text_columns(exchange, None if exchange.conversation == exchange.id else shared)


async def add(connection: AsyncConnection, batch: Sequence[Exchange]) -> list[Exchange]:
    """Store exchanges that are already redacted, and return those that were not there before."""
    for exchange in batch:
        exchange.conversation = exchange.conversation or exchange.id
    await hold_each(connection, {exchange.conversation for exchange in batch})
    unique = {exchange.id: exchange for exchange in batch}
    present = set(await connection.scalars(select(exchanges.c.id).where(exchanges.c.id.in_(unique))))
    shared: dict[messages.Key, bytes] = {}
    if not (rows := [_row(exchange, shared) for exchange in unique.values() if exchange.id not in present]):
        return []
    insert = upsert(connection, exchanges).on_conflict_do_nothing().returning(exchanges.c.id)
    new_ids = set((await connection.execute(insert, rows)).scalars())
    added = [exchange for exchange in unique.values() if exchange.id in new_ids]
    await messages.add(connection, shared)
    if continued := await conversation_rows.include(connection, added):
        await _share_first_calls(connection, continued)
    failures = [
        _score_row(exchange, score, 1 / exchange.probability if exchange.probability else None)
        for exchange in added
        for score in exchange.scores
        if score.passed is False and score.source == "check"
    ]
    if failures:
        await connection.execute(upsert(connection, scores).on_conflict_do_nothing(), failures)
    return added


async def put_scores(
    connection: AsyncConnection, exchange: Exchange, given: Sequence[Score], weight: float | None
) -> None:
    """Each replaces the earlier score of the same name from the same source (and reviewer), if any."""
    await connection.execute(
        replacing(connection, scores), [_score_row(exchange, score, weight) for score in given]
    )


async def _read(connection: AsyncConnection, *conditions: ColumnElement[bool]) -> dict[str, Exchange]:
    """As they were stored, without later scores. Exchanges of one conversation share Message objects."""
    query = select(*exchanges.c["conversation", "body", "digests"]).where(*conditions)
    for _ in range(READ_ATTEMPTS):  # a message may be rewritten between the two queries
        rows = (await connection.execute(query)).all()
        shared = await messages.of(connection, {row.conversation for row in rows if row.digests})
        found, is_whole = {}, True
        for conversation, body, digests in rows:
            exchange = _decode(body)
            exchange.conversation = conversation
            is_whole &= not digests or shared.join(exchange, digests)
            found[exchange.id] = exchange
        if is_whole:
            break
    return found


async def matching(connection: AsyncConnection, condition: ColumnElement[bool]) -> dict[str, Exchange]:
    """The exchanges that meet the condition, with all their scores, by id."""
    found = await _read(connection, condition)
    ids = select(exchanges.c.id).where(condition)
    later = select(scores).where(scores.c.exchange_id.in_(ids), scores.c.source != "check")
    for row in await connection.execute(later.order_by(*scores.primary_key)):
        if row.exchange_id in found:
            found[row.exchange_id].scores.append(score_from(row))
    return found


async def get_many(connection: AsyncConnection, ids: Collection[str]) -> dict[str, Exchange]:
    """The exchanges that exist, with all their scores, by id. Meant for a page of ids at a time."""
    return await matching(connection, exchanges.c.id.in_(ids))


def mentions(test: Callable[[Column[str]], ColumnElement[bool]]) -> ColumnElement[bool]:
    """Whether the test holds for some of an exchange's JSON, or for that of its conversation's messages."""
    shared = messages.messages.c
    in_shared = exists().where(shared.conversation == exchanges.c.conversation, test(shared.body))
    own = exchanges.c.digests.contains(shared.digest)
    return test(exchanges.c.body) | (
        exchanges.c.digests.is_not(None) & in_shared.where(own).correlate(exchanges)
    )


async def _share_first_calls(connection: AsyncConnection, continued: Collection[str]) -> None:
    """A lone call keeps its messages in its body, until a second call joins it."""
    first_calls = await _read(connection, exchanges.c.id.in_(continued), exchanges.c.digests.is_(None))
    await _write_texts(connection, first_calls.values())


async def _write_texts(connection: AsyncConnection, changed: Collection[Exchange]) -> None:
    shared: dict[messages.Key, bytes] = {}
    if rows := [_text_columns(exchange, shared) | {"named": exchange.id} for exchange in changed]:
        await connection.execute(update(exchanges).where(exchanges.c.id == bindparam("named")), rows)
        await messages.add(connection, shared)


async def rewrite(connection: AsyncConnection, changed: Sequence[Exchange]) -> None:
    """Replaces the text of stored exchanges and their scores. The caller holds their conversations' locks."""
    if not changed:
        return
    await _write_texts(connection, [_without_later_scores(exchange) for exchange in changed])
    await _drop_unused_messages(connection, {exchange.conversation for exchange in changed})
    keys = [column.name for column in scores.primary_key]
    rows = [_score_row(e, score, None) for e in changed for score in e.scores if score.reason or score.quotes]
    if texts := [
        {f"key_{key}": row[key] for key in keys} | {n: row[n] for n in ("reason", "quotes")} for row in rows
    ]:
        await connection.execute(
            update(scores).where(*(scores.c[k] == bindparam(f"key_{k}") for k in keys)), texts
        )


def _without_later_scores(exchange: Exchange) -> Exchange:
    return msgspec.structs.replace(exchange, scores=[s for s in exchange.scores if s.source == "check"])


async def _drop_unused_messages(connection: AsyncConnection, ids: Collection[str]) -> None:
    query = select(*exchanges.c["conversation", "digests"]).where(exchanges.c.conversation.in_(ids))
    rows = await connection.execute(query.where(exchanges.c.digests.is_not(None)))
    used = {(conversation, digest) for conversation, digests in rows for digest in digests.split()}
    await messages.keep_only(connection, ids, used)


async def remove(connection: AsyncConnection, ids: Collection[str]) -> list[Row[Any]]:
    """Deletes exchanges and all that only they needed. Gives each one's `id` and `response_id`.

    The deletion cascades into most tables, so the transaction must be the only one that writes.
    """
    deleting = delete(exchanges).where(exchanges.c.id.in_(ids))
    rows = list(
        await connection.execute(deleting.returning(*exchanges.c["id", "response_id", "conversation"]))
    )
    affected = {row.conversation for row in rows}
    await _drop_unused_messages(connection, affected)
    await placeholders.erase(connection, affected)
    summaries = conversation_rows.conversations
    await connection.execute(delete(summaries).where(summaries.c.id.in_(affected)))
    left = await connection.scalars(select(exchanges.c.body).where(exchanges.c.conversation.in_(affected)))
    await conversation_rows.include(connection, map(_decode, left))
    return rows


async def get(connection: AsyncConnection, exchange_id: str) -> Exchange | None:
    return (await get_many(connection, [exchange_id])).get(exchange_id)


async def scan(connection: AsyncConnection, *conditions: ColumnElement[bool]) -> AsyncIterator[Exchange]:
    """Every exchange that meets the conditions, in the order stored, a page in memory at a time."""
    # A condition that has an index may make the database sort all its matches each time, so ask for many.
    query = select(exchanges.c.seq, exchanges.c.id).where(*conditions).order_by(exchanges.c.seq)
    last = 0
    while rows := (await connection.execute(query.where(exchanges.c.seq > last).limit(100 * PAGE))).all():
        for start in range(0, len(rows), PAGE):
            ids = [row.id for row in rows[start : start + PAGE]]
            found = await get_many(connection, ids)
            for exchange_id in filter(found.__contains__, ids):
                yield found[exchange_id]
        last = rows[-1].seq

"""Finds stored exchanges, newest first, within a time limit however many there are.

A search walks one index a stretch at a time and tests the other conditions on each row. When its time is
up, it says where it stopped, and the next search goes on from there.
"""

import re
import time
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from sqlalchemy import (
    Column,
    ColumnElement,
    FromClause,
    Index,
    Select,
    and_,
    case,
    exists,
    func,
    or_,
    select,
    true,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Choice, Exchange, Message
from llmguard.store.exchanges import exchanges, get_many, scores

SECONDS = 0.09
FIRST_STRETCH = 200
LONGEST_STRETCH = 800  # any one may be the first to leave the cache for the disk
MOST_CHOICES = 200
ANY_CHECK = "any"

Index(None, exchanges.c.app, exchanges.c.time)
Index(None, exchanges.c.model, exchanges.c.time)
Index(None, exchanges.c.prompt, exchanges.c.time)
# With `source` first, SQLite would read all of a source's scores in joins that should go by exchange.
Index(None, scores.c.name, scores.c.source, scores.c.time)

Condition = ColumnElement[bool]


class Filter(Struct, kw_only=True):
    q: Annotated[str, Meta(max_length=300)] = ""  # words and "quoted phrases", all of which must occur
    since: float | None = None
    until: float | None = None
    app: str = ""
    model: str = ""
    prompt: str = ""
    check: str = ""  # one that failed, or ANY_CHECK
    source: Literal["", "judge", "human", "user"] = ""
    criterion: str = ""
    min_score: float | None = None  # on the score's own scale
    max_score: float | None = None

    @property
    def terms(self) -> list[str]:
        return [phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', self.q)]


class Place(NamedTuple):
    """A search goes on with the exchanges that sort before this time and id."""

    time: float
    id: str = ""


class Found(NamedTuple):
    exchanges: list[Exchange]
    more: Place | None  # None once every stored exchange has been looked at


class _Walk(NamedTuple):
    """An index that is ordered by time: its conditions, and its table's time and exchange id."""

    time: ColumnElement[float]
    id: ColumnElement[str]
    within: list[Condition]
    tests: list[Condition]


def _score_named(table: FromClause, wanted: Filter) -> list[Condition]:
    source = wanted.source or "judge"
    name = wanted.criterion or ("feedback" if source == "user" else "overall")
    return [table.c.source == source, table.c.name == name]


def _score_in_range(table: FromClause, wanted: Filter) -> list[Condition]:
    low, high = func.coalesce(table.c.scale_low, 0), func.coalesce(table.c.scale_high, 1)
    points, rounding = low + table.c.value * (high - low), 1e-9
    at_least = [] if wanted.min_score is None else [points >= wanted.min_score - rounding]
    return at_least + ([] if wanted.max_score is None else [points <= wanted.max_score + rounding])


def _holds(term: str, dialect: str) -> Condition:
    """True of a few more rows than it should be, since the body's JSON has field names in it too."""
    # SQLite's LIKE ignores case in ASCII alone, so other scripts are tried in each usual spelling.
    spellings = (
        {term} if term.isascii() else {term, term.lower(), term.upper(), term.title(), term.capitalize()}
    )
    contains = exchanges.c.body.contains if dialect == "sqlite" else exchanges.c.body.icontains
    return or_(*(contains(msgspec.json.encode(s).decode()[1:-1], autoescape=True) for s in spellings))


def _plan(wanted: Filter, dialect: str) -> _Walk:
    labels = {"prompt": wanted.prompt, "model": wanted.model, "app": wanted.app}
    labelled = [exchanges.c[name] == value for name, value in labels.items() if value]
    worded = [_holds(term, dialect) for term in wanted.terms]
    by_score = wanted.source or wanted.criterion or (wanted.min_score, wanted.max_score) != (None, None)
    other = scores.alias()

    def has(exchange_id: ColumnElement[str], *conditions: Condition) -> Condition:
        return exists().where(other.c.exchange_id == exchange_id, *conditions)

    if wanted.check not in ("", ANY_CHECK):
        within = [scores.c.source == "check", scores.c.name == wanted.check]
        scored = [*_score_named(other, wanted), *_score_in_range(other, wanted)]
        tests = [has(scores.c.exchange_id, *scored)] if by_score else []
    elif by_score:
        within, tests = _score_named(scores, wanted), _score_in_range(scores, wanted)
        tests += [has(scores.c.exchange_id, other.c.source == "check")] if wanted.check else []
    else:
        failed = [has(exchanges.c.id, other.c.source == "check")] if wanted.check else []
        return _Walk(exchanges.c.time, exchanges.c.id, labelled[:1], labelled[1:] + failed + worded)
    if labelled or worded:
        tests.append(exists().where(exchanges.c.id == scores.c.exchange_id, _unindexed(labelled + worded)))
    return _Walk(scores.c.time, scores.c.exchange_id, within, tests)


def _unindexed(tests: list[Condition]) -> Condition:
    """Hides conditions from the planner, which might otherwise read an index that has no bound."""
    return case((and_(true(), *tests), 1), else_=0) == 1


def _texts(exchange: Exchange) -> Iterator[str]:
    yield from (*exchange.tags, *exchange.context)
    for message in exchange.messages:
        yield from (message.content, *message.documents)
    for choice in exchange.choices:
        yield from (choice.text, choice.reasoning, choice.refusal, choice.transcript)
    turns: list[Message | Choice] = [*exchange.messages, *exchange.choices]
    for turn in turns:
        for call in turn.tool_calls:
            yield from (call.name, str(call.arguments))


def _says(exchange: Exchange, terms: list[str]) -> bool:
    text = "\n".join(_texts(exchange)).lower() if terms else ""
    return all(term.lower() in text for term in terms)


async def find(connection: AsyncConnection, wanted: Filter, limit: int, start: Place | None = None) -> Found:
    """Up to `limit` matches. There are fewer, with `more` set, when the time ran out first."""
    deadline = time.monotonic() + SECONDS
    if wanted.q and start is None and (named := await _with_id(connection, wanted.q.strip(), limit)):
        return Found(named, None)

    walk = _plan(wanted, connection.dialect.name)
    period = [] if wanted.since is None else [walk.time >= wanted.since]
    place = start or Place(float("inf") if wanted.until is None else wanted.until)
    matches: list[Exchange] = []
    stretch = FIRST_STRETCH
    while True:
        began = time.monotonic()
        earlier = select(walk.time).where(*walk.within, *period, walk.time < place.time)
        floor = await connection.scalar(earlier.order_by(walk.time.desc()).offset(stretch).limit(1))
        tests = [(walk.time < place.time) | (walk.id < place.id), *walk.tests]
        query = select(walk.time, walk.id).where(*walk.within, walk.time <= place.time, _unindexed(tests))
        query = query.where(*(period if floor is None else [walk.time >= floor]))
        rows = await connection.execute(query.order_by(walk.time.desc(), walk.id.desc()).limit(limit + 1))
        places = [Place(*row) for row in rows]
        loaded = await get_many(connection, [candidate.id for candidate in places]) if places else {}
        for candidate in dict.fromkeys(places):  # two reviewers of one exchange are two rows
            if candidate.id in loaded and _says(loaded[candidate.id], wanted.terms):
                if len(matches) == limit:
                    return Found(matches, place)
                matches.append(loaded[candidate.id])
            place = candidate
        if len(places) <= limit:
            if floor is None:
                return Found(matches, None)
            place = Place(floor)
        now = time.monotonic()
        if now > deadline:
            return Found(matches, place)
        if len(places) <= limit and now - began < SECONDS / 8:
            stretch = min(2 * stretch, LONGEST_STRETCH)


async def _with_id(connection: AsyncConnection, given: str, limit: int) -> list[Exchange]:
    query = select(exchanges.c.id).where((exchanges.c.id == given) | (exchanges.c.response_id == given))
    ids = (await connection.scalars(query.limit(limit))).all()
    return list((await get_many(connection, ids)).values()) if ids else []


def _distinct(column: Column[Any]) -> Select[Any]:
    """Hops along an index from each value to the next, where DISTINCT would read all of it."""

    def first_after(value: Any) -> Any:
        return select(column).where(column > value).order_by(column).limit(1).scalar_subquery()

    hops = select(first_after("").label("value")).cte(recursive=True)
    hops = hops.union_all(select(first_after(hops.c.value)).where(hops.c.value.is_not(None)))
    return select(hops.c.value).where(hops.c.value.is_not(None)).limit(MOST_CHOICES)


async def choices(connection: AsyncConnection) -> dict[str, list[str]]:
    """The values that each filter can take."""
    queries = {name: _distinct(exchanges.c[name]) for name in ("app", "model", "prompt")}
    names = _distinct(scores.c.name).subquery()
    for field, source in (("check", "check"), ("criterion", "judge")):
        given = select(scores.c.time).where(scores.c.name == names.c.value, scores.c.source == source)
        first = given.order_by(scores.c.time).limit(1).scalar_subquery()
        queries[field] = select(names).where(first.is_not(None))
    return {field: list(await connection.scalars(query)) for field, query in queries.items()}

"""Finds stored exchanges, newest first, within a time limit however many there are."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from sqlalchemy import Column, ColumnElement, FromClause, Index, Select, exists, func, or_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.store import terms
from llmguard.store.assignments import hidden_from
from llmguard.store.exchanges import exchanges, get_many, mentions, scores
from llmguard.store.reviews import members
from llmguard.store.walk import LONGEST_STRETCH, NEWEST, Condition, Place, Walk, distinct, unindexed
from llmguard.tool_results import SIGNAL_PREFIX

COUNTED_WITH_TEXT = 200
COUNTING_SHARE = 1 / 3  # of the time for a search, which the same page also makes
MOST_CHOICES = 200
ANY_CHECK = "any"
_ID_START = re.compile(r"[0-9a-f]{8,}")  # too long to be a word or a number by chance

Index(None, exchanges.c.app, exchanges.c.time)
Index(None, exchanges.c.model, exchanges.c.time)
Index(None, exchanges.c.prompt, exchanges.c.time)
# With `source` first, SQLite would read all of a source's scores in joins that should go by exchange.
Index(None, scores.c.name, scores.c.source, scores.c.time)


class Filter(Struct, kw_only=True):
    q: Annotated[str, Meta(max_length=300)] = ""  # words and "quoted phrases", all of which must occur
    since: float | None = None
    until: float | None = None
    app: str = ""
    model: str = ""
    prompt: str = ""
    tag: str = ""
    group: Annotated[int, Meta(ge=0, lt=2**62)] | None = None  # an item of the review queue
    check: str = ""  # one that failed, or ANY_CHECK
    source: Literal["", "judge", "human", "user"] = ""
    criterion: str = ""
    min_score: float | None = None  # on the score's own scale
    max_score: float | None = None

    @property
    def by_score(self) -> bool:
        return bool(self.source or self.criterion) or (self.min_score, self.max_score) != (None, None)

    @property
    def reads_text(self) -> bool:
        """If so, SQL only narrows the candidates down, and `keeps` decides."""
        return bool(self.q or self.tag)

    @property
    def start(self) -> Place:
        return NEWEST if self.until is None else Place(self.until)

    def keeps(self, exchange: Exchange) -> bool:
        return self.tag in ("", *exchange.tags) and terms.all_in(exchange, terms.parse(self.q))


class Found(NamedTuple):
    exchanges: list[Exchange]
    more: Place | None  # None once every stored exchange has been looked at


class Count(NamedTuple):
    stored: int = 0
    traffic: float = 0.0  # the exchanges that those stand for, once the sampling is undone
    more: Place | None = None  # as in Found


async def _names_asked_for(connection: AsyncConnection, wanted: Filter) -> Sequence[str]:
    if wanted.criterion or wanted.source != "human":
        return [wanted.criterion or ("feedback" if wanted.source == "user" else "overall")]
    return (await connection.scalars(distinct(scores.c.name))).all()  # an audit may ask about any criterion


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
    escaped = [msgspec.json.encode(spelling).decode()[1:-1] for spelling in spellings]

    def is_in(column: Column[str]) -> Condition:
        contains = column.contains if dialect == "sqlite" else column.icontains
        return or_(*(contains(spelling, autoescape=True) for spelling in escaped))

    return mentions(is_in)


async def _plan(connection: AsyncConnection, wanted: Filter, blinded: str | None) -> Walk:
    labels = {"prompt": wanted.prompt, "model": wanted.model, "app": wanted.app}
    labelled = [exchanges.c[name] == value for name, value in labels.items() if value]
    fragments = [*terms.fragments(terms.parse(wanted.q)), wanted.tag]
    worded = [_holds(fragment, connection.dialect.name) for fragment in fragments if fragment]
    names = await _names_asked_for(connection, wanted)
    other = scores.alias()

    def has(exchange_id: ColumnElement[str], *conditions: Condition) -> Condition:
        return exists().where(other.c.exchange_id == exchange_id, *conditions)

    def scored(table: FromClause) -> tuple[list[Condition], list[Condition]]:
        tests = _score_in_range(table, wanted)
        if blinded is not None and wanted.source != "user":
            tests.append(~hidden_from(blinded, table.c.exchange_id))
        return [table.c.source == (wanted.source or "judge"), table.c.name.in_(names)], tests

    def of_exchanges(within: list[Condition], tests: list[Condition]) -> Walk:
        return Walk(exchanges.c.time, exchanges.c.id, within, tests, wanted.since)

    also_scored = [*chain(*scored(other))]
    failed = [
        other.c.source == "check",
        # A tool's error is not the answer's failure, so it is found only by name.
        ~other.c.name.startswith(SIGNAL_PREFIX)
        if wanted.check == ANY_CHECK
        else other.c.name == wanted.check,
    ]
    if wanted.group is not None:
        group = select(members.c.exchange_id).where(members.c.item_id == wanted.group)
        tests = [has(exchanges.c.id, *failed)] if wanted.check else []
        tests += [has(exchanges.c.id, *also_scored)] if wanted.by_score else []
        return of_exchanges([exchanges.c.id.in_(group)], tests + labelled + worded)
    if wanted.check not in ("", ANY_CHECK):
        within = [scores.c.source == "check", scores.c.name == wanted.check]
        tests = [has(scores.c.exchange_id, *also_scored)] if wanted.by_score else []
    elif wanted.by_score:
        within, tests = scored(scores)
        tests += [has(scores.c.exchange_id, *failed)] if wanted.check else []
    else:
        tests = [has(exchanges.c.id, *failed)] if wanted.check else []
        return of_exchanges(labelled[:1], labelled[1:] + tests + worded)
    if labelled or worded:
        tests.append(exists().where(exchanges.c.id == scores.c.exchange_id, unindexed(labelled + worded)))
    return Walk(scores.c.time, scores.c.exchange_id, within, tests, wanted.since)


async def find(
    connection: AsyncConnection,
    wanted: Filter,
    limit: int,
    start: Place | None = None,
    blinded: str | None = None,
) -> Found:
    """Up to `limit` matches. There are fewer, with `more` set, when the time ran out first.

    Scores that are hidden from the reviewer `blinded` match nothing.
    """
    if start is None and (named := await _with_id(connection, wanted.q.strip(), limit)):
        return Found(named, None)
    matches: list[Exchange] = []
    walk, reached = await _plan(connection, wanted, blinded), start
    async for places, more in walk.matches(connection, start or wanted.start, limit + 1):
        loaded = await get_many(connection, [place.id for place in places]) if places else {}
        for place in places:
            if place.id in loaded and wanted.keeps(loaded[place.id]):
                if len(matches) == limit:
                    return Found(matches, reached)
                matches.append(loaded[place.id])
            reached = place
        reached = more
    return Found(matches, reached)


async def count(
    connection: AsyncConnection, wanted: Filter, start: Place | None = None, blinded: str | None = None
) -> Count:
    """Counts the matches, as far back as the time allows."""
    walk, found = await _plan(connection, wanted, blinded), Count()
    most = COUNTED_WITH_TEXT if wanted.reads_text else LONGEST_STRETCH
    async for places, more in walk.matches(connection, start or wanted.start, most, COUNTING_SHARE):
        ids = [place.id for place in places]
        if wanted.reads_text:
            chances = [e.probability for e in (await get_many(connection, ids)).values() if wanted.keeps(e)]
        else:
            chances = list(
                await connection.scalars(select(exchanges.c.probability).where(exchanges.c.id.in_(ids)))
            )
        traffic = sum(1 / chance for chance in chances if chance)
        found = Count(found.stored + len(chances), found.traffic + traffic, more)
    return found


async def _with_id(connection: AsyncConnection, given: str, limit: int) -> list[Exchange]:
    """The exchanges that have this id or response id, or the few whose ids start so."""
    if not given:
        return []
    named = select(exchanges.c.id).where((exchanges.c.id == given) | (exchanges.c.response_id == given))
    ids = (await connection.scalars(named.limit(limit))).all()
    if not ids and _ID_START.fullmatch(start := given.lower()):
        near = exchanges.c.id.between(start, f"{start}g")  # a range uses the index, whatever the collation
        begun = select(exchanges.c.id).where(near, exchanges.c.id.startswith(start)).limit(limit + 1)
        ids = (await connection.scalars(begun)).all()
    return list((await get_many(connection, ids)).values()) if 0 < len(ids) <= limit else []


def score_names(source: str) -> Select[Any]:
    names = distinct(scores.c.name).subquery()
    given = select(scores.c.time).where(scores.c.name == names.c.value, scores.c.source == source)
    return select(names).where(given.order_by(scores.c.time).limit(1).scalar_subquery().is_not(None))


async def choices(connection: AsyncConnection) -> dict[str, list[str]]:
    """The values that each filter can take."""
    queries = {name: distinct(exchanges.c[name]) for name in ("app", "model", "prompt")}
    queries |= {"check": score_names("check"), "criterion": score_names("judge")}
    return {
        field: list(await connection.scalars(query.limit(MOST_CHOICES))) for field, query in queries.items()
    }

"""Searches a table, newest first, within a time limit however many rows it has.

A search walks one index a stretch at a time and tests the other conditions on each row. When its time is
up, it says where it stopped, and the next search goes on from there.
"""

import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Select, and_, case, select, text, true
from sqlalchemy.ext.asyncio import AsyncConnection

SECONDS = 0.09
FIRST_STRETCH = 200
LONGEST_STRETCH = 800  # any one may be the first to leave the cache for the disk

_SHORT_QUERIES = text("SELECT set_config('jit', 'off', true), set_config('enable_bitmapscan', 'off', true)")

Condition = ColumnElement[bool]


class Place(NamedTuple):
    """A search goes on with the rows that sort before this time and id."""

    time: float
    id: str = ""


NEWEST = Place(float("inf"))


class Walk(NamedTuple):
    """An index that is ordered by time: its table's time and id, its own conditions, and the others."""

    time: ColumnElement[float]
    id: ColumnElement[str]
    within: list[Condition]
    tests: list[Condition]
    since: float | None = None

    async def matches(
        self, connection: AsyncConnection, start: Place, most: int, share_of_time: float = 1
    ) -> AsyncIterator[tuple[list[Place], Place | None]]:
        """Up to `most` at a time, each time with the place to go on from. That is None at the table's end."""
        deadline = time.monotonic() + share_of_time * SECONDS
        await plan_for_short_queries(connection)
        period = [] if self.since is None else [self.time >= self.since]
        place: Place | None = start
        stretch = FIRST_STRETCH
        while place:
            began = time.monotonic()
            earlier = select(self.time).where(*self.within, *period, self.time < place.time)
            floor = await connection.scalar(earlier.order_by(self.time.desc()).offset(stretch).limit(1))
            tests = [(self.time < place.time) | (self.id < place.id), *self.tests]
            query = select(self.time, self.id).where(*self.within, self.time <= place.time, unindexed(tests))
            query = query.where(*(period if floor is None else [self.time >= floor]))
            rows = await connection.execute(query.order_by(self.time.desc(), self.id.desc()).limit(most))
            places = [Place(*row) for row in rows]
            if len(places) == most:
                place = places[-1]
            else:
                place = None if floor is None else Place(floor)
                if time.monotonic() - began < SECONDS / 8:
                    stretch = min(2 * stretch, LONGEST_STRETCH)
            yield list(dict.fromkeys(places)), place  # two reviewers of one exchange are two rows
            if time.monotonic() > deadline:
                return


async def plan_for_short_queries(connection: AsyncConnection) -> None:
    """For the rest of the transaction. PostgreSQL misjudges how many rows these queries read.

    It would spend half a second compiling one, or gather and sort every match to get the newest few.
    """
    if connection.dialect.name == "postgresql":
        await connection.execute(_SHORT_QUERIES)


def unindexed(tests: list[Condition]) -> Condition:
    """Hides conditions from the planner, which might otherwise read an index that has no bound."""
    return case((and_(true(), *tests), 1), else_=0) == 1


def distinct(column: Column[Any]) -> Select[Any]:
    """Hops along an index from each value to the next, where DISTINCT would read all of it."""

    def first_after(value: Any) -> Any:
        return select(column).where(column > value).order_by(column).limit(1).scalar_subquery()

    hops = select(first_after("").label("value")).cte(recursive=True)
    hops = hops.union_all(select(first_after(hops.c.value)).where(hops.c.value.is_not(None)))
    return select(hops.c.value).where(hops.c.value.is_not(None))

import time

import pytest
from typer import BadParameter

from llmguard.cli.filters import parse_moment
from llmguard.score import Score
from llmguard.store import exchanges
from llmguard.store.filters import ExchangeFilter
from tests.support.exchanges import make_exchange
from tests.support.stores import put


async def test_each_filter_narrows_the_exchanges(store):
    refused = Score("refusal", "check", "scored", 0.0, False, "It refused.")
    await put(
        store,
        [
            make_exchange(id="a", app="support", time=10, tags=("beta", "eu"), scores=[refused]),
            make_exchange(id="b", time=20, tags=("Beta",), model="gpt-4o-0806", requested_model="gpt-4o"),
            make_exchange(id="c", time=30, question='"tags":["beta"]'),
        ],
    )
    for fields, expected in [
        ({}, "abc"),
        ({"app": "support"}, "a"),
        ({"model": "gpt-4o"}, "b"),
        ({"model": "gpt-4o-0806"}, "b"),
        ({"tags": ("beta",)}, "a"),
        ({"tags": ("beta", "eu")}, "a"),
        ({"tags": ("beta", "us")}, ""),
        ({"since": 20}, "bc"),
        ({"since": 20, "until": 30}, "b"),
        ({"check": "refusal"}, "a"),
        ({"check": "any"}, "a"),
        ({"check": "json"}, ""),
    ]:
        async with store.read() as connection:
            conditions = ExchangeFilter(**fields).conditions(connection.dialect.name)
            found = [exchange.id async for exchange in exchanges.scan(connection, *conditions)]
        assert "".join(found) == expected, fields


def test_a_moment_is_an_age_or_a_date():
    assert parse_moment("7d") == pytest.approx(time.time() - 7 * 86400, abs=60)
    for text in ("2027-01-01", "2027-01-01 00:00 UTC", "2027-01-01T01:00+01:00", "20270101", "1798761600"):
        assert parse_moment(text) == 1798761600
    with pytest.raises(BadParameter, match="such as"):
        parse_moment("last week")

import time

import pytest

from llmguard.llm.spend import Spend
from llmguard.periods import DAY
from llmguard.stats.estimate import Sums
from llmguard.store import budget, exchanges, findings, rollups
from llmguard.store.findings import Finding
from llmguard.store.rollups import Series
from tests.support.exchanges import make_exchange
from tests.support.incidents import make_alarm, raise_alarms
from tests.support.servers import run_cli

TITLE = "<script>card</script> | [fee](https://example.com) @team"


def check(days_ago, name, failed, count=1_000):
    passed = count - failed
    sums = Sums(count, count, passed, count, passed, passed, failed)
    return time.time() - days_ago * DAY, Series("check", name, "1", "support", "model", "v1"), sums


@pytest.fixture
async def fortnight(store):
    now = time.time()
    async with store.write() as connection:
        weeks = {"refusal": (20, 140), "links": (100, 10), "json": (20, 22), "empty": (0, 0)}
        rows = [
            check(days, name, n)
            for name, failed in weeks.items()
            for days, n in zip((8, 6), failed, strict=True)
        ]
        await rollups.add(connection, [*rows, check(15, "refusal", 900)])
        for days, dollars in ((0, 1.0), (6, 0.5), (7, 4.0), (14, 99.0)):
            day = budget.day_of(now - days * DAY)
            await budget.lock(connection, day)
            await budget.put(connection, day, Spend(dollars, 10))
        sample = [(0.02, 0.1), (0.01, 1.0), (None, 0.5), (5.0, None)]
        stored = [make_exchange(app="support", time=now - 60, cost=cost, probability=p) for cost, p in sample]
        await exchanges.add(connection, stored)
        topic = {"app": "support", "kind": "topic", "rate": 0.48, "other_rate": 0.04}
        await findings.put(
            connection, Finding(id="new", title=TITLE, answers=9, found=now - DAY, **topic), "", []
        )
        await findings.put(connection, Finding(id="old", title="visa", answers=90, found=1, **topic), "", [])
    await raise_alarms(
        store, make_alarm(age=20 * DAY, ended=now - 19 * DAY, ending="recovered", app="search")
    )
    return await raise_alarms(store, make_alarm(cause={"model": "model-b"}), make_alarm("links"))


async def test_the_week_is_compared_with_the_one_before(fortnight, database):
    done = run_cli("report", "--since", "7d", "--database", database)
    assert (done.returncode, done.stderr) == (0, "")
    summary, quality, incidents, top, new, spend = done.stdout.split("\n### ")
    assert "Against the 7 days before, 1 signal got worse and 1 got better." in summary
    assert "1 incident (1 still open) and 1 new finding" in summary
    assert "| refusal, failing | 14.0% (12.0% to 16.3%) | 2.0% (1.3% to 3.1%) | 1,000 | ❌ worse |" in quality
    assert "| no clear change |" in quality and "1 signal had no failures" in quality
    assert fortnight.id in incidents and "search" not in incidents
    assert "| visa | topic: 48% fail, against 4% | 90 |" in top
    assert "visa" not in new and "&lt;script>card&lt;/script> \\| \\[fee\\]" in new
    assert "| The judge | \\$1.50 in 20 calls | \\$4.00 in 10 calls |" in spend
    assert "| The app support | \\$0.21 in 13 calls, 2 of them of unknown cost |" in spend


async def test_in_html_a_title_stays_text(fortnight, database, tmp_path):
    assert run_cli("report", "--html", tmp_path / "week.html", "--database", database).returncode == 0
    page = (tmp_path / "week.html").read_text()
    assert "14.0% (12.0% to 16.3%)" in page
    assert "&lt;script&gt;card" in page and "<script" not in page


async def test_an_empty_store_says_so_and_the_future_is_refused(store, database):
    await store.open()
    assert "Nothing was scored." in run_cli("report", "--database", database).stdout
    assert run_cli("report", "--since", "2999-01-01", "--database", database).returncode == 2

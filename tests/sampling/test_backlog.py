from itertools import groupby

from llmguard.sampling import backlog
from tests.support.exchanges import make_exchange


def test_as_it_fills_it_compresses_then_cuts_and_only_then_refuses(monkeypatch):
    for name, size in (("PLAIN_BYTES", 100_000), ("WHOLE_BYTES", 110_000), ("BACKLOG_BYTES", 150_000)):
        monkeypatch.setattr(backlog, name, size)
    queue = backlog.Backlog(max_text=100_000)
    offered = [make_exchange(question=f"Is page {number} right? " * 1000) for number in range(100)]
    outcomes = [queue.add(exchange) for exchange in offered]
    assert [outcome for outcome, _ in groupby(outcomes)] == ["whole", "backlog", "full"]
    taken, whole = [queue.take()[0] for _ in range(len(queue))], outcomes.count("whole")
    assert whole > 15 and taken[:whole] == offered[:whole]
    assert [exchange.id for exchange in taken] == [e.id for e in offered[: outcomes.index("full")]]
    assert queue.add(make_exchange(question="Why? " * 50_000)) == "max_text"

import asyncio
import threading

import pytest

from llmguard.capture.traffic import route
from llmguard.config import Settings
from llmguard.privacy.found import FoundValues
from llmguard.runtime import Runtime
from llmguard.sampling import backlog, protection, recorder
from llmguard.store import Store, exchanges
from tests.support.exchanges import make_exchange


def count(runtime, name, **labels):
    return runtime.metrics.registry.get_sample_value(f"llmguard_{name}_total", labels)


async def test_a_bad_row_does_not_sink_its_batch(settings, store):
    runtime = Runtime(settings, store)
    stage = recorder.Recorder(runtime)
    for answer in ("one", "\ud800", "two"):
        stage.keep(make_exchange(answer))
    await stage.close()
    async with store.read() as connection:
        assert [exchange.answer async for exchange in exchanges.scan(connection)] == ["one", "two"]
    assert (count(runtime, "stored"), count(runtime, "dropped", reason="unstorable")) == (2, 1)


async def test_with_the_store_down_the_backlog_is_bounded_and_then_written(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "BACKLOG_BYTES", 10_000)
    settings = Settings(database=f"sqlite:///{tmp_path}/later/store.db")
    async with Store(settings) as store:
        runtime = Runtime(settings, store)
        stage = recorder.Recorder(runtime)
        for _ in range(100):
            stage.keep(make_exchange())
        with pytest.raises(OSError):
            await stage.flush()
        (tmp_path / "later").mkdir()
        await stage.flush()
    stored, dropped = count(runtime, "stored"), count(runtime, "dropped", reason="store_backlog")
    assert 0 < stored < 50
    assert stored + dropped == count(runtime, "sampled") == 100


async def test_a_slow_redaction_holds_up_no_other_task_and_survives_shutdown(settings, store, monkeypatch):
    begun, may_end = threading.Event(), threading.Event()

    def slow(exchange, **options):
        begun.set()
        assert may_end.wait(30)
        return FoundValues(exchange, **options)

    monkeypatch.setattr(protection, "FoundValues", slow)
    runtime = Runtime(settings, store)
    stage = recorder.Recorder(runtime)
    stage.keep(make_exchange())
    running = asyncio.create_task(stage.run())
    await asyncio.to_thread(begun.wait, 30)
    running.cancel()
    asyncio.get_running_loop().call_later(0.05, may_end.set)
    await stage.close()
    assert count(runtime, "stored") == 1


def test_noted_paths_hold_no_ids():
    assert route("/v1/files/file-abc123/content") == "/v1/files/*/content"

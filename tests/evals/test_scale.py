import tracemalloc

from llmguard.config import Settings
from llmguard.evals.runner import Runner, RunSpec
from tests.support.evals import questions, write_rows


async def test_memory_holds_the_cases_in_progress_and_not_the_data_set(tmp_path):
    passage = "Refunds are given within thirty days of delivery. " * 1000
    file = write_rows(questions(400, context=passage))
    spec = RunSpec(file=file, out=tmp_path / "run.json", target=lambda context: context[0])
    runner = Runner(spec, Settings(redact=False, checks={"defaults": False, "rules": [{"check": "empty"}]}))
    tracemalloc.start()
    try:
        outcome = await runner.run()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert outcome.run.metrics["pass_rate"].n == 400
    assert spec.out.stat().st_size > 40e6
    assert peak < 10e6

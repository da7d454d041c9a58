"""Data sets and runs for the tests of `eval` and `compare`."""

import json
import re
from pathlib import Path

from llmguard.config import Settings
from llmguard.evals.run import CaseResult, DatasetInfo, Metric, RecordedRun, Run
from llmguard.evals.runner import Runner, RunSpec
from llmguard.evals.scoring_config import ScoringConfig
from llmguard.llm.spend import Spend

BEFORE = [3, 4, 3, 5, 4, 3, 4, 4, 3, 5, 4, 3, 4, 3, 4, 5, 3, 4, 4, 3]
AFTER = [4, 4, 4, 5, 5, 3, 4, 5, 4, 5, 4, 4, 4, 4, 5, 5, 4, 4, 5, 4]
KINDS = {"pass_rate": "rate", "json": "check", "recall": "retrieval", "latency": "seconds"}


def write_rows(rows, name="cases.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(name)


def questions(count, **fields):
    return [{"id": f"q{n}", "question": f"What is {n} squared?", **fields} for n in range(count)]


def graded(scores, **fields):
    """Rows whose answers tell `grade_in_answer` what to give them."""
    rows = questions(len(scores), **fields)
    return [row | {"answer": f"This deserves {score}."} for row, score in zip(rows, scores, strict=True)]


def grade_in_answer(call, _criterion):
    found = re.search(r"deserves (\d+)", call.answer)
    return int(found[1]) if found else 1


async def run_rows(rows, judge=None, settings=None, spec=None, **options):
    """The outcome of a run in this process. `options` are the `eval` settings."""
    judged = {"judge": {"model": "mock-judge", "url": judge.url, "self_test": False}} if judge else {}
    given = judged | (settings or {})
    given["judge"] = judged.get("judge", {}) | given.get("judge", {})
    if isinstance(baseline := (spec or {}).get("baseline"), Run):
        spec = spec | {"baseline": RecordedRun(baseline, lambda _case: [])}
    spec = RunSpec(**{"file": write_rows(rows), "out": Path("run.json")} | (spec or {}))
    return await Runner(spec, Settings(**given, eval={"retries": 0} | options)).run()


def made_run(scale=(1, 5), first=0, **columns):
    """A run with these values for each metric, in which cases are numbered from `first`."""
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    cases = [CaseResult(id=f"q{n}", values=row) for n, row in enumerate(rows, first)]
    metrics = {
        name: Metric(
            KINDS.get(name, "criterion"), len(cases), 0, None, None, None if name in KINDS else scale
        )
        for name in columns
    }
    return Run(
        **dict.fromkeys(("target", "retriever", "prompt")),
        **{name: [] for name in ("problems", "notes", "models", "gates")},
        verdict="pass",
        time=0,
        seconds=0,
        dataset=DatasetInfo("cases.jsonl", "1", len(cases)),
        scoring=ScoringConfig(),
        labels={},
        repeats=1,
        spend=Spend(),
        metrics=metrics,
        categories={},
        cases=cases,
    )

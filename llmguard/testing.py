"""The gate as a pytest assertion."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from llmguard.config import load_settings
from llmguard.errors import Unavailable
from llmguard.evals.files import prepare_outputs
from llmguard.evals.reports.tables import case_tables
from llmguard.evals.reports.words import reasons
from llmguard.evals.run import Run, read_recorded
from llmguard.evals.runner import Runner, RunSpec
from llmguard.text import printable
from llmguard.user_function import UserFunction

__all__ = ["assert_eval"]


def assert_eval(
    file: Path | str,
    *,
    target: UserFunction | None = None,
    retriever: UserFunction | None = None,
    system_prompt: str | None = None,
    baseline: Path | str | None = None,
    out: Path | str | None = None,
    judge: bool = True,
    config: Path | str | None = None,
    **settings: Any,
) -> Run:
    """Run `llmguard eval` and fail the test if the gate fails. `settings` are those of the `eval` section.

    Bad input raises LlmguardError and an outage raises Unavailable, so neither reads as a drop in quality.
    """
    __tracebackhide__ = True
    spec = RunSpec(
        file=Path(file),
        out=Path(out) if out else None,
        target=target,
        retriever=retriever,
        system_prompt=system_prompt,
        baseline=read_recorded(Path(baseline)) if baseline else None,
        use_judge=judge,
    )
    prepare_outputs([spec.out], [spec.file, Path(baseline) if baseline else None])
    runner = Runner(spec, load_settings(Path(config) if config else None, eval=settings))
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        in_async_test = False
    else:
        in_async_test = True
    if in_async_test:
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(asyncio.run, runner.run()).result()
    else:
        outcome = asyncio.run(runner.run())
    lines = [f"llmguard: {outcome.verdict}", *reasons(outcome)]
    if outcome.exit_code == Unavailable.exit_code:
        raise Unavailable(printable("\n".join([*lines, *filter(None, runner.details.values())])))
    if outcome.exit_code:
        lines += [f"  {' | '.join(row.cells)}" for table in case_tables(outcome, 10) for row in table.rows]
        raise AssertionError(printable("\n".join(lines)))
    return outcome.run

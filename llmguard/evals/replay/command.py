"""`llmguard replay`, from its flags to its outputs."""

import sys
from contextlib import redirect_stdout

from llmguard.config import Settings
from llmguard.evals.commands import print_details
from llmguard.evals.compare import Comparison
from llmguard.evals.outcome import Outcome
from llmguard.evals.progress import ProgressLine
from llmguard.evals.replay.runner import Replay, ReplaySpec
from llmguard.evals.reports import words
from llmguard.llm.spend import Spend
from llmguard.store import Store


async def run_replay(spec: ReplaySpec, settings: Settings, store: Store) -> Outcome:
    def progress(cases: int, spend: Spend, latest: Comparison | None) -> None:
        line.show(words.cases(cases), spend, _running_interval(latest))

    # What the user's own code prints must not end up in our JSON.
    with redirect_stdout(sys.stderr), ProgressLine() as line:
        replay = Replay(spec, settings, store)
        outcome = await replay.run(progress)
    print_details(replay.details)
    return outcome


def _running_interval(latest: Comparison | None) -> str:
    if not (latest and (change := latest.metrics.get("pass_rate"))):
        return "no interval yet"
    return f"pass rate {words.signed(change.change, 'rate')} ({words.interval(change)})"

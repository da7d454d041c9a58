"""`llmguard eval` and `llmguard compare`, from their flags to their outputs."""

import asyncio
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from llmguard.config import Settings
from llmguard.errors import LlmguardError, Unavailable
from llmguard.evals.compare import compare
from llmguard.evals.files import prepare_outputs, write_atomically
from llmguard.evals.outcome import Outcome
from llmguard.evals.progress import ProgressLine
from llmguard.evals.reports.junit import junit
from llmguard.evals.reports.markdown import markdown
from llmguard.evals.run import RecordedRun, Summary, is_run_file, read_recorded, read_summary
from llmguard.evals.scoring_config import scoring_differences
from llmguard.text import printable

if TYPE_CHECKING:
    from llmguard.evals.runner import RunSpec


class Outputs(Struct):
    as_json: bool
    junit: Path | None
    markdown: Path | None
    html: Path | None
    history: Path | None

    def prepare(self, out: Path | None, *inputs: Path | None) -> None:
        if self.history and not self.history.is_dir():
            raise LlmguardError(
                f"--history must be a folder of earlier run files, and {self.history} is not one"
            )
        prepare_outputs([out, self.junit, self.markdown, self.html], inputs)

    def write(self, outcome: Outcome, out: Path | None) -> None:
        """Earlier runs beside `out` make the trend."""
        for path, render in ((self.junit, junit), (self.markdown, markdown)):
            if path:
                write_atomically(path, [render(outcome).encode()])
        if self.html:
            from llmguard.evals.reports.html import html

            earlier = _earlier_runs(outcome, (self.history or out.parent).glob("*.json")) if out else []
            write_atomically(self.html, [html(outcome, earlier).encode()])
        if self.as_json:
            print(outcome.json())
        else:
            from llmguard.evals.reports.terminal import show

            show(outcome)


def print_details(details: dict[str, str]) -> None:
    """What servers and tracebacks said of each problem, which goes in no file."""
    for problem, detail in details.items():
        if detail:
            print(f"llmguard: {problem}:\n{printable(detail).rstrip()}", file=sys.stderr)


@contextmanager
def crash_as_unmeasured() -> Iterator[None]:
    """Python exits 1 on an uncaught error, which CI would read as a drop in quality."""
    try:
        yield
    except (LlmguardError, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        print("llmguard: interrupted; the same command goes on from here", file=sys.stderr)
        raise
    except Exception:
        traceback.print_exc()
        raise Unavailable("the error above stopped the command, so there is no verdict") from None


@crash_as_unmeasured()
def run_eval(spec: "RunSpec", settings: Settings, outputs: Outputs) -> int:
    from llmguard.evals.runner import Runner

    # What the user's own code prints must not end up in our JSON.
    with redirect_stdout(sys.stderr), ProgressLine() as progress:
        runner = Runner(spec, settings)
        outcome = asyncio.run(runner.run(progress))
    print_details(runner.details)
    outputs.write(outcome, spec.out or spec.file)
    return outcome.exit_code


@crash_as_unmeasured()
def compare_files(
    base_file: Path, new_file: Path, settings: Settings, outputs: Outputs, pairwise: bool
) -> int:
    base, new = read_recorded(base_file), read_recorded(new_file)
    if base.run.scoring.built_ins != new.run.scoring.built_ins:
        from llmguard.evals.upgrade import on_the_same_checks

        base, new = on_the_same_checks(base, new, settings)
    outputs.prepare(None, base_file, new_file)
    if pairwise:
        from llmguard.evals.pairwise import compare_pairwise

        with ProgressLine() as progress:
            comparison = asyncio.run(compare_pairwise(base, new, new_file, settings, progress))
    else:
        comparison = compare(base.run, new.run, settings.eval)
    comparison.add_details(base, new)
    outcome = Outcome(
        run=new.run, baseline=base.run, comparison=comparison, require=settings.eval.require, gated=False
    )
    outputs.write(outcome, new_file)
    return outcome.exit_code


def _earlier_runs(outcome: Outcome, paths: Iterable[Path]) -> list[Summary]:
    """Complete runs of the same data set, measured in the same way, oldest first."""
    run = outcome.run
    found: list[Summary] = []
    for path in filter(is_run_file, paths):
        with suppress(LlmguardError):
            found.append(read_summary(path))
    alike = [other for other in found if other.dataset.name == run.dataset.name and other.time < run.time]
    by_time = {
        other.time: other
        for other in [*alike, *filter(None, [outcome.baseline])]
        if other.time != run.time
        and not other.problems
        and not scoring_differences(other.scoring, run.scoring)
    }
    return [by_time[time] for time in sorted(by_time)]


def parse_pairs(flag: str, given: Iterable[str] | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in given or ()]
    for name, equals, _ in pairs:
        if not (name.strip() and equals):
            raise LlmguardError(f"{flag} takes NAME=VALUE, not {name + equals!r}")
    return {name.strip(): value.strip() for name, _, value in pairs}


def add_floors(settings: Settings, given: Iterable[str] | None) -> None:
    """Flags add to the config's floors, where any other flag would replace its setting."""
    for name, floor in parse_pairs("--floor", given).items():
        try:
            settings.eval.floors[name] = float(floor)
        except ValueError:
            raise LlmguardError(f"the floor of {name} must be a number, such as 0.8, not {floor!r}") from None


def read_baseline(path: Path | None, require: str | None) -> RecordedRun | None:
    if require and not path:
        raise LlmguardError("--require is about a comparison, so it needs --baseline")
    return read_recorded(path) if path else None

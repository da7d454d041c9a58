"""`llmguard judge test`, `try`, `backfill` and `retry`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from llmguard.cli import filters, options
from llmguard.cli.printing import show
from llmguard.errors import Unavailable

commands = Typer()
judge_commands = Typer(help="Test the judge, try a rubric, and score stored traffic.", no_args_is_help=True)
commands.add_typer(judge_commands, name="judge")

MaxCost = Annotated[
    float | None, Option(help="The most to spend, in US dollars. Default: 10, as for `eval`.")
]
MaxCalls = Annotated[int | None, Option(help="The most calls to make: a cap for a model with no price.")]


@judge_commands.command()
def test(
    as_json: options.AsJson = False,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Count the planted faults that the judge catches."""
    from llmguard.cli.stored import Stored
    from llmguard.scoring import printing
    from llmguard.scoring.self_test import test_now

    stored = Stored(config, data_dir, database, judge={"model": judge_model, "url": judge_url})
    report = stored.use(lambda store: test_now(store, stored.settings))
    show(report, printing.of_test, as_json)
    raise Exit(0 if report.criteria else Unavailable.exit_code)


@judge_commands.command("try")
def try_rubric(
    rubric: Annotated[Path, Argument(help="The draft rubric's file.")],
    labels: Annotated[
        Path | None,
        Option(help="Rows with an exchange's `id` and a `human` score. Default: the store's labels."),
    ] = None,
    field_map: options.FieldMap = None,
    limit: Annotated[
        int, Option(min=1, help="How many recent exchanges to score besides the labelled.")
    ] = 200,
    since: filters.Since = None,
    app: filters.App = None,
    max_cost: MaxCost = None,
    max_calls: MaxCalls = None,
    as_json: options.AsJson = False,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Try a draft rubric on stored traffic.

    Compares its scores with people's labels and with the version in force, and stores nothing.
    """
    from llmguard.calibration import printing
    from llmguard.calibration.labels import LabelFile
    from llmguard.cli.stored import Stored
    from llmguard.datasets import parse_map
    from llmguard.evals.progress import ProgressLine
    from llmguard.scoring.draft import try_draft

    judge, caps = {"model": judge_model, "url": judge_url}, {"max_cost": max_cost, "max_calls": max_calls}
    stored = Stored(config, data_dir, database, judge=judge, eval=caps)
    wanted = filters.exchange_filter(app, None, None, since, None, None)
    file = LabelFile(labels, parse_map(field_map)) if labels else None
    stored.warn_if_unknown(app)
    with ProgressLine() as progress:
        report = stored.use(
            lambda store: try_draft(store, stored.settings, rubric, file, wanted, limit, progress)
        )
    show(report, printing.of_draft, as_json)
    raise Exit(Unavailable.exit_code if report.stopped or not any(report.distribution.values()) else 0)


@judge_commands.command()
def backfill(
    since: filters.Since = None,
    until: filters.Until = None,
    app: filters.App = None,
    rubric: Annotated[
        list[Path] | None, Option(help="A rubric file to put in force for this run, besides judge.rubrics.")
    ] = None,
    max_cost: MaxCost = None,
    max_calls: MaxCalls = None,
    as_json: options.AsJson = False,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Score stored traffic with the rubrics in force.

    Raises no alarm, and a second run resumes the first.
    """
    from llmguard.cli.stored import Stored
    from llmguard.evals.progress import ProgressLine
    from llmguard.judge.rubric import with_rubrics
    from llmguard.scoring import printing
    from llmguard.scoring.backfill import backfill

    judge, caps = {"model": judge_model, "url": judge_url}, {"max_cost": max_cost, "max_calls": max_calls}
    stored = Stored(config, data_dir, database, judge=judge, eval=caps)
    settings = stored.settings.model_copy(update={"judge": with_rubrics(stored.settings.judge, rubric or [])})
    wanted = filters.exchange_filter(app, None, None, since, until, None)
    stored.warn_if_unknown(app)
    with ProgressLine() as progress:
        result = stored.use(lambda store: backfill(store, settings, wanted, progress))
    show(result, printing.of_backfill, as_json)
    raise Exit(Unavailable.exit_code if result.stopped or result.unusable > result.scored else 0)


@judge_commands.command()
def retry(
    config: options.Config = None, data_dir: options.DataDir = None, database: options.Database = None
) -> None:
    """Queue again every exchange that the judge failed to score."""
    import time

    from llmguard.cli.stored import Stored
    from llmguard.store import jobs

    count = Stored(config, data_dir, database).write(
        lambda connection: jobs.retry_failed(connection, time.time())
    )
    print(f"Queued {count:,} again, within the daily budget." if count else "Nothing has failed.")

"""`llmguard calibrate` and `llmguard feedback-token`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from llmguard.cli import options
from llmguard.cli.printing import show
from llmguard.errors import LlmguardError

commands = Typer()


@commands.command()
def calibrate(
    file: Annotated[
        Path | None, Argument(help="Rows with `judge` and `human` scores. Default: the store's audit labels.")
    ] = None,
    as_json: options.AsJson = False,
    field_map: options.FieldMap = None,
    rejudge: Annotated[bool, Option("--rejudge", help="First judge the frozen set again.")] = False,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Compare the judge with humans.

    Also estimates the score that humans would give to all traffic.
    """
    from llmguard.calibration import printing

    if file:
        from llmguard.calibration import from_file
        from llmguard.datasets import parse_map

        if rejudge:
            raise LlmguardError("--rejudge works on the store's frozen set, so it takes no FILE")
        show(from_file.read(file, parse_map(field_map)), printing.of_file, as_json)
        return

    from llmguard.calibration import from_store
    from llmguard.cli.stored import Stored

    stored = Stored(config, data_dir, database, judge={"model": judge_model, "url": judge_url})
    if rejudge:
        from llmguard.scoring.rejudge import rejudge_now

        stored.use(lambda store: rejudge_now(store, stored.settings, retries=4))
    report = stored.read(lambda connection: from_store.read(connection, stored.settings))
    show(report, printing.of_store, as_json)


@commands.command("feedback-token")
def feedback_token(
    config: options.Config = None, data_dir: options.DataDir = None, database: options.Database = None
) -> None:
    """Print the token with which your app posts feedback. It can do nothing else."""
    from llmguard.cli.stored import Stored
    from llmguard.feedback import collector

    stored = Stored(config, data_dir, database)
    print(stored.use(lambda store: collector.feedback_token(stored.settings, store)))

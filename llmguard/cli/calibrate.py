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
    from llmguard.review import calibration_text

    if file:
        from llmguard.datasets import parse_map
        from llmguard.review import calibration_file

        if rejudge:
            raise LlmguardError("--rejudge works on the store's frozen set, so it takes no FILE")
        show(calibration_file.read(file, parse_map(field_map)), calibration_text.of_file, as_json)
        return

    from llmguard.cli.stored import Stored
    from llmguard.review import calibration_live, calibration_rejudge

    stored = Stored(config, data_dir, database, judge={"model": judge_model, "url": judge_url})
    if rejudge:
        stored.use(lambda store: calibration_rejudge.carry_on(store, stored.settings, retries=4, start=True))
    report = stored.read(lambda connection: calibration_live.read(connection, stored.settings))
    show(report, calibration_text.of_store, as_json)


@commands.command("feedback-token")
def feedback_token(
    config: options.Config = None, data_dir: options.DataDir = None, database: options.Database = None
) -> None:
    """Print the token with which your app posts feedback. It can do nothing else."""
    from llmguard.cli.stored import Stored
    from llmguard.review import feedback

    stored = Stored(config, data_dir, database)
    print(stored.use(lambda store: feedback.feedback_token(stored.settings, store)))

"""`llmguard calibrate` and `llmguard feedback-token`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from llmguard.cli import options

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
    """Compare the judge with humans, and estimate the score that humans would give."""
    import msgspec

    from llmguard.errors import LlmguardError
    from llmguard.review import calibration_text

    if file:
        from llmguard.datasets import parse_map
        from llmguard.review import calibration_file

        if rejudge:
            raise LlmguardError("--rejudge works on the store's frozen set, so it takes no FILE")
        read = calibration_file.read(file, parse_map(field_map))
        print(msgspec.json.encode(read).decode() if as_json else calibration_text.of_file(read))
        return

    from llmguard.cli.running import with_store
    from llmguard.config import load_settings
    from llmguard.review import calibration_live, calibration_rejudge
    from llmguard.store import Store

    judge = {"model": judge_model, "url": judge_url}
    settings = load_settings(config, data_dir=data_dir, database=database, judge=judge)

    async def work(store: Store) -> calibration_live.LiveReport:
        if rejudge:
            await calibration_rejudge.carry_on(store, settings, retries=4, start=True)
        async with store.read() as connection:
            return await calibration_live.read(connection, settings)

    report = with_store(settings, work)
    print(msgspec.json.encode(report).decode() if as_json else calibration_text.of_store(report))


@commands.command("feedback-token")
def feedback_token(
    config: options.Config = None, data_dir: options.DataDir = None, database: options.Database = None
) -> None:
    """Print the token with which your app posts feedback. It can do nothing else."""
    from llmguard.cli.running import with_store
    from llmguard.config import load_settings
    from llmguard.review import feedback

    settings = load_settings(config, data_dir=data_dir, database=database)
    print(with_store(settings, lambda store: feedback.feedback_token(settings, store)))

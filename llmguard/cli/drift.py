"""`llmguard drift`: list and accept incidents, and try the detector on past scores."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from llmguard.cli.options import AsJson, Config, Database, DataDir, FieldMap

commands = Typer()
drift = Typer(help="Incidents, and the detector over past scores.", no_args_is_help=True)
commands.add_typer(drift, name="drift")


@drift.command()
def backtest(
    files: Annotated[list[Path], Argument(help="Rows of time, signal and value. Each file is one history.")],
    scale: Annotated[
        tuple[int, int] | None, Option(metavar="MIN MAX", help="The values' scale. Default: 0 1.")
    ] = None,
    field_map: FieldMap = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Run the live detector over past scores."""
    from llmguard.config import load_settings
    from llmguard.datasets import parse_map
    from llmguard.drift.commands import backtest_files

    if not backtest_files(files, load_settings(config).drift, parse_map(field_map), scale, as_json):
        raise Exit(2)


@drift.command("list")
def list_incidents(
    every: Annotated[bool, Option("--all", help="Show every past incident.")] = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
    database: Database = None,
) -> None:
    """Show open and recent incidents, with their alarms."""
    from llmguard.cli.stored import Stored
    from llmguard.drift.commands import show_incidents

    Stored(config, data_dir, database).use(lambda store: show_incidents(store, every, as_json))


@drift.command()
def accept(
    ids: Annotated[
        list[str] | None, Argument(help="Incidents or alarms; not needed if one incident is open.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Accept every alarm that is up.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
    database: Database = None,
) -> None:
    """End an incident, and make today's quality the new baseline."""
    from llmguard.cli.stored import Stored
    from llmguard.drift.commands import accept_incidents

    Stored(config, data_dir, database).use(lambda store: accept_incidents(store, ids or [], every))

"""`doctor`, `status` and `rubrics`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from llmguard.cli import options
from llmguard.cli.printing import show

commands = Typer()


@commands.command()
def doctor(
    upstream: options.Upstream = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    notify: Annotated[
        bool, Option("--notify", help="Send each notification target a trial message.")
    ] = False,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Try the upstream, the store and the judge. Says what to fix, and exits 1 if anything needs it."""
    import asyncio

    from llmguard.config import load_settings
    from llmguard.diagnose.doctor import examine

    judge = {"model": judge_model, "url": judge_url}
    settings = load_settings(config, upstream=upstream, judge=judge, data_dir=data_dir, database=database)

    async def count_problems() -> int:
        problems = 0
        async for finding in examine(settings, notify):
            print(finding, flush=True)
            problems += finding.level == "problem"
        return problems

    raise Exit(1 if asyncio.run(count_problems()) else 0)


@commands.command()
def status(
    hours: Annotated[int, Option(min=1, max=100_000, help="How far back to measure quality.")] = 24,
    as_json: options.AsJson = False,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Show quality, alarms, queues and spend."""
    from llmguard.cli.stored import Stored
    from llmguard.diagnose.status import Status, describe, read
    from llmguard.errors import BadConfig, LlmguardError

    def status_under(file: Path | None) -> Status:
        stored = Stored(file, data_dir, database)
        return stored.read(lambda connection: read(connection, stored.settings, hours))

    try:
        found = status_under(config)
    except BadConfig as bad_config:
        # A server that refused this file still runs, and its status is wanted more than ever.
        try:
            found = status_under(Path(os.devnull))
        except LlmguardError:
            raise bad_config from None
        if not found.reload_problems:
            raise
    show(found, describe, as_json)


@commands.command()
def rubrics(
    name: Annotated[str | None, Argument(help="A rubric to print as a file that you can copy.")] = None,
    config: options.Config = None,
) -> None:
    """List the judge's rubrics, or print one."""
    from llmguard.config import load_settings
    from llmguard.diagnose.rubrics import as_file, listing

    settings = load_settings(config).judge
    print(as_file(settings, name) if name else listing(settings))

"""`review`."""

from typing import Annotated

from typer import Option, Typer

from llmguard.cli import options

commands = Typer()


@commands.command()
def review(
    reviewer: Annotated[str | None, Option(help="The name on your scores. Default: your login.")] = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Score the answers that wait for review.

    Each line of input is a score with an optional note, or a command: s skips, u undoes, c ANSWER sets a
    corrected answer, p promotes to the golden set, q quits. Input may be piped.
    """
    from llmguard.cli.running import with_store
    from llmguard.config import load_settings
    from llmguard.review.terminal import Sitting
    from llmguard.runtime import Runtime

    settings = load_settings(config, data_dir=data_dir, database=database)
    with_store(settings, lambda store: Sitting(Runtime(settings, store), reviewer).run())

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

    Each line of input is a score with an optional note, which moves on to the next answer, or a command:
    c ANSWER sets a corrected answer, p promotes the answer shown to the golden set, s skips, u undoes and
    q quits. Input may be piped.
    """
    from llmguard.cli.stored import Stored
    from llmguard.review.terminal import TerminalSession
    from llmguard.runtime import Runtime

    stored = Stored(config, data_dir, database)
    stored.use(lambda store: TerminalSession(Runtime(stored.settings, store), reviewer).run())

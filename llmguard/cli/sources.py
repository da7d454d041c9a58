"""`llmguard ingest-token`."""

from typer import Typer

from llmguard.cli import options

commands = Typer()


@commands.command("ingest-token")
def ingest_token(
    config: options.Config = None, data_dir: options.DataDir = None, database: options.Database = None
) -> None:
    """Print the token with which your apps send traces. It can do nothing else."""
    from llmguard.capture.traces import receiver
    from llmguard.cli.stored import Stored

    stored = Stored(config, data_dir, database)
    print(stored.use(lambda store: receiver.ingest_token(stored.settings, store), create=True))

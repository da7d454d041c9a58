"""`init`."""

from pathlib import Path

from typer import Typer

from llmguard.cli import options

commands = Typer()


@commands.command()
def init(upstream: options.Upstream = None, config: options.Config = None) -> None:
    """Write a commented config file."""
    from llmguard.config.reference import write_config

    path = config or Path("llmguard.yaml")
    write_config(path, upstream)
    then = (
        "llmguard serve" + (f" --config {path}" if config else "") + ("" if upstream else " --upstream URL")
    )
    print(f"Wrote {path}. Next: {then}")

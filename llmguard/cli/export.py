"""`export`."""

import sys
from enum import StrEnum
from typing import Annotated

from typer import Option, Typer

from llmguard.cli import options

commands = Typer()


class Queue(StrEnum):
    review = "review"


@commands.command()
def export(
    queue: Annotated[Queue | None, Option(help="Only the exchanges that wait in this queue.")] = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Print the stored exchanges as JSON Lines."""
    import msgspec

    from llmguard.cli.running import with_store
    from llmguard.config import load_settings
    from llmguard.store import Store, exchanges, reviews

    async def write(store: Store) -> None:
        async with store.read() as connection:
            async for exchange in reviews.waiting(connection) if queue else exchanges.scan(connection):
                sys.stdout.buffer.write(msgspec.json.encode(exchange.exported()) + b"\n")

    with_store(load_settings(config, data_dir=data_dir, database=database), write)

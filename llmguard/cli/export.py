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
    from sqlalchemy.ext.asyncio import AsyncConnection

    from llmguard.cli.stored import Stored
    from llmguard.store import exchanges, reviews

    async def write(connection: AsyncConnection) -> None:
        async for exchange in reviews.waiting(connection) if queue else exchanges.scan(connection):
            sys.stdout.buffer.write(msgspec.json.encode(exchange.exported()) + b"\n")

    Stored(config, data_dir, database).read(write)

"""`export`."""

import sys
from enum import StrEnum
from typing import Annotated

from typer import Option, Typer

from llmguard.cli import filters, options

commands = Typer()


class Queue(StrEnum):
    review = "review"


@commands.command()
def export(
    queue: Annotated[Queue | None, Option(help="Only the exchanges that wait in this queue.")] = None,
    conversations: Annotated[
        bool, Option("--conversations", help="One line for each conversation, with its whole transcript.")
    ] = False,
    app: filters.App = None,
    model: filters.Model = None,
    tag: filters.Tags = None,
    since: filters.Since = None,
    until: filters.Until = None,
    check: filters.Check = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Print the stored exchanges as JSON Lines."""
    import msgspec
    from sqlalchemy.ext.asyncio import AsyncConnection

    from llmguard.cli.stored import Stored
    from llmguard.errors import LlmguardError
    from llmguard.store import exchanges, reviews
    from llmguard.store.conversations import scan_with

    if queue and conversations:
        raise LlmguardError("give --queue or --conversations, not both")
    wanted = filters.exchange_filter(app, model, tag, since, until, check)

    async def write(connection: AsyncConnection) -> None:
        read = scan_with if conversations else reviews.waiting if queue else exchanges.scan
        async for row in read(connection, *wanted.conditions(connection.dialect.name)):
            sys.stdout.buffer.write(msgspec.json.encode(row.exported()) + b"\n")

    stored = Stored(config, data_dir, database)
    stored.warn_if_unknown(app)
    stored.read(write)

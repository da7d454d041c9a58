"""`llmguard user`."""

import json
import sys
from typing import Annotated

from typer import Argument, Option, Typer

from llmguard import display
from llmguard.cli import options
from llmguard.users import Role, checked_name

commands = Typer()
group = Typer(help="The people who may use the console and its API.", no_args_is_help=True)
commands.add_typer(group, name="user")

Name = Annotated[str, Argument(help="The name that goes on their reviews and changes.")]


@group.command()
def add(
    name: Name,
    role: Annotated[
        Role, Option(help="A viewer reads, a reviewer also reviews and edits cases, and an admin does all.")
    ] = "viewer",
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Add a user, and print their token. It works at once, and is never shown again."""
    from llmguard.cli.stored import Stored
    from llmguard.store import Store, users

    async def add_to(store: Store) -> None:
        async with store.write() as connection:
            token = await users.add(connection, checked_name(name), role)
        print(token)
        print(f"Added to {store.name}, as {role}. The token is shown only this once.", file=sys.stderr)

    Stored(config, data_dir, database).use(add_to, create=True)


@group.command("list")
def list_users(
    as_json: options.AsJson = False,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Show each user's name and role."""
    from llmguard.cli.stored import Stored
    from llmguard.store import users

    found = Stored(config, data_dir, database).read(users.listed)
    if as_json:
        print(json.dumps({"users": [user._asdict() for user in found]}))
    elif found:
        width = max(len(user.name) for user in found)
        for user in found:
            print(f"{user.name:{width}}  {user.role:8}  added {display.date(user.added)}")
    else:
        print("There are no users. `llmguard user add NAME --role ROLE` adds one.")


@group.command()
def remove(
    name: Name,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Revoke a user's token and end their sessions. Their reviews and changes stay."""
    from sqlalchemy.ext.asyncio import AsyncConnection

    from llmguard.cli.stored import Stored
    from llmguard.store import assignments, users

    async def revoke(connection: AsyncConnection) -> None:
        await assignments.release(connection, checked_name(name))
        await users.remove(connection, checked_name(name))

    Stored(config, data_dir, database).write(revoke)
    print(f"Removed {checked_name(name)}.")

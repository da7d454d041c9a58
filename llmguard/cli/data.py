"""`llmguard erase`, `backup` and `move`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from llmguard import display
from llmguard.cli import options
from llmguard.cli.filters import parse_age

commands = Typer()


@commands.command()
def erase(
    user: Annotated[list[str] | None, Option(help="An x-llmguard-user, as sent or as exported.")] = None,
    session: Annotated[
        list[str] | None, Option(help="An x-llmguard-session, as sent or as exported.")
    ] = None,
    ids: Annotated[list[str] | None, Option("--id", help="An exchange's x-llmguard-id.")] = None,
    older_than: Annotated[
        float | None,
        Option(parser=parse_age, metavar="AGE", help="Such as 7d or 12h. It narrows the other flags."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and delete nothing.")] = False,
    as_json: options.AsJson = False,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Delete exchanges, with their scores, reviews and feedback. Each flag but the age can be repeated."""
    import msgspec

    from llmguard.cli.stored import Stored
    from llmguard.data_folder import discard_replay_journals
    from llmguard.sampling.erasure import erase
    from llmguard.store.erase import Selection

    before = None if older_than is None else time.time() - older_than
    selection = Selection(users=user or (), sessions=session or (), ids=ids or (), before=before)
    stored = Stored(config, data_dir, database)
    erased = stored.use(lambda store: erase(store, selection, stored.settings.hash_key, dry_run=dry_run))
    if erased.exchanges and not dry_run:
        discard_replay_journals(stored.settings.data_dir)
    if as_json:
        print(msgspec.json.encode(erased).decode())
        return
    count = display.count(erased.exchanges, "exchange")
    print(f"Would erase {count}." if dry_run else f"Erased {count}.")
    if (user or session) and not erased.exchanges:
        print("Users and sessions are stored as hashes: if the server has a hash_key, give it here too.")
    if erased.golden_cases:
        print(
            "These golden cases came from them and still hold their text:", *erased.golden_cases, sep="\n  "
        )
        print("Remove each with `llmguard golden remove ID` and from your exported files, then erase again.")


@commands.command()
def backup(
    to: Annotated[Path, Argument(help="A new file, or a folder to put a dated one in.")] = Path(),
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Copy the store into one SQLite file. It is safe while llmguard serves, and from PostgreSQL too."""
    from llmguard.cli.stored import Stored
    from llmguard.store import Store
    from llmguard.store.backup import back_up_postgres, back_up_sqlite

    stored = Stored(config, data_dir, database)
    file = Store(stored.settings).file
    path = back_up_sqlite(file, to) if file else stored.use(lambda store: back_up_postgres(store, to))
    print(f"Wrote {path} ({path.stat().st_size / 1e6:,.1f} MB).")


@commands.command()
def move(
    to: Annotated[str, Option(metavar="URL", help="An empty postgresql:// or sqlite:/// database.")],
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Copy the whole store to PostgreSQL, or back. Stop llmguard first. The source is left as it is."""
    from llmguard.cli.stored import Stored
    from llmguard.store.move import copy

    rows = Stored(config, data_dir, database).use(lambda store: copy(store, to))
    print(f"Copied {display.count(rows['exchanges'], 'exchange')}, {sum(rows.values()):,} rows in all.")
    print("Start llmguard with --database or LLMGUARD_DATABASE set to the new URL.")

"""`llmguard golden`."""

import getpass
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from llmguard.cli import options
from llmguard.cli.printing import show
from llmguard.errors import LlmguardError

commands = Typer()
group = Typer(help="The golden set: cases to replay before a change ships.", no_args_is_help=True)
commands.add_typer(group, name="golden")

By = Annotated[str | None, Option("--by", help="Who makes the change. Default: your login name.")]
Reason = Annotated[str | None, Option("--reason", help="Why, for the set's history.")]
Reference = Annotated[str | None, Option("--reference", help="The right answer.")]
Category = Annotated[str | None, Option("--category", help="What the case is about.")]
Difficulty = Annotated[str, Option("--difficulty", help="easy, medium or hard.")]
Criteria = Annotated[
    list[str] | None, Option("--criterion", help="A rubric's name, or a requirement in words. Repeatable.")
]
SetFile = Annotated[Path | None, Argument(help="A file of cases, in place of the store's set.")]


def _author(by: str | None) -> str:
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


@group.command()
def promote(
    exchange_id: Annotated[str, Argument(metavar="ID", help="The exchange's id: its x-llmguard-id.")],
    reference: Reference = None,
    keep_answer: Annotated[bool, Option("--keep-answer", help="The live answer is the reference.")] = False,
    category: Category = None,
    difficulty: Difficulty = "",
    criterion: Criteria = None,
    reason: Reason = None,
    by: By = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Make a case of a stored exchange. The reference is the reviewer's correction, if there is one."""
    from sqlalchemy.ext.asyncio import AsyncConnection

    from llmguard import golden
    from llmguard.cli.stored import Stored
    from llmguard.golden import text

    async def change(connection: AsyncConnection) -> golden.Draft:
        return await golden.promote(
            connection,
            await golden.stored_exchange(connection, exchange_id),
            by=_author(by),
            reason=reason,
            reference=reference,
            category=category,
            difficulty=difficulty,
            criteria=criterion,
            keep_answer=keep_answer,
        )

    print(text.added(Stored(config, data_dir, database).write(change)))


@group.command()
def add(
    question: Annotated[str, Argument(help="What the user asks.")],
    reference: Reference = None,
    system: Annotated[str, Option("--system", help="The system prompt.")] = "",
    context: Annotated[list[str] | None, Option("--context", help="A passage to go by. Repeatable.")] = None,
    category: Category = None,
    difficulty: Difficulty = "",
    criterion: Criteria = None,
    case_id: Annotated[str, Option("--id", help="Default: a digest of the request.")] = "",
    reason: Reason = None,
    by: By = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Add a case of your own."""
    from llmguard import golden
    from llmguard.cli.stored import Stored
    from llmguard.datasets import Case
    from llmguard.exchange import Message
    from llmguard.golden import text

    case = Case(
        id=case_id,
        category=category or "",
        difficulty=difficulty,
        messages=[*([Message("system", system)] if system else []), Message("user", question)],
        context=tuple(context or ()),
        reference=reference,
        criteria=tuple(criterion or ()),
        change_reason=reason or "added",
    )
    stored = Stored(config, data_dir, database)
    print(
        text.added(stored.write(lambda connection: golden.add(connection, case, by=_author(by)), create=True))
    )


@group.command("list")
def list_cases(
    file: SetFile = None,
    as_json: options.AsJson = False,
    field_map: options.FieldMap = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """List the cases, one a line."""
    from llmguard.cli.stored import Stored
    from llmguard.datasets import parse_map
    from llmguard.golden import files, text
    from llmguard.store import golden

    stored = Stored(config, data_dir, database)
    cases = files.read(file, parse_map(field_map)) if file else stored.read(golden.cases)
    if as_json:
        sys.stdout.buffer.writelines(files.lines(cases) if file else files.export_lines(cases))
    else:
        print(text.listing(cases))


@group.command()
def remove(
    ids: Annotated[list[str], Argument(metavar="ID...", help="The cases' ids.")],
    erase: Annotated[bool, Option("--erase", help="Erase their text from the log too.")] = False,
    reason: Reason = None,
    by: By = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Remove cases. If one of them is not there, none is removed."""
    from sqlalchemy.ext.asyncio import AsyncConnection

    from llmguard import golden
    from llmguard.cli.stored import Stored

    async def change(connection: AsyncConnection) -> None:
        for case_id in dict.fromkeys(ids):
            await golden.remove(connection, case_id, by=_author(by), reason=reason or "", erase=erase)

    Stored(config, data_dir, database).write(change)
    print(f"Removed {len(set(ids))} from the golden set.")


@group.command("import")
def import_cases(
    file: Annotated[Path, Argument(help="JSON Lines, JSON or CSV; - for a pipe.")],
    field_map: options.FieldMap = None,
    reason: Reason = None,
    by: By = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Add a file's new cases and apply its edits. If a row is bad, nothing changes."""
    from llmguard import golden
    from llmguard.cli.stored import Stored
    from llmguard.datasets import parse_map
    from llmguard.golden import files, text

    stored = Stored(config, data_dir, database)
    cases = files.read_to_import(file, parse_map(field_map))
    change = partial(
        golden.import_cases, rows=cases, by=_author(by), reason=reason or "", file=files.identity(file)
    )
    imported = stored.write(change, create=True)
    print(text.imported(imported))
    if imported.conflicts:
        raise LlmguardError(text.conflicts(imported.conflicts))


@group.command()
def export(
    file: Annotated[Path | None, Argument(help="Where to write. Default: standard output.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="The same as FILE.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a file whose edits were not imported.")] = False,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Write the set as JSON Lines, for git and for `llmguard eval`."""
    from llmguard.cli.stored import Stored
    from llmguard.golden import files, text
    from llmguard.store import golden

    stored = Stored(config, data_dir, database)
    cases = stored.read(golden.cases)
    if (path := file or out) and str(path) != "-":
        if not force:
            files.refuse_to_overwrite_edits(path, stored.read(golden.changes))
        files.write(path, cases)
        print(text.exported(cases, path))
    else:
        sys.stdout.buffer.writelines(files.export_lines(cases))


@group.command()
def summary(
    file: SetFile = None,
    as_json: options.AsJson = False,
    field_map: options.FieldMap = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Count the cases, and say what the set lacks."""
    from llmguard import golden
    from llmguard.cli.stored import Stored
    from llmguard.datasets import parse_map
    from llmguard.golden import files, text
    from llmguard.store.database import FILE_NAME

    stored = Stored(config, data_dir, database)
    cases = files.read(file, parse_map(field_map)) if file else None
    has_store = stored.settings.database or data_dir or (stored.settings.data_dir / FILE_NAME).exists()
    if cases is None or has_store:
        show(stored.read(lambda connection: golden.summarise(connection, cases)), text.summary, as_json)
    else:
        show(golden.describe(cases), text.summary, as_json)


@group.command()
def log(
    case_id: Annotated[str | None, Argument(metavar="[ID]", help="Show only this case.")] = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Show who changed what and why. The newest change comes first, with its old values."""
    from llmguard.cli.stored import Stored
    from llmguard.golden import history, text
    from llmguard.store import golden

    changes = Stored(config, data_dir, database).read(partial(golden.changes, case_id=case_id, values=True))
    show([history.entry(change) for change in changes], lambda _: text.history(changes), as_json)

"""`llmguard check`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from llmguard.cli import options

commands = Typer()


@commands.command()
def check(
    file: Annotated[Path, Argument(help="JSON Lines, JSON or CSV with an `answer` column; - for a pipe.")],
    as_json: options.AsJson = False,
    field_map: options.FieldMap = None,
    strict: Annotated[bool, Option("--strict", help="Exit 1 if any answer fails a check.")] = False,
    config: options.Config = None,
) -> None:
    """Run the checks over a file of answers. Prints one result a row."""
    from llmguard.checks import Checker
    from llmguard.config import load_settings
    from llmguard.datasets import parse_map
    from llmguard.evals.check import FileCheck

    checking = FileCheck(Checker(load_settings(config).checks))
    for row in checking.rows(file, parse_map(field_map)):
        if row.error:
            print(f"llmguard: {row.error}", file=sys.stderr)
        sys.stdout.buffer.write((row.json() if as_json else row.text().encode()) + b"\n")
    sys.stdout.flush()
    print(checking.summary(), file=sys.stderr)
    raise Exit(checking.exit_code(strict=strict))

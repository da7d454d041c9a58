"""`llmguard check`."""

import sys
from collections import Counter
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
    import msgspec

    from llmguard.checks import Checker
    from llmguard.config import load_settings
    from llmguard.datasets import RowError, parse_map, read_answers
    from llmguard.datasets.results import describe, summarise
    from llmguard.datasets.source import name_of
    from llmguard.errors import LlmguardError

    write = sys.stdout.buffer.write
    checker = Checker(load_settings(config).checks)
    rows, failures = Counter[str](), Counter[str]()
    for line, exchange in read_answers(file, parse_map(field_map)):
        if isinstance(exchange, RowError):
            rows["unreadable"] += 1
            print(f"llmguard: {exchange}", file=sys.stderr)
            result: dict[str, object] = {"scores": [], "line": line, "error": exchange.cause}
            verdict = "unreadable"
        else:
            exchange.scores = checker.run(exchange)
            failed = exchange.failed_checks
            rows["failed" if failed else "passed"] += 1
            failures.update(failed)
            result = {"scores": exchange.scores}
            verdict = "" if as_json else describe(exchange.scores)
        write(msgspec.json.encode(result) if as_json else f"line {line}: {verdict}".encode())
        write(b"\n")
    if not rows:
        raise LlmguardError(f"{name_of(file)} has no rows to check")
    sys.stdout.flush()
    print(summarise(rows, failures), file=sys.stderr)
    raise Exit(2 if rows["unreadable"] else 1 if strict and rows["failed"] else 0)

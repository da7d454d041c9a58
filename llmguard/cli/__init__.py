"""The command line. Commands import their work when they run, so that each starts quickly."""

import sys
from io import TextIOWrapper

from typer import Typer

from llmguard.cli import (
    calibrate,
    check,
    data,
    demo,
    diagnose,
    drift,
    evals,
    export,
    golden,
    init,
    review,
    serve,
)
from llmguard.errors import LlmguardError

app = Typer(
    help="Tells you whether your LLM app is still giving good answers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (serve, demo, init, diagnose, export, check, review, calibrate, golden, evals, drift, data):
    app.add_typer(module.commands)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="llmguard")
    except LlmguardError as error:
        print(f"llmguard: {error}", file=sys.stderr)
        sys.exit(error.exit_code)

"""The command line. Commands import their work when they run, so that each starts quickly."""

import os
import signal
import sys
from io import TextIOWrapper
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

from llmguard.cli import (
    calibrate,
    check,
    data,
    demo,
    diagnose,
    drift,
    evals,
    export,
    findings,
    golden,
    init,
    judge,
    replay,
    report,
    review,
    serve,
    sources,
    users,
)
from llmguard.errors import LlmguardError, Unavailable


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> None:
        """Typer would exit 1 when output cannot be written, which here means that quality failed."""
        code = None
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except* BrokenPipeError:
            code = 128 + signal.SIGPIPE
        except* OSError as errors:
            print(f"llmguard: {errors.exceptions[0]}", file=sys.stderr)
            code = Unavailable.exit_code
        if code:
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise Exit(code)


app = Typer(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="Tells you whether your LLM app is still giving good answers.",
    epilog="Start with `llmguard demo`, or `llmguard serve --upstream URL`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (
    serve,
    sources,
    demo,
    init,
    diagnose,
    judge,
    report,
    export,
    findings,
    check,
    review,
    calibrate,
    golden,
    evals,
    replay,
    drift,
    data,
    users,
):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"llmguard {version('llmguard')}")
        raise Exit


@app.callback()
def _common(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="llmguard")
    except LlmguardError as error:
        print(f"llmguard: {error}", file=sys.stderr)
        sys.exit(error.exit_code)

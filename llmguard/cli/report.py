"""`llmguard report`."""

import time
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option, Typer

from llmguard.cli import filters, options
from llmguard.periods import WEEK

commands = Typer()


@commands.command()
def report(
    since: filters.Since = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write HTML here, in place of Markdown.")
    ] = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Sum up the week: quality, incidents, findings and spend."""
    from llmguard.cli.stored import Stored
    from llmguard.evals.files import prepare_outputs, write_atomically
    from llmguard.notify.report import read

    start = time.time() - WEEK if since is None else max(since, 0)
    if start >= time.time():
        raise BadParameter("--since must be in the past, as in --since 7d")
    prepare_outputs([html], [config])
    found = Stored(config, data_dir, database).read(lambda connection: read(connection, start))
    if html:
        write_atomically(html, [found.html().encode()])
    print(f"Wrote {html}." if html else found.markdown())

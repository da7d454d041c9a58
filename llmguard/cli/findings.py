"""`llmguard findings`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from llmguard.cli import options
from llmguard.cli.printing import show
from llmguard.findings import ONE_THREAD

if TYPE_CHECKING:
    from llmguard.store import Store
    from llmguard.store.findings import Finding

commands = Typer()


@commands.command()
def findings(
    file: Annotated[
        Path | None,
        Argument(help="Rows with `question`, and `passed`, `scores` or `answer`. Default: the store."),
    ] = None,
    as_json: options.AsJson = False,
    app: Annotated[str | None, Option("--app", help="Print only this app's findings.")] = None,
    everything: Annotated[bool, Option("--all", help="Also print muted and fixed findings.")] = False,
    field_map: options.FieldMap = None,
    embedding_model: Annotated[
        str | None, Option("--embedding-model", help="Group requests by this model's vectors.")
    ] = None,
    embedding_url: Annotated[
        str | None, Option("--embedding-url", help="The embedding model's OpenAI-compatible base URL.")
    ] = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Say what fails, and on what kind of request."""
    os.environ.update(ONE_THREAD)
    import asyncio

    from llmguard.cli.stored import Stored
    from llmguard.datasets import parse_map
    from llmguard.findings.from_file import FileReader
    from llmguard.findings.printing import describe
    from llmguard.findings.search import Search
    from llmguard.llm.spend import Meter
    from llmguard.service.findings_search import search_store
    from llmguard.store.findings import listing

    stored = Stored(
        config,
        data_dir,
        database,
        judge={"model": judge_model, "url": judge_url},
        findings={"embedding_model": embedding_model, "embedding_url": embedding_url},
    )
    reader = FileReader(stored.settings)

    async def of_store(store: "Store") -> "list[Finding]":
        await search_store(store, stored.settings)
        async with store.read() as connection:
            return await listing(connection, app, everything=everything)

    if file:
        by_app = reader.read(file, parse_map(field_map))
        for error in reader.errors:
            print(f"llmguard: {error}", file=sys.stderr)
        wanted = {name: rows for name, rows in by_app.items() if app in (None, name)}
        found = asyncio.run(Search(stored.settings, Meter(), Meter()).of_file(wanted))
    else:
        stored.warn_if_unknown(app)
        found = stored.use(of_store)
    show({"findings": found}, lambda result: describe(result["findings"]), as_json)
    raise Exit(2 if reader.errors else 0)

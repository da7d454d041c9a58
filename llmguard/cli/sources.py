"""`llmguard import` and `llmguard ingest-token`."""

import gc
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Typer

from llmguard.cli import options

if TYPE_CHECKING:
    from llmguard.service.importing import Imported

commands = Typer()


@commands.command("import")
def import_traffic(
    file: Annotated[Path, Argument(help="JSON Lines, JSON, CSV or OTLP JSON; - for a pipe.")],
    field_map: options.FieldMap = None,
    config: options.Config = None,
    data_dir: options.DataDir = None,
    database: options.Database = None,
) -> None:
    """Put past traffic into the store, with its own times. It raises no alarm and calls no judge."""
    from llmguard.capture.logs import LogFile
    from llmguard.cli.stored import Stored
    from llmguard.datasets import parse_map
    from llmguard.errors import LlmguardError
    from llmguard.service.importing import Importer

    stored = Stored(config, data_dir, database)
    importer, rows = Importer(stored.settings), LogFile(file, parse_map(field_map))
    gc.freeze()  # as in `serve`: collections would take a tenth of the time
    gc.set_threshold(10_000, 10, 10)
    result = stored.use(
        lambda _: importer.run(rows, lambda error: print(f"llmguard: {error}", file=sys.stderr)), create=True
    )
    if not (result.added or result.known or result.refused or result.bad or result.unanswered):
        raise LlmguardError(f"{file} holds no call to a model")
    print("\n".join(_summary(result, stored.settings.retention.days)))
    for setting, count in rows.settings_for_text.items():
        print(f"Spans with no text: {count:,}. To record it, set {setting}.")
    raise Exit(LlmguardError.exit_code if result.bad else 0)


def _summary(result: "Imported", days: float) -> Iterator[str]:
    from llmguard.display import count, when

    period = f", from {when(result.first)} to {when(result.last)}" if result.added else ""
    yield f"Imported {count(result.added, 'exchange')}{period}."
    remarks = {
        "Imported before, and left as they were": result.known,
        "With no answer, and left out": result.unanswered,
        "Bad rows, left out": result.bad,
        "Erased earlier or unfit for the store, and left out": result.refused,
        "With no time, and dated now (name the column with --map time=COLUMN)": result.undated,
    }
    yield from (f"{remark}: {rows:,}." for remark, rows in remarks.items() if rows)
    if result.too_old:
        yield (
            f"Retention will delete {result.too_old:,} of them at once, as they are older than {days:g} days."
            " Their scores stay in the roll-ups. To keep the rows, raise retention.days."
        )
    if result.too_many:
        yield f"To meet retention.max_size, retention will delete about {result.too_many:,} old rows at once."
    if result.added and not (result.too_old or result.too_many):
        yield "Retention will delete none of them at once."


@commands.command("ingest-token")
def ingest_token(
    config: options.Config = None, data_dir: options.DataDir = None, database: options.Database = None
) -> None:
    """Print the token with which your apps send traces. It can do nothing else."""
    from llmguard.capture.traces import receiver
    from llmguard.cli.stored import Stored

    stored = Stored(config, data_dir, database)
    print(stored.use(lambda store: receiver.ingest_token(stored.settings, store), create=True))

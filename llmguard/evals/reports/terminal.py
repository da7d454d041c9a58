"""For a terminal or a CI log."""

from collections.abc import Iterator
from itertools import accumulate

from msgspec.structs import replace
from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from llmguard.evals.outcome import Outcome
from llmguard.evals.reports import words
from llmguard.evals.reports.tables import Row, Table, case_tables, tables
from llmguard.text import printable

_STYLES = {"good": "green", "warn": "yellow", "bad": "red", "": ""}
_LOG_WIDTH = 130


def show(outcome: Outcome) -> None:
    """The verdict comes last, where the eye lands in a log."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, _LOG_WIDTH)
    for name, fact in words.facts(outcome.run).items():
        console.print(Text.assemble((f"{name:<10}", "dim"), printable(fact)), soft_wrap=True)
    figures, cases = tables(outcome), case_tables(outcome, 10)
    for table in cases + figures if outcome.replay else figures + cases:
        console.print(Text(f"\n{table.title}", "bold"), *map(_grid, _slices(table, console.width)))
        if table.footnote:
            console.print(_text(table.footnote, "dim"), soft_wrap=True)
    if outcome.notes:
        console.print(_text("".join(f"\nNote: {note}" for note in outcome.notes), "yellow"), soft_wrap=True)
    headline, tone = words.headline(outcome)
    console.print(Text(f"\nVerdict: {headline}", f"bold {_STYLES[tone]}"))
    for reason in words.reasons(outcome):
        console.print(_text(f"  {reason}"), soft_wrap=True)


def _slices(table: Table, width: int) -> Iterator[Table]:
    """A table of figures goes on below itself where its columns do not fit. Text wraps instead."""
    if table.name in ("moves", "failures"):
        yield table
        return
    lines = [table.columns, *(row.cells for row in table.rows)]
    widths = [2 + max(map(len, "\n".join(cells).split("\n"))) for cells in zip(*lines, strict=True)]
    start = 1
    while start < len(widths):
        stop = start + max(sum(widths[0] + total - 2 <= width for total in accumulate(widths[start:])), 1)
        head, *rest = ([cells[0], *cells[start:stop]] for cells in lines)
        last = stop == len(widths)
        rows = [Row(cells, row.tone if last else "") for cells, row in zip(rest, table.rows, strict=True)]
        yield replace(table, columns=head, rows=rows, numbers=range(1, table.numbers.stop - start + 1))
        start = stop


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="", collapse_padding=True)
    for index, column in enumerate(table.columns):
        grid.add_column(_text(column), justify="right" if index in table.numbers else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_text, row.cells[:-1]), _text(row.cells[-1], _STYLES[row.tone]))
    return grid


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)

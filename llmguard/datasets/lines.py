"""What the readers of JSON and of tables share."""

from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

# The line that a record starts on, and its cells or else why it could not be read.
Record = tuple[int, dict[str, Any] | str]
Records = Iterator[Record]

ROW_LIMIT = 64 * 2**20  # characters
TOO_LONG = "the row is longer than the limit of 64 MB"
CHUNK = 2**18
REMARKS = ("#", "//", "```")


def lines_of(file: TextIO) -> Iterator[str]:
    return iter(partial(file.readline, ROW_LIMIT), "")

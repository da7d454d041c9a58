"""The one reader of users' files: JSON Lines, JSON and CSV to rows, and rows to cases."""

from llmguard.datasets.cases import Case, Origin, case_row
from llmguard.datasets.columns import parse_map
from llmguard.datasets.identity import content_version
from llmguard.datasets.reading import read_answers, read_cases
from llmguard.datasets.rows import Row, RowError
from llmguard.datasets.source import read_rows
from llmguard.datasets.validation import dataset_warnings

__all__ = [
    "Case",
    "Origin",
    "Row",
    "RowError",
    "case_row",
    "content_version",
    "dataset_warnings",
    "parse_map",
    "read_answers",
    "read_cases",
    "read_rows",
]

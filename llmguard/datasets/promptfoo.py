"""promptfoo's tests: assertions say what is expected, and the other columns are a template's variables."""

import re

from llmguard.datasets.cases import Case
from llmguard.datasets.rows import Row
from llmguard.datasets.values import as_text, inner_text
from llmguard.exchange import Message
from llmguard.formats import clean

_RUBRICS = ("llm-rubric", "grade", "g-eval", "model-graded-closedqa")
_REFERENCES = ("equals", "similar", "factuality", "model-graded-factuality")
# With the two above, the kinds in promptfoo's `BaseAssertionTypesSchema`. Any other cell is expected text.
_OTHER_KINDS = (
    r"i?contains(?:-\w+)?|is-(?:html|json|refusal|sql|xml|valid-[\w-]+)|starts-with|regex|levenshtein",
    r"(?:answer|context|conversation)-(?:relevance|faithfulness|recall)|search-rubric|classifier|pi",
    r"bleu|gleu|meteor|rouge-\w|perplexity(?:-score)?|cost|latency|word-count|finish-reason",
    r"moderation|guardrails|tool-call-f1|skill-used|trace-[\w-]+|trajectory|select-best|max-score",
    r"javascript|python|ruby|webhook|(?:fn|eval|file)(?=:)",
)
_ASSERTION = re.compile(
    rf"((?:not-)?(?:{'|'.join(_RUBRICS + _REFERENCES + _OTHER_KINDS)}))"
    r"(?::(?:cosine|dot|euclidean))?(?:\([\d.]+\))?(?::(.*))?",
    re.DOTALL,
)


def read_test(row: Row, case: Case) -> None:
    for assertion in row.items("assert"):
        match assertion:
            case {"type": str(kind), "value": str(value)}:
                _add_assertion(kind, value, case)
    if any(column.startswith("__expected") for column in row.record):
        _read_csv_test(row, case)


def _read_csv_test(row: Row, case: Case) -> None:
    case.reference, case.variables = None, {}
    for column, cell in row.record.items():
        text = clean(as_text("" if cell is None else cell))
        if column.startswith("__expected"):
            found = _ASSERTION.fullmatch(text.strip())
            kind, value = found.groups("") if found else ("equals", text)
            _add_assertion(kind, value, case)
        elif column.strip() and not column.startswith("__"):
            case.variables[column] = text
    asked = {name: text for name, text in case.variables.items() if name.lower() not in ("context", "id")}
    if asked and not case.messages:
        case.messages = [Message("user", inner_text(asked, ()))]


def _add_assertion(kind: str, value: str, case: Case) -> None:
    """Other kinds are ignored, so the code that some of them hold is never run."""
    if value.strip() and kind in _RUBRICS:
        case.criteria += (value.strip(),)
    elif value.strip() and kind in _REFERENCES:
        case.reference = value.strip()

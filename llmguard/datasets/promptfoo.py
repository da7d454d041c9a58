"""promptfoo's CSV: `__expected` columns hold assertions, and the others are a template's variables."""

from llmguard.datasets.cases import Case
from llmguard.datasets.chat import inner_text
from llmguard.datasets.rows import Row, as_text
from llmguard.exchange import Message
from llmguard.formats import clean

_RUBRICS = ("llm-rubric", "grade", "g-eval", "model-graded-closedqa")
_REFERENCES = ("equals", "similar", "factuality")


def read_test(row: Row, case: Case) -> None:
    """Other kinds of assertion, those that hold code among them, are left alone."""
    if not any(column.startswith("__expected") for column in row.record):
        return
    case.reference, case.variables = None, {}
    for column, cell in row.record.items():
        text = clean(as_text("" if cell is None else cell))
        if column.startswith("__expected"):
            _read_assertion(text.strip(), case)
        elif column.strip() and not column.startswith("__"):
            case.variables[column] = text
    asked = {name: text for name, text in case.variables.items() if name.lower() not in ("context", "id")}
    if asked and not case.messages:
        case.messages = [Message("user", inner_text(asked, ()))]


def _read_assertion(text: str, case: Case) -> None:
    kind, colon, rest = text.partition(":")
    kind = kind.partition("(")[0]
    named = kind.islower() and " " not in kind and (colon or kind.startswith(("is-", "contains-", "not-")))
    if colon and kind in _RUBRICS:
        case.criteria += (rest.strip(),)
    elif colon and kind in _REFERENCES:
        case.reference = rest.strip()
    elif text and not named:
        case.reference = text

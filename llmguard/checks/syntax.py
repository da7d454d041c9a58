"""Whether generated code parses. Nothing is run."""

import ast
import logging
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator

from llmguard.checks.answer import Answer
from llmguard.checks.result import NO_TEXT_DUE, PASS, CheckResult, fail, unsure

# The parsers run on the proxy's loop, and sqlglot is pure Python.
MAX_PYTHON_CHARS = 200_000
MAX_SQL_CHARS = 30_000

_SQL_TAGS = ("sql", "postgres", "postgresql", "mysql", "sqlite", "tsql", "plsql", "bigquery", "snowflake")


def python(answer: Answer) -> CheckResult:
    return _parses(answer, "Python", ("python", "python3", "py"), MAX_PYTHON_CHARS, _python_problem)


def _known_dialect(name: str) -> str:
    from sqlglot import Dialect

    name = name.lower().replace("postgresql", "postgres")
    Dialect.get_or_raise(name)
    return name


def sql(answer: Answer, dialect: Annotated[str, AfterValidator(_known_dialect)] = "") -> CheckResult:
    def problem(code: str) -> str | None:
        first = _sql_problem(code, dialect)
        if (
            first
            and not dialect
            and not all(_sql_problem(code, other) for other in ("postgres", "mysql", "tsql"))
        ):
            return None
        return first

    return _parses(answer, "SQL", _SQL_TAGS, MAX_SQL_CHARS, problem)


def _parses(
    answer: Answer, language: str, tags: tuple[str, ...], limit: int, problem_in: Callable[[str], str | None]
) -> CheckResult:
    """The code is the blocks tagged with the language, else the untagged blocks, else the whole answer."""
    if answer.textless:
        return NO_TEXT_DUE
    text = answer.choice.final
    fenced = [block.partition("\n") for block in re.split(r"(?m)^[ \t]{0,12}```", text)[1::2]]
    blocks = [code for tag, _, code in fenced if tag.strip().lower() in tags]
    blocks = blocks or [code for tag, _, code in fenced if not tag.strip()]
    blocks = blocks if fenced else [text]
    if not any(map(str.strip, blocks)):
        return fail(f"the answer holds no {language}")
    if sum(map(len, blocks)) > limit:
        return unsure(f"the {language} is longer than {limit:,} characters")
    for number, code in enumerate(blocks, 1):
        if problem := problem_in(textwrap.dedent(code)):
            return fail(f"not valid {language}{f' in block {number}' if fenced else ''}: {problem}")
    return PASS


def _python_problem(code: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except SyntaxError as error:
        return f"line {error.lineno}, {error.msg}"
    except (ValueError, RecursionError, MemoryError):
        return "the parser cannot read it"
    return None


def _sql_problem(code: str, dialect: str) -> str | None:
    import sqlglot
    from sqlglot import exp

    # Its warnings quote the SQL, which is users' text.
    logging.getLogger("sqlglot").disabled = True
    try:
        statements = [statement for statement in sqlglot.parse(code, dialect=dialect or None) if statement]
    except sqlglot.ParseError as error:
        return (
            f"line {error.errors[0]['line']}, column {error.errors[0]['col']}"
            if error.errors
            else "no statement"
        )
    except (sqlglot.errors.SqlglotError, RecursionError):
        return "a quote, a comment or a bracket is not closed"
    # sqlglot also accepts a bare expression, as which two words of prose would pass.
    fragments = (exp.Alias, exp.Column, exp.Literal, exp.Binary, exp.Func, exp.Paren, exp.Not, exp.Predicate)
    for statement in statements:
        if isinstance(statement, fragments) or (
            isinstance(statement, exp.Select) and not statement.expressions
        ):
            return "not a whole statement"
    return None if statements else "no statement"

"""Exchanges as CSV that a spreadsheet shows as text and never runs."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

import msgspec

from llmguard.exchange import Exchange

# A formula starts a cell. Where the list separator is a semicolon, a spreadsheet also starts one after that.
_FORMULA = re.compile(r"\A(?=[\t\r]|\s*[=+\-@＝＋－＠])|(?<=;)(?=[=+\-@])")


def _scores(exchange: Exchange, source: str) -> str:
    given = [score for score in exchange.scores if score.source == source and score.points is not None]
    return ", ".join(f"{score.name}: {score.points:.3g}" for score in given)


COLUMNS: dict[str, Callable[[Exchange], object]] = {
    "id": lambda e: e.id,
    "time": lambda e: datetime.fromtimestamp(e.time, UTC).isoformat(timespec="seconds"),
    "app": lambda e: e.app,
    "model": lambda e: e.model,
    "prompt_version": lambda e: e.prompt,
    "question": lambda e: e.question,
    "answer": lambda e: e.answer or (e.choices[0].refusal if e.choices else ""),
    "tool_calls": lambda e: msgspec.json.encode(e.tool_calls).decode() if e.tool_calls else "",
    "finish": lambda e: e.finish,
    "failed_checks": lambda e: ", ".join(e.failed_checks),
    "judge_scores": lambda e: _scores(e, "judge"),
    "human_scores": lambda e: _scores(e, "human"),
    "user_scores": lambda e: _scores(e, "user"),
    "input_tokens": lambda e: e.input_tokens,
    "output_tokens": lambda e: e.output_tokens,
    "latency": lambda e: e.latency,
    "cost": lambda e: e.cost,
    "probability": lambda e: e.probability,
}

# The byte order mark tells Excel that the file is UTF-8.
HEADER = "\ufeff" + ",".join(COLUMNS) + "\r\n"


def _cell(value: object) -> object:
    return _FORMULA.sub("'", value) if isinstance(value, str) else value


def rows(exchanges: Iterable[Exchange]) -> str:
    written = io.StringIO()
    csv.writer(written).writerows([_cell(read(e)) for read in COLUMNS.values()] for e in exchanges)
    return written.getvalue()

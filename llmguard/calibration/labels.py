"""People's scores of stored exchanges on one criterion, from the store or from a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.datasets import read_rows
from llmguard.errors import LlmguardError
from llmguard.judge import Rubric
from llmguard.store import sample
from llmguard.text import folded

FIELDS = {
    "id": ("exchange_id", "exchange"),
    "human": ("humans", "human_score", "human_scores"),
    "criterion": ("criteria",),
}


class LabelFile(NamedTuple):
    path: Path
    mapping: Mapping[str, str] | None = None  # columns, by the field that they hold


class Labels(Struct):
    """Of one exchange, on the rubric's scale."""

    points: list[float] = field(default_factory=list)
    weight: float | None = 1.0  # the exchanges that it stands for; None if somebody chose it
    note: str | None = None


async def from_store(connection: AsyncConnection, rubric: Rubric) -> dict[str, Labels]:
    """Those given under any version of the rubric."""
    found: dict[str, Labels] = {}
    for exchange_id, score, weight in await sample.human_scores(connection, rubric.name):
        labels = found.setdefault(exchange_id, Labels(weight=None))
        labels.points.append(rubric.carried_over(score))
        labels.weight, labels.note = labels.weight or weight, labels.note or score.reason
    return found


def from_file(file: LabelFile, rubric: Rubric) -> dict[str, Labels]:
    """Where rows name their criterion, those about another one are passed over."""
    found: dict[str, Labels] = {}
    (path, mapping), (low, high) = file, rubric.scale
    for row in read_rows(path, FIELDS, mapping, ["id", "human"]):
        criterion = folded(row.label("criterion") or rubric.name)
        if criterion != folded(rubric.name) or not (points := row.numbers("human")):
            continue
        if not (exchange_id := row.label("id")):
            raise row.error("the row has a `human` score, but no `id` of an exchange")
        if outside := [score for score in points if not low <= score <= high]:
            raise row.error(f"{outside[0]:g} is outside the rubric's scale, {low} to {high}")
        found.setdefault(exchange_id, Labels()).points += points
    if not found:
        raise LlmguardError(f"{path} has no row with a `human` score for {rubric.name}")
    return found

"""Which of a file's columns holds each field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from llmguard.datasets.values import parse_literal
from llmguard.errors import LlmguardError

Fields = Mapping[str, Sequence[str]]  # each field's name, and the other names that it goes by
Required = Sequence[str | tuple[str, ...]]  # a tuple is met by any one of its fields

ABSENT: Any = object()
_FILLER = re.compile(r"[\W_]+")


class Place(NamedTuple):
    """A column, and the way into its value when the field is nested there."""

    column: str
    steps: tuple[str, ...]
    rank: int  # 0 for the field's own name or a mapped one, 1 for an alias, 2 for a nested alias

    def find(self, record: Mapping[str, Any]) -> Any:
        return _follow(record[self.column], self.steps)


def _follow(value: Any, steps: tuple[str, ...]) -> Any:
    if not steps:
        return value
    if isinstance(value, str):
        value = _parse_text(value)
    if isinstance(value, list) and steps[0].isdecimal() and int(steps[0]) < len(value):
        return _follow(value[int(steps[0])], steps[1:])
    if isinstance(value, dict):
        for name, rest in _splits(steps):
            for key, inner in value.items():
                if normalise(key) == name and (found := _follow(inner, rest)) is not ABSENT:
                    return found
    return ABSENT


@lru_cache(256)
def _splits(steps: tuple[str, ...]) -> list[tuple[str, tuple[str, ...]]]:
    """Each way to read a path as a key and the steps after it, since a key may have dots of its own."""
    return [("".join(steps[:count]), steps[count:]) for count in range(len(steps), 0, -1)]


# Several fields look into the same few cells of a row.
_parse_text = lru_cache(4)(parse_literal)


# A field with one plain column, as nearly all have, maps straight to the column's name.
Layout = dict[str, str | list[Place]]


@lru_cache(4096)
def normalise(name: str) -> str:
    """`Actual Output`, `actualOutput` and `actual_output` are one name."""
    return _FILLER.sub("", name).casefold() or name.strip()


def parse_map(flags: Iterable[str] | None) -> dict[str, str]:
    """The mapping that `--map FIELD=COLUMN` flags give."""
    mapping: dict[str, str] = {}
    for flag in flags or ():
        field, _, column = (part.strip() for part in flag.partition("="))
        if not field or not column:
            raise LlmguardError(f"--map takes FIELD=COLUMN, such as answer=reply, not {flag!r}")
        if mapping.setdefault(field.lower(), column) != column:
            raise LlmguardError(f"--map names two columns for `{field}`")
    return mapping


class Columns:
    def __init__(self, fields: Fields, mapping: Mapping[str, str], required: Required) -> None:
        for field in mapping:
            if field not in fields:
                near = get_close_matches(field, fields, 1)
                hint = f"did you mean `{near[0]}`?" if near else f"the fields are {', '.join(fields)}"
                raise LlmguardError(f"--map FIELD=COLUMN: there is no field `{field}`; {hint}")
        self.mapping = mapping
        self.required = [(need,) if isinstance(need, str) else need for need in required]
        taken = {normalise(column) for column in mapping.values()}
        self._names = {
            field: [
                (name, 0 if name == field else 1)
                for name in (field, *aliases)
                if normalise(name) not in taken
            ]
            for field, aliases in fields.items()
        } | {field: [(column, 0)] for field, column in mapping.items()}
        self.layout = lru_cache(256)(self._layout)

    def _layout(self, header: tuple[str, ...]) -> Layout:
        columns: dict[str, list[str]] = {}
        for column in header:
            columns.setdefault(normalise(column), []).append(column)
        layout: Layout = {}
        for field, names in self._names.items():
            places = []
            for name, rank in names:
                for key, steps in _splits(tuple(map(normalise, filter(None, name.split("."))))):
                    nested_rank = 2 * rank if steps else rank
                    places += [Place(column, steps, nested_rank) for column in columns.get(key, ())]
            if len(places) == 1 and not places[0].steps:
                layout[field] = places[0].column
            elif places:
                layout[field] = sorted(dict.fromkeys(places), key=lambda place: place.rank)
        return layout

    def present(self, record: Mapping[str, Any]) -> set[str]:
        """The fields for which a record has a column, even an empty one."""
        return {
            field
            for field, places in self.layout(tuple(record)).items()
            if isinstance(places, str) or any(place.find(record) is not ABSENT for place in places)
        }

    def fit(self, record: Mapping[str, Any]) -> tuple[int, int]:
        """How well these keys would do as the header: the requirements met, then the fields found."""
        found = self.present(record) | (self.mapping.keys() & self.layout(tuple(record)))
        return sum(not found.isdisjoint(need) for need in self.required), len(found)

    def is_row(self, record: object) -> bool:
        if not isinstance(record, dict):
            return False
        met, found = self.fit(record)
        return met == len(self.required) and found > 0

"""What is wrong with a setting, and which one was probably meant."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel

from llmguard.config.settings import Settings
from llmguard.errors import LlmguardError

PREFIX = "LLMGUARD_"


def check_variables(variables: Iterable[str]) -> None:
    """Only near misses are errors: Kubernetes adds LLMGUARD_SERVICE_HOST and the like by itself."""
    known = ["CONFIG", *(name.replace(".", "_").upper() for name in _dotted_names(Settings))]
    for variable in variables:
        name = variable.removeprefix(PREFIX)
        if name == variable or name in known:
            continue
        if near := get_close_matches(name, known, 1, 0.8):
            raise LlmguardError(f"unknown variable {variable}; did you mean {PREFIX}{near[0]}?")
        # A short name such as LLMGUARD_TOKEN may be the user's own, so it is no error.
        if longer := [PREFIX + full for full in known if full.endswith(f"_{name}")]:
            meant = " or ".join(sorted(longer, key=len)[:2])
            logging.getLogger("llmguard").warning("%s is not a setting; did you mean %s?", variable, meant)


def explain(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors, for a person."""
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "model_type":
        return f"{key}: must hold `key: value` lines of its own; `llmguard init` writes an example"
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg'].removeprefix('Value error, ')}"
    nearest = _nearest(problem["loc"])
    return f"unknown key `{key}`" + (f"; did you mean `{nearest}`?" if nearest else "")


def empty_options(settings: Settings) -> Iterator[str]:
    """YAML reads `max_chars:` as null, which a built-in check would take for no limit."""
    for index, rule in enumerate(settings.checks.rules):
        for option, value in (rule.model_extra or {}).items():
            if value is None and ":" not in rule.check:
                yield f"checks.rules.{index}.{option}: has no value; give it one, or delete it"


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _dotted_names(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        for inner in _models(field.annotation):
            yield from (f"{name}.{below}" for below in _dotted_names(inner))


def _nearest(location: Sequence[int | str]) -> str | None:
    names = list(_dotted_names(Settings))
    typed = ".".join(part for part in location if isinstance(part, str))
    # A known key in the wrong section is as common a mistake as a misspelt one.
    misplaced = [name for name in names if name.rpartition(".")[2] == location[-1]]
    found = get_close_matches(typed, names, 1, 0.8) or misplaced or get_close_matches(typed, names, 1, 0.5)
    return found[0] if found else None

"""Finds a check by name and binds its options."""

import importlib
import inspect
import runpy
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import partial
from importlib.metadata import entry_points
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from llmguard.checks import basics
from llmguard.checks.answer import Answer
from llmguard.checks.verdict import Verdict
from llmguard.config.checks import RuleSettings
from llmguard.errors import LlmguardError

Check = Callable[..., Verdict | bool]
BoundCheck = Callable[[Answer], Verdict | bool]

ENTRY_POINTS = "llmguard.checks"

DEFAULTS: dict[str, Check] = {
    "empty": basics.empty,
    "truncated": basics.truncated,
    "refusal": basics.refusal,
}
BUILT_IN: dict[str, Check] = DEFAULTS | {}


def find(name: str) -> Check:
    if name in BUILT_IN:
        return BUILT_IN[name]
    installed = entry_points(group=ENTRY_POINTS)
    if ":" not in name and name not in installed.names:
        known = [*BUILT_IN, *installed.names]
        raise LlmguardError(f"unknown check `{name}`; {suggest(name, known, 'the checks are')}")
    try:
        check: Check = _load(name) if ":" in name else installed[name].load()
    except Exception as error:  # the user's module can raise anything
        raise LlmguardError(f"cannot load `{name}`: {type(error).__name__}: {error}") from error
    return check


def _load(reference: str) -> Any:
    source, _, function = reference.rpartition(":")
    names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    if function not in names:
        raise ImportError(f"{source} has no `{function}`")
    return names[function]


def bind(check: Check, given: Mapping[str, Any]) -> BoundCheck:
    """A check's options are its parameters after the first, validated by their annotations."""
    if not inspect.isfunction(check) or inspect.iscoroutinefunction(check) or not check.__code__.co_argcount:
        raise LlmguardError("a check must be a plain function (not async) that takes the answer first")
    _, *parameters = inspect.signature(check).parameters.values()
    options = {parameter.name: parameter for parameter in parameters}
    for key in given:
        if key not in options:
            hint = suggest(key, [*options, *RuleSettings.model_fields], "a rule of this check takes")
            raise LlmguardError(f"unknown option `{key}`; {hint}")
    for key, option in options.items():
        if key in RuleSettings.model_fields:
            raise LlmguardError(f"the check's parameter `{key}` is also a key of every rule; rename it")
        if key not in given and option.default is option.empty:
            raise LlmguardError(f"the option `{key}` is required")
    if not given:
        return check
    types = get_type_hints(check, include_extras=True)
    return partial(check, **{key: _validate(key, types.get(key, Any), given[key]) for key in given})


def _validate(key: str, annotation: Any, value: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise LlmguardError(f"`{key}`: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def suggest(typed: str, known: Iterable[str], listing: str) -> str:
    names = list(known)
    near = get_close_matches(typed.lower(), names, 1)
    return f"did you mean `{near[0]}`?" if near else f"{listing} {', '.join(names)}"

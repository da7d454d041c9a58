"""Finds a check by name and binds its options."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from llmguard.checks import (
    basics,
    ceilings,
    content,
    json_answer,
    leaks,
    links,
    refusal,
    repetition,
    syntax,
    tool_calls,
    tool_loop,
)
from llmguard.checks.answer import Answer
from llmguard.checks.result import CheckResult
from llmguard.config.checks import RuleSettings
from llmguard.errors import LlmguardError

Check = Callable[..., CheckResult | bool]
BoundCheck = Callable[[Answer], CheckResult | bool]

ENTRY_POINTS = "llmguard.checks"

_DEFAULTS: tuple[Check, ...] = (
    basics.empty,
    basics.truncated,
    refusal.refusal,
    repetition.repetition,
    json_answer.json,
    tool_calls.tool_calls,
    tool_loop.tool_loop,
    links.links,
    leaks.pii,
    leaks.secrets,
)
_ON_REQUEST: tuple[Check, ...] = (
    content.length,
    content.required,
    content.forbidden,
    content.regex,
    content.numbers,
    syntax.python,
    syntax.sql,
    leaks.prompt_leak,
    ceilings.latency,
    ceilings.cost,
)
# With none of their options set, these could never fail.
_NEED_AN_OPTION = (content.length, content.required, content.regex, ceilings.latency)

DEFAULTS = tuple(check.__name__ for check in _DEFAULTS)
BUILT_IN = {check.__name__: check for check in (*_DEFAULTS, *_ON_REQUEST)}


def find(name: str) -> Check:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" in name:
        return load_function(name)
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        known = [*BUILT_IN, *installed.names]
        raise LlmguardError(f"unknown check `{name}`; {suggest(name, known, 'the checks are')}")
    return load_function(installed[name].value)


def load_function(reference: str) -> Callable[..., Any]:
    """The user's `module:function` or `file.py:function`, which may import from the folders it runs in."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise LlmguardError(f"`{reference}` must be `module:function` or `file.py:function`")
    is_file = source.endswith(".py")
    for folder in (Path.cwd(), *([Path(source).resolve().parent] if is_file else [])):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
    try:
        module = _import_file(Path(source).resolve()) if is_file else importlib.import_module(source)
    except Exception as error:  # the user's module can raise anything
        raise LlmguardError(f"cannot load `{source}`: {type(error).__name__}: {error}") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise LlmguardError(f"{source} has no function `{name}`; {suggest(name, known, 'it has')}")
    return function


@cache
def _import_file(path: Path) -> ModuleType:
    module = ModuleType(f"llmguard_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    SourceFileLoader(module.__name__, str(path)).exec_module(module)
    return module


def bind(check: Check, given: Mapping[str, Any]) -> BoundCheck:
    """A check's options are its parameters after the first, validated by their annotations."""
    if not inspect.isfunction(check) or inspect.iscoroutinefunction(check) or not check.__code__.co_argcount:
        raise LlmguardError("a check must be a plain function (not async) that takes the answer first")
    _, *parameters = inspect.signature(check).parameters.values()
    options = {one.name: one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
    for key in given:
        if key not in options:
            hint = suggest(key, [*options, *RuleSettings.model_fields], "a rule of this check takes")
            raise LlmguardError(f"unknown option `{key}`; {hint}")
    for key, option in options.items():
        if key in RuleSettings.model_fields:
            raise LlmguardError(f"the check's parameter `{key}` is also a key of every rule; rename it")
        if key not in given and option.default is option.empty:
            raise LlmguardError(f"the option `{key}` is required")
    if check in _NEED_AN_OPTION and not given.keys() - {"share"}:
        raise LlmguardError(f"it needs an option: {', '.join(options)}")
    if not given:
        return check
    try:
        types = get_type_hints(check, include_extras=True)
        values = {key: _validate(key, types.get(key, Any), given[key]) for key in given}
    except (NameError, PydanticUserError) as error:
        raise LlmguardError(f"cannot use the types of its options: {str(error).splitlines()[0]}") from error
    for key, value in values.items():
        most = values.get(f"max_{key[4:]}") if key.startswith("min_") else None
        if isinstance(most, int) and isinstance(value, int) and value > most:
            raise LlmguardError(f"`{key}` is above `max_{key[4:]}`")
    return partial(check, **values)


def _validate(key: str, annotation: Any, value: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise LlmguardError(f"`{key}`: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def suggest(typed: str, known: Iterable[str], listing: str) -> str:
    names = list(known)
    near = get_close_matches(typed.lower(), names, 1)
    return f"did you mean `{near[0]}`?" if near else f"{listing} {', '.join(names)}"

"""Settings from flags, then `LLMGUARD_*` variables, then `llmguard.yaml`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from llmguard.config.settings import Settings
from llmguard.errors import LlmguardError

PREFIX = "LLMGUARD_"
DEFAULT_FILE = Path("llmguard.yaml")


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        defer_build=True,
    )


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None were not given. A section's flags come as a dict: `judge={"model": "m"}`."""
    if config is None and (named := os.environ.get(f"{PREFIX}CONFIG")):
        config = Path(named)
    if config is None and DEFAULT_FILE.exists():
        config = DEFAULT_FILE
    values = _overlay(_overlay(_read_file(config) if config else {}, _read_environment()), flags)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = [_explain(problem) for problem in error.errors(include_input=False)]
        sources = f"the flags, {PREFIX}* variables" + (f" or {config}" if config else "")
        raise LlmguardError("\n  ".join([f"bad settings in {sources}:", *problems])) from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise LlmguardError(f"cannot read the config {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise LlmguardError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise LlmguardError(f"{path} is not a text file; save it as UTF-8") from None
    if not isinstance(values, dict):
        raise LlmguardError(f"{path} must hold `key: value` lines; `llmguard init` writes an example")
    return _overlay({}, values)


def _read_environment() -> dict[str, Any]:
    known = ["CONFIG", *(name.replace(".", "_").upper() for name in _dotted_names(Settings))]
    for variable in os.environ:
        name = variable.removeprefix(PREFIX)
        # Only near misses are errors: Kubernetes adds LLMGUARD_SERVICE_HOST and the like by itself.
        if name != variable and name not in known and (near := get_close_matches(name, known, 1, 0.8)):
            raise LlmguardError(f"unknown variable {variable}; did you mean {PREFIX}{near[0]}?")
    try:
        values = EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise LlmguardError(f"{error}: a list or a mapping in a variable must be JSON") from None
    if values.get("port", "").startswith("tcp://"):  # Kubernetes again, beside a Service named llmguard
        del values["port"]
    return values


def _overlay(base: dict[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in above.items():
        if key in Settings.model_fields and isinstance(value, Mapping):
            if isinstance(below := merged.get(key, {}), dict):  # anything else is left to be reported
                merged[key] = below | {name: given for name, given in value.items() if given is not None}
        elif value is not None:
            merged[key] = value
    return merged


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


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg'].removeprefix('Value error, ')}"
    nearest = _nearest(problem["loc"])
    return f"unknown key `{key}`" + (f"; did you mean `{nearest}`?" if nearest else "")

"""Settings from flags, then `LLMGUARD_*` variables, then `llmguard.yaml`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from llmguard.config.mistakes import PREFIX, check_variables, empty_options, explain
from llmguard.config.paths import locate_paths
from llmguard.config.settings import Settings
from llmguard.errors import BadConfig

DEFAULT_FILE = Path("llmguard.yaml")


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        defer_build=True,
    )


def find_config(given: Path | None) -> Path | None:
    if given is None and (named := os.environ.get(f"{PREFIX}CONFIG")):
        return Path(named)
    return given or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None were not given. A section's flags come as a dict: `judge={"model": "m"}`."""
    config = find_config(config)
    values = _overlay(_overlay(_read_file(config) if config else {}, _read_environment()), flags)
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        problems = [_origin(problem["loc"], flags, config) + explain(problem) for problem in error.errors()]
    else:
        problems = [_origin(("checks", "rules"), flags, config) + empty for empty in empty_options(settings)]
    if problems:
        raise BadConfig("\n  ".join(["bad settings:", *problems]))
    return settings


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise BadConfig(f"cannot read the config {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadConfig(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise BadConfig(f"{path} is not a text file; save it as UTF-8") from None
    if not isinstance(values, dict):
        raise BadConfig(f"{path} must hold `key: value` lines; `llmguard init` writes an example")
    locate_paths(values, path.parent)
    return _overlay({}, values)


def _read_environment() -> dict[str, Any]:
    check_variables(os.environ)
    try:
        values = EnvSettingsSource(_Environment)()
    except SettingsError as error:
        field = str(error).split('"')[1].upper()
        raise BadConfig(f"{PREFIX}{field} holds a list or a mapping, so it must be JSON") from None
    # Beside a Service named llmguard, Kubernetes sets LLMGUARD_PORT to that Service's address.
    if values.get("port", "").startswith("tcp://"):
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


def _origin(location: Sequence[int | str], flags: Mapping[str, Any], config: Path | None) -> str:
    """Names the variable or the file that set a value. Empty for a flag, which the user has just typed."""
    flag = flags.get(str(location[0]))
    if isinstance(flag, Mapping) and len(location) > 1:
        flag = flag.get(location[1])
    if flag is not None:
        return ""
    variables = [PREFIX + "_".join(map(str, location[:depth])).upper() for depth in (2, 1)]
    origin = next((name for name in variables if os.environ.get(name)), config)
    return f"in {origin}: " if origin else ""

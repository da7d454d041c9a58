"""Relative paths in a config file, which start from the file's own folder."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# Each setting that can name a file, and where in its value the path is. `*` is every item of a list.
_WHOLE = re.compile(r"(.+)")
_PYTHON_FILE = re.compile(r"(.+\.py):\w+")
_PATHS = {
    "data_dir": _WHOLE,
    "database": re.compile(r"sqlite[\w+]*:///([^?:]+).*"),
    "proxy.ca_file": _WHOLE,
    "judge.rubrics.*": _WHOLE,
    "checks.rules.*": _PYTHON_FILE,
    "checks.rules.*.check": _PYTHON_FILE,
    "eval.target": _PYTHON_FILE,
    "eval.retriever": _PYTHON_FILE,
}


class _Located(str):
    """A rule's version is a digest of its options' repr, which must not vary with the working folder."""

    written: str

    def __repr__(self) -> str:
        return repr(self.written)


def locate_paths(values: dict[str, Any], folder: Path) -> None:
    """Rewrites the paths among a config file's values, so that they can be opened from the working folder."""
    if folder.resolve() == Path.cwd():
        return
    for setting, pattern in _PATHS.items():
        for holder, key in _slots(values, setting.split(".")):
            _locate(holder, key, pattern, folder)
    for rule, key in _slots(values, ("checks", "rules", "*", "schema")):
        if rule.get("check") == "json":  # to anyone's own check, `schema` may mean something else
            _locate(rule, key, _WHOLE, folder)


def _slots(value: Any, keys: Sequence[str]) -> list[tuple[Any, Any]]:
    """The list or mapping that holds each value at these keys, and the value's key in it."""
    key, *rest = keys
    if key == "*":
        found: Sequence[Any] = range(len(value)) if isinstance(value, list) else ()
    else:
        found = [key] if isinstance(value, dict) and key in value else []
    return [slot for each in found for slot in (_slots(value[each], rest) if rest else [(value, each)])]


def _locate(holder: Any, key: Any, pattern: re.Pattern[str], folder: Path) -> None:
    written = holder[key]
    if not isinstance(written, str) or not (match := pattern.fullmatch(written)):
        return
    here, beside = Path(match[1]), folder.absolute() / match[1]
    if here.is_absolute() or (here.exists() and not beside.exists()):
        return
    if here.exists() and not here.samefile(beside):
        logging.getLogger("llmguard").warning("using %s, not the %s in the working folder", beside, here)
    located = _Located(written[: match.start(1)] + str(beside) + written[match.end(1) :])
    located.written = written
    holder[key] = located

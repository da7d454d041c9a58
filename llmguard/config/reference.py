"""The settings described from their own definitions: as a commented config, and as a table."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ByteSize
from pydantic_core import to_jsonable_python

from llmguard.config.proxy import base_url
from llmguard.config.settings import Settings
from llmguard.errors import LlmguardError

HEADER = """\
# llmguard's settings. Flags override LLMGUARD_* variables, which override this file.
# Each setting is shown with its default: remove the # before it to change it.
# Give keys and tokens as variables, such as LLMGUARD_JUDGE_API_KEY, to keep them out of git.
"""


@dataclass(frozen=True)
class Entry:
    section: str
    name: str
    default: str  # as YAML
    description: str


def entries(model: BaseModel | None = None, section: str = "") -> Iterator[Entry]:
    model = model or Settings()
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        if isinstance(value, BaseModel) and not section:
            yield from entries(value, name)
            continue
        default = _size(value) if isinstance(value, ByteSize) else None
        description = " ".join((field.description or "").split())
        yield Entry(section, name, default or json.dumps(to_jsonable_python(value)), description)


def _size(size: ByteSize) -> str:
    return size.human_readable(decimal=size % 1000 == 0).replace(".0", "")


def commented_config(upstream: str | None) -> str:
    lines, section = [HEADER], ""
    for entry in entries():
        if entry.section != section:
            section = entry.section
            lines.append(f"{section}:")
        indent = "  " if section else ""
        lines += textwrap.wrap(
            entry.description, 100, initial_indent=f"{indent}## ", subsequent_indent=f"{indent}## "
        )
        if upstream and (entry.section, entry.name) == ("", "upstream"):
            lines.append(f"upstream: {json.dumps(upstream)}\n")
        else:
            lines.append(f"{indent}# {entry.name}: {entry.default}\n")
    return "\n".join(lines)


def write_config(path: Path, upstream: str | None) -> None:
    try:
        text = commented_config(upstream and base_url(upstream))
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except ValueError as error:
        raise LlmguardError(f"--upstream {error}") from None
    except FileExistsError:
        raise LlmguardError(f"{path} exists already; edit it, or name another file with --config") from None
    except OSError as error:
        raise LlmguardError(f"cannot write {path}: {error.strerror}") from None

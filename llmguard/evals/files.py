"""Reading and writing the files that flags name."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterable
from pathlib import Path

from llmguard.errors import LlmguardError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(BOM_UTF8)
    except OSError as error:
        raise LlmguardError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode().replace("\r\n", "\n").strip()
    except UnicodeDecodeError:
        raise LlmguardError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def prepare_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Finds out before anything is spent that each output can be written, and that it replaces no input."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise LlmguardError(
                f"writing {path} would replace another file of this command; choose another name"
            )
        taken.add(path.resolve())
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LlmguardError(f"cannot write {path}: {error.strerror}") from None
        if path.is_dir() or not os.access(path if is_stream(path) else path.parent, os.W_OK):
            raise LlmguardError(f"cannot write {path}: it is a folder, or its folder is read-only")


def is_stream(path: Path) -> bool:
    """A device or pipe, such as /dev/null, which must be written to and never replaced."""
    return path.exists() and not path.is_file()


def write_atomically(path: Path, parts: Iterable[bytes]) -> None:
    try:
        if is_stream(path):
            with path.open("wb") as file:
                file.writelines(parts)
        else:
            _replace(path.resolve(), parts)
    except OSError as error:
        raise LlmguardError(f"cannot write {path}: {error.strerror}") from None


def _replace(path: Path, parts: Iterable[bytes]) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

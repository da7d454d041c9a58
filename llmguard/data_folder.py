"""The data folder: private to its owner and invisible to git."""

import fcntl
import math
import os
import secrets
from contextlib import suppress
from pathlib import Path

from llmguard.errors import LlmguardError


def prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that already holds someone's files, such as a checkout, is not ours to hide.
        if not any(folder.iterdir()):
            (folder / ".gitignore").write_text("*\n")
            if folder.stat().st_uid == os.getuid():
                folder.chmod(0o700)
    except OSError as error:
        raise LlmguardError(
            f"cannot use the data folder {folder}: {error.strerror}; choose another with --data-dir"
        ) from None


def replay_journal(folder: Path, key: str) -> Path:
    return folder / f"replay-{key[:16]}.partial"


def discard_replay_journals(folder: Path, before: float = math.inf) -> None:
    """An unfinished replay's journal holds text from many exchanges, so deleting any of them deletes it."""
    for path in folder.glob(replay_journal(folder, "*").name):
        with suppress(FileNotFoundError):  # its replay has just finished
            if path.stat().st_mtime < before:
                path.unlink()


def kept_token(folder: Path, name: str) -> str:
    """A random token, kept in the data folder. It is made when its file is missing or empty."""
    path = folder / name
    if path.exists() and (token := path.read_text().strip()):
        return token
    prepare_folder(folder)
    path.touch(mode=0o600)
    path.chmod(0o600)
    with path.open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # processes that start together must agree on one token
        if not (token := file.read().strip()):
            token = secrets.token_urlsafe(32)
            file.write(token)
    return token

"""The data folder: private to its owner and invisible to git."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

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


def kept_token(folder: Path, name: str) -> str:
    """A random token, made on first use and kept in the data folder."""
    path = folder / name
    if not path.exists():
        prepare_folder(folder)
        # Linking a finished file means that processes starting together all read one whole token.
        with NamedTemporaryFile("w", dir=folder) as draft:
            draft.write(secrets.token_urlsafe(32))
            draft.flush()
            with suppress(FileExistsError):
                path.hardlink_to(draft.name)
    return path.read_text().strip()

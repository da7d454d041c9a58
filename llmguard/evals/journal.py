"""What an unfinished run has paid for, kept beside its run file so that it is paid for once."""

import fcntl
import os
import tempfile
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

import msgspec

from llmguard.errors import LlmguardError
from llmguard.evals.files import is_stream

T = TypeVar("T")

RESUME_NOTE = "The same command goes on from here, and keeps the answers and verdicts so far."
_HEADER = b"llmguard journal 2\n"


class Journal:
    """Lines of `key value`, of which only the offsets are in memory. The last line with a key counts.

    A key is a digest of all that its value depends on, so nothing is reused after a change.
    """

    def __init__(self, beside: Path | None, suffix: str = ".partial", *, fresh: bool = False) -> None:
        self.path = None if beside is None or is_stream(beside) else beside.with_name(beside.name + suffix)
        self._fresh = fresh
        self._offsets: dict[str, tuple[int, int]] = {}
        self._end = 0

    def __enter__(self) -> Self:
        try:
            self._file: BinaryIO = self.path.open("a+b") if self.path else tempfile.TemporaryFile()
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise LlmguardError(
                f"another llmguard is writing {self.path}; wait for it, or give each eval its own --out"
            ) from None
        except OSError as error:
            raise LlmguardError(f"cannot write {self.path}: {error.strerror}") from None
        self._file.seek(0)
        # Another version's journal is started again, as is the half line that a kill can leave.
        if not self._fresh and self._file.readline() == _HEADER:
            self._end = len(_HEADER)
            for line in self._file:
                if line.endswith(b"\n"):
                    self._index(line)
        self._file.truncate(self._end)
        self._file.seek(self._end)
        if not self._end:
            self._end = self._file.write(_HEADER)
        return self

    def __exit__(self, *_error: object) -> None:
        if not self._offsets:
            self.discard()
        self._file.close()

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)

    def put(self, key: str, value: bytes) -> None:
        line = b"%b %b\n" % (key.encode(), value)
        try:
            self._file.write(line)
            self._file.flush()
        except OSError as error:
            raise LlmguardError(f"cannot write {self.path or 'a temporary file'}: {error.strerror}") from None
        self._index(line)

    def read(self, key: str) -> bytes:
        start, length = self._offsets[key]
        return os.pread(self._file.fileno(), length, start)

    def get(self, key: str, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self.read(key), type=kind)
        except (KeyError, msgspec.DecodeError):
            return None

    def _index(self, line: bytes) -> None:
        space = line.find(b" ")
        self._offsets[line[:space].decode(errors="replace")] = (self._end + space + 1, len(line) - space - 2)
        self._end += len(line)

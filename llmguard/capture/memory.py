"""Keeps the memory that exchanges in flight take within `proxy.buffer_limit`."""

import ctypes
import sys

from msgspec import Struct

# New requests may not take this share, so that answers which are already paid for can finish.
ANSWERS_SHARE = 0.25
_PLENTY_FREE = 0.75
_TRIM_BYTES = 16 * 2**20

# glibc keeps freed blocks for reuse. Large bodies leave holes that nothing fits, as large again as the text.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def return_freed_memory() -> None:
    if _malloc_trim:
        _malloc_trim(0)


class MemoryBudget:
    """Used only on the thread that serves traffic."""

    def __init__(self, limit: int) -> None:
        self.limit = self.free = limit
        self.kept_for_answers = int(limit * ANSWERS_SHARE)
        self.plenty = int(limit * _PLENTY_FREE)  # while more is free, estimates may be rough
        self._turnover = 0

    @property
    def plentiful(self) -> bool:
        return self.free > self.plenty

    def note_turnover(self, size: int) -> None:
        """Returns freed memory to the system, each time that enough has been taken or released."""
        self._turnover += size
        if self._turnover > _TRIM_BYTES:
            self._turnover = 0
            return_freed_memory()


class Reservation:
    """A part of the budget, which can grow while `leave_free` bytes remain."""

    __slots__ = ("_budget", "_leave_free", "size")

    def __init__(self, budget: MemoryBudget, leave_free: int = 0) -> None:
        self._budget = budget
        self._leave_free = leave_free
        self.size = 0

    def resize(self, size: int) -> bool:
        """Returns False, and changes nothing, if there is no room."""
        budget = self._budget
        free = budget.free + self.size - size
        if free < budget.plenty:
            if free < self._leave_free and size > self.size:
                return False
            budget.note_turnover(abs(size - self.size))
        budget.free, self.size = free, size
        return True


def size_in_memory(*values: object) -> int:
    """The bytes that values take with all that they hold. One emoji makes a string four bytes a character."""
    total, pending = 0, list(values)
    while pending:
        value = pending.pop()
        if not value:  # None, and empty strings and tuples, are shared
            total += sys.getsizeof(value) if isinstance(value, list | dict) else 0
            continue
        total += sys.getsizeof(value)
        if type(value) is str:
            continue
        if isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, dict):
            pending += value
            pending += value.values()
        elif isinstance(value, Struct):
            pending += [getattr(value, name) for name in value.__struct_fields__]
        elif hasattr(value, "__dict__"):
            pending += vars(value).values()
    return total

"""A fixed piece of memory in which the newest bytes overwrite the oldest."""

import mmap
from typing import NamedTuple


class Place(NamedTuple):
    start: int  # counted from the first byte ever written
    size: int


class Ring:
    """On the heap, large blocks that are freed in order leave holes half as large again."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)  # takes no memory until it is written
        self._end = 0

    def add(self, data: bytes) -> Place:
        if len(data) > (room := self.size - self._end % self.size):
            self._end += room
        place, at = Place(self._end, len(data)), self._end % self.size
        self._memory[at : at + len(data)] = data
        self._end += len(data)
        return place

    def holds(self, place: Place) -> bool:
        return place.start >= self._end - self.size

    def get(self, place: Place) -> bytes:
        """Empty once it has been overwritten."""
        at = place.start % self.size
        return self._memory[at : at + place.size] if self.holds(place) else b""

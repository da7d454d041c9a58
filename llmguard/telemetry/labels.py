"""Label values that clients choose, kept to a bounded set."""

OTHER = "other"
SIGHTINGS = 20
CANDIDATES = 2_000


class LabelSet:
    """The first half of the places go to whoever comes. The rest go to values that keep coming back,
    so that a flood of one-off junk cannot keep a real newcomer out."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._admitted: set[str] = set()
        self._sightings: dict[str, int] = {}

    def admit(self, value: str) -> str:
        """The value itself, or `other` if there is no place for it."""
        if value in self._admitted:
            return value
        if len(self._admitted) >= self._limit:
            return OTHER
        if len(self._admitted) >= self._limit // 2:
            seen = self._sightings[value] = self._sightings.get(value, 0) + 1
            if seen < SIGHTINGS:
                if len(self._sightings) > CANDIDATES:
                    self._sightings = {name: n - 1 for name, n in self._sightings.copy().items() if n > 1}
                return OTHER
        self._admitted.add(value)
        return value

    def known(self, value: str) -> str:
        """As `admit`, but never gives a place away."""
        return value if value in self._admitted else OTHER


class Labels:
    def __init__(self) -> None:
        self.app = LabelSet(50)
        self.model = LabelSet(50)
        self.prompt = LabelSet(200)

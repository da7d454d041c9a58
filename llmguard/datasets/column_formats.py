"""How a file writes its numbers and dates. The other cells decide how an ambiguous one is read."""

from collections.abc import Callable, Iterable
from functools import partial

from llmguard.datasets import values


class ColumnFormats:
    def __init__(self, text_cells: Callable[[], Iterable[tuple[str, str]]]) -> None:
        """`text_cells` reads the file again, and gives each text cell with the name of its field."""
        self.separator = ""  # stays empty for JSON
        self._text_cells = text_cells
        self._found: dict[object, str | None] = {}

    def of(self, field: str, detect: values.Detector, *, others: bool = False) -> str | None:
        """The one format that the field's cells show, or with `others` the other fields' cells, if any."""
        key = (field, detect, others)
        if key not in self._found:
            formats = set()
            for name, cell in self._text_cells():
                if (name != field) == others and (found := detect(cell.strip())):
                    formats.add(found)
                    if len(formats) > 1:
                        break
            self._found[key] = formats.pop() if len(formats) == 1 else None
        return self._found[key]

    def parse_number(self, text: str, field: str) -> float:
        # Semicolons come from the countries that write a thousand as 1.000.
        trust_point = self.separator != ";"
        if trust_point or text[-4:-3] != ".":
            try:
                return float(text)
            except ValueError:
                pass
        return values.parse_number(
            text,
            lambda detect: self.of(field, detect) or self.of(field, detect, others=True),
            trust_point=trust_point,
        )

    def parse_time(self, text: str, field: str) -> float:
        return values.parse_time(text.strip(), partial(self.of, field))

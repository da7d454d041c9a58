"""A function call's arguments, from the single values in which Vertex can stream them."""

import re
from itertools import groupby
from typing import Any

from llmguard.formats.parsing import FormatError, Wire, clean

_PATH_STEP = re.compile(r"""\[(\d{1,9})]|\[['"]([^'"]*)['"]]|\.([^.\[]+)""")


class PartialArgument(Wire, rename="camel"):
    json_path: str | None = None  # such as $.stops[0].city
    string_value: str | None = None  # a string comes in several pieces
    number_value: int | float | None = None
    bool_value: bool | None = None


def assemble(pieces: list[PartialArgument]) -> Any:
    root: dict[str, Any] = {}
    for path, group in groupby(pieces, key=lambda piece: piece.json_path or ""):
        first, *others = group
        value: Any = first.bool_value if first.number_value is None else first.number_value
        if first.string_value is not None:
            value = "".join(piece.string_value or "" for piece in (first, *others))
        steps = [int(index) if index else quoted or name for index, quoted, name in _PATH_STEP.findall(path)]
        holder: Any = root
        try:
            for step, following in zip(["$", *steps], [*steps, None], strict=True):
                inner = value if following is None else [] if isinstance(following, int) else {}
                if isinstance(holder, dict):
                    holder.setdefault(str(step), inner)
                elif step == len(holder):
                    holder.append(inner)
                holder = holder[step]
        except (LookupError, TypeError, AttributeError):
            raise FormatError("a streamed call's arguments contradict each other") from None
    return clean(root["$"])

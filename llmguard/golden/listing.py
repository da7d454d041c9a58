"""Finding cases in the set."""

import re
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from llmguard.datasets import Case
from llmguard.golden.editing import edits_needed
from llmguard.golden.summary import UNSET
from llmguard.store import terms
from llmguard.text import folded


class Filter(Struct):
    q: str = ""
    category: str = ""
    difficulty: str = ""
    needs_editing: bool = False

    def keeps(self, case: Case) -> bool:
        about = (case.id, case.category, case.reference or "", *case.criteria, *case.variables.values())
        return (
            folded(self.category) in ("", folded(case.category or UNSET))
            and folded(self.difficulty) in ("", folded(case.difficulty or UNSET))
            and terms.all_in(replace(case.to_exchange(), tags=(*case.tags, *about)), terms.parse(self.q))
            and (not self.needs_editing or bool(edits_needed(case)))
        )


def _order(case: Case) -> tuple[float, str]:
    padded = re.sub(r"[0-9]+", lambda number: number[0].zfill(20), case.id.casefold())
    return -case.origin.time if case.origin else 0, padded


def matching(cases: Iterable[Case], wanted: Filter) -> list[Case]:
    """The newest promotions first, and then the others by id, with 2 before 10."""
    return sorted(filter(wanted.keeps, cases), key=_order)

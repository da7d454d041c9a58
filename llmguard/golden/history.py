"""What a logged change did to its case."""

from typing import Any

from llmguard.datasets import Case, case_row
from llmguard.store.golden import Change


def changed_fields(change: Change) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each field that differs, with None for one that is not set."""
    old, new = _fields(change.old), _fields(change.new)
    return {name: (old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)}


def entry(change: Change) -> dict[str, Any]:
    """The change as `golden log --json` gives it."""
    old, new = (case and case_row(case) for case in (change.old, change.new))
    who = {"time": change.time, "id": change.case_id, "action": change.action, "by": change.by}
    return who | {"reason": change.reason, "old": old, "new": new}


def _fields(case: Case | None) -> dict[str, Any]:
    fields = case_row(case) if case else {}
    # One entry for each message, so that an edit to one does not show the whole conversation twice.
    fields |= {f"messages.{index}": message for index, message in enumerate(fields.pop("messages", ()))}
    return {name: value for name, value in fields.items() if name not in ("id", "change_reason")}

"""Importing a file: which of its rows are edits, and which would undo someone else's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.datasets import Case
from llmguard.datasets.cases import without_source
from llmguard.datasets.identity import content_digest, first_ids, request_digest
from llmguard.errors import LlmguardError
from llmguard.golden import editing
from llmguard.store import golden as stored
from llmguard.store.golden import Change


class Imported(Struct):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    duplicates: dict[str, str] = field(default_factory=dict)  # each id left out, and the case that it repeats
    outdated: list[str] = field(default_factory=list)  # not edited in the file, but changed in the set
    conflicts: list[Change] = field(default_factory=list)  # edited in both; the set's last change to each


async def import_cases(
    connection: AsyncConnection, rows: Iterable[Case], *, by: str, reason: str = "", file: str = ""
) -> Imported:
    """Adds new rows and applies edited ones. `file` identifies the file, so that it can be imported again."""
    await editing.lock(connection)
    present = {case.id: case for case in await stored.cases(connection)}
    histories = defaultdict[str, list[Change]](list)
    for change in await stored.changes(connection):
        histories[change.case_id].append(change)

    result = Imported()
    edited = []
    for row in rows:
        old, history, content = present.get(row.id), histories[row.id], content_digest(row)
        current = content_digest(old) if old else ""
        base = _base_digest(row, history, by, file)
        if content == current:
            result.unchanged += 1
        elif base is None:
            edited.append(row)
        elif content in (base, row.export_hash):
            result.outdated.append(row.id)
        elif base != current:
            result.conflicts.append(history[0])
        else:
            edited.append(row)

    requests = {request_digest(case): case.id for case in _after_updates(present, edited)}
    changes, unexplained = [], []
    for row in edited:
        old = present.get(row.id)
        why = _reason(row, old, histories[row.id], reason)
        if old and not why:
            unexplained.append(row.id)
        elif not old and (first := requests.setdefault(request_digest(row), row.id)) != row.id:
            result.duplicates[row.id] = first
        else:
            # A golden set is chosen rather than sampled, so its cases all weigh the same.
            case = replace(without_source(row), change_reason=why or "imported")
            change = editing.change_to(case, old, "updated" if old else "added", by)
            changes.append(replace(change, file=file, export_hash=row.export_hash))
    if unexplained:
        raise LlmguardError(
            f"the golden set has other content under the ids {first_ids(unexplained)}, so nothing was "
            "imported; to replace it, say why with --reason or in each row's `change_reason`"
        )
    if changes:
        await editing.save(connection, changes)
    result.added = sum(change.old is None for change in changes)
    result.updated = len(changes) - result.added
    return result


def _base_digest(row: Case, history: Sequence[Change], by: str, file: str) -> str | None:
    """The content of the case when the row was last in step with the set: at its export, or at an earlier
    import of the same file. None for a row that was not exported from this set."""
    if not row.export_hash:
        return None
    for change in history:  # the newest first
        same_row = file and (change.file, change.by, change.export_hash) == (file, by, row.export_hash)
        if same_row or change.content == row.export_hash:
            return change.content
    return None


def _after_updates(present: dict[str, Case], edited: Sequence[Case]) -> Iterable[Case]:
    return (present | {row.id: row for row in edited if row.id in present}).values()


def _reason(row: Case, old: Case | None, history: Sequence[Change], typed: str) -> str:
    """An exported row still holds the reason for an earlier change, which does not explain this one."""
    if row.change_reason in {"", *(change.reason for change in history)}:
        return typed
    if row.export_hash and not old:  # from another set, or copied from another line
        return typed or row.change_reason
    return row.change_reason

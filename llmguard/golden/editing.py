"""Changes to the golden set, each logged with who made it and why."""

import time
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import privacy
from llmguard.datasets import Case
from llmguard.datasets.identity import content_digest, conversation_digest, first_ids, request_digest
from llmguard.datasets.rows import quoted
from llmguard.errors import LlmguardError
from llmguard.golden import fields
from llmguard.store import golden as stored
from llmguard.store import locks

DIFFICULTIES = ("easy", "medium", "hard")


class Duplicate(LlmguardError):
    def __init__(self, case_id: str) -> None:
        super().__init__(f"this request is already in the golden set, as the case {quoted(case_id)}")
        self.case_id = case_id


class Conflict(LlmguardError):
    def __init__(self, change: stored.Change, names: Iterable[str]) -> None:
        super().__init__(
            f"{change.by} changed the same part ({', '.join(names)}) while you were editing; "
            "see the case's history, and save again to replace their version"
        )


class NoSuchCase(LlmguardError):
    def __init__(self, case_id: str) -> None:
        super().__init__(f"the golden set has no case {quoted(case_id)}")


class Draft(Struct):
    case: Case
    edits: list[str]  # what a person should look at before relying on the case


def edits_needed(case: Case) -> list[str]:
    edits = []
    replayed = msgspec.json.encode([case.messages, case.context, case.tools, case.reference]).decode()
    if found := privacy.placeholders(replayed):
        edits.append(
            f"A replay sends stand-ins for {', '.join(found)}; type values of your own if they matter."
        )
    lacking = {*case.unseen, *(kind for message in case.messages for kind in message.attachments)}
    if lacking:
        names = ", ".join(sorted(kind.replace("_", " ") for kind in lacking))
        edits.append(f"The model also saw what was not stored ({names}); describe it in the messages.")
    if case.reference is None and not case.criteria:
        edits.append("There is no reference answer or criterion; add one to say what a good answer is.")
    return edits


async def lock(connection: AsyncConnection) -> None:
    """Every change reads the set before it writes, so changes take turns, across replicas too."""
    await locks.hold(connection, locks.Lock.GOLDEN_SET)


def change_to(case: Case, old: Case | None, action: str, by: str) -> stored.Change:
    digest = content_digest(case)
    return stored.Change(time.time(), case.id, action, by, case.change_reason, digest, old=old, new=case)


async def save(connection: AsyncConnection, changes: Sequence[stored.Change]) -> None:
    """Writes each change's new case to the set, and the change to the log."""
    cases = [change.new for change in changes if change.new]
    await stored.put(connection, [stored.Entry(c, request_digest(c), conversation_digest(c)) for c in cases])
    await stored.log(connection, changes)


def _check_question(case: Case) -> None:
    if not any(message.content.strip() or message.attachments for message in case.messages):
        raise LlmguardError("a case needs a question")


def _check_difficulty(case: Case) -> None:
    if case.difficulty and case.difficulty not in DIFFICULTIES:
        raise LlmguardError(f"the difficulty is easy, medium or hard, not {quoted(case.difficulty)}")


async def _alike(connection: AsyncConnection, case: Case, besides: str = "") -> list[str]:
    """The other cases in which the user says the same. It raises if one has the very same request."""
    alike, request = await stored.alike(connection, conversation_digest(case)), request_digest(case)
    same = [case_id for case_id, digest in alike.items() if digest == request]
    if case.origin:
        same += await stored.came_from(connection, [case.origin.exchange])
    if others := [case_id for case_id in same if case_id != besides]:
        raise Duplicate(others[0])
    return list(alike)


async def add(connection: AsyncConnection, case: Case, *, by: str) -> Draft:
    """Add a new case, giving it an id if it has none."""
    case.id, case.category = case.id.strip(), case.category.strip()
    case.difficulty = case.difficulty.strip().lower()
    case.criteria = tuple(filter(None, map(str.strip, case.criteria)))
    case.reference = (case.reference or "").strip() or None
    case.change_reason = case.change_reason.strip()
    _check_question(case)
    _check_difficulty(case)
    await lock(connection)
    request = request_digest(case)
    alike = await _alike(connection, case)
    if await stored.get(connection, case.id or request[:12]):
        # An id made from the request is taken only by that request, edited since.
        raise LlmguardError(f"the id {quoted(case.id)} is taken") if case.id else Duplicate(request[:12])
    case.id = case.id or request[:12]
    await save(connection, [change_to(case, None, "promoted" if case.origin else "added", by)])
    edits = edits_needed(case)
    if alike:
        edits.append(f"The user says the same in {first_ids(alike)}; remove this case if it adds nothing.")
    return Draft(case, edits)


def version_in(changes: Iterable[stored.Change], version: str) -> Case | None:
    """The case as it was when it had this content digest."""
    cases = (case for change in changes for case in (change.new, change.old) if case)
    return next((case for case in cases if content_digest(case) == version), None)


async def edit(
    connection: AsyncConnection,
    case_id: str,
    values: Mapping[str, str],
    version: str,
    *,
    by: str,
    reason: str = "",
) -> Case:
    """Applies the values that differ from those of `version`, the content digest that the editor saw.

    What others have changed since then stays, unless the editor changed it too. See `fields` for the names.
    """
    await lock(connection)
    if (old := await stored.get(connection, case_id)) is None:
        raise NoSuchCase(case_id)
    if unknown := values.keys() - fields.values(old).keys():
        raise LlmguardError(f"the case has no value {quoted(min(unknown))} to edit")
    edits = fields.changed(old, values)
    if version not in ("", content_digest(old)):
        changes = await stored.changes(connection, case_id=case_id, values=True)
        if seen := version_in(changes, version):
            edits = fields.changed(old, fields.changed(seen, values))
        theirs = fields.changed(seen, fields.values(old)) if seen else edits
        if clashes := [name for name in edits if name in theirs] if fields.edited(old, edits) != old else []:
            raise Conflict(changes[0], clashes)
    case = fields.edited(old, edits)
    if case == old:
        return old
    if case.messages != old.messages:
        _check_question(case)
    if case.difficulty != old.difficulty:
        _check_difficulty(case)
    if request_digest(case) != request_digest(old):
        await _alike(connection, case, besides=case_id)
    case.change_reason = reason.strip() or "edited"
    await save(connection, [change_to(case, old, "updated", by)])
    return case


async def restore(connection: AsyncConnection, case_id: str, *, by: str, reason: str = "") -> Case:
    """Undoes a removal. A case that is in the set stays as it is."""
    await lock(connection)
    if present := await stored.get(connection, case_id):
        return present
    last = await stored.changes(connection, 1, case_id=case_id, values=True)
    if not last or (case := last[0].old) is None:
        raise LlmguardError(f"the log has no text of a case {quoted(case_id)}, so it cannot be restored")
    await _alike(connection, case)
    restored = msgspec.structs.replace(change_to(case, None, "restored", by), reason=reason.strip())
    await save(connection, [restored])
    return case


async def remove(
    connection: AsyncConnection, case_id: str, *, by: str, reason: str = "", erase: bool = False
) -> None:
    """With `erase`, the log keeps none of the case's text either, even if the case was removed earlier."""
    await lock(connection)
    if old := await stored.get(connection, case_id):
        await stored.remove(connection, case_id)
        await stored.log(
            connection, [stored.Change(time.time(), case_id, "removed", by, reason, "", old=old)]
        )
    elif not (erase and await stored.changes(connection, 1, case_id=case_id)):
        raise NoSuchCase(case_id)
    if erase:
        await stored.erase_values(connection, case_id)

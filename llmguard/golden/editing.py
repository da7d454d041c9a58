"""Changes to the golden set, each logged with who made it and why."""

import time
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import privacy
from llmguard.datasets import Case
from llmguard.datasets.identity import content_digest, conversation_digest, request_digest, some
from llmguard.datasets.rows import quoted
from llmguard.errors import LlmguardError
from llmguard.store import golden as stored
from llmguard.store import locks

DIFFICULTIES = ("easy", "medium", "hard")


class Duplicate(LlmguardError):
    def __init__(self, case_id: str) -> None:
        super().__init__(f"this request is already in the golden set, as the case {quoted(case_id)}")
        self.case_id = case_id


class Draft(Struct):
    case: Case
    edits: list[str]  # what a person should look at before relying on the case


class Imported(Struct):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    duplicates: dict[str, str] = field(default_factory=dict)  # each id left out, and the case that it repeats


def edits_needed(case: Case) -> list[str]:
    edits = []
    replayed = msgspec.json.encode([case.messages, case.context, case.tools, case.reference]).decode()
    if found := privacy.placeholders(replayed):
        edits.append(f"Replace {', '.join(found)} by made-up values: a replay would send the placeholders.")
    lacking = {*case.unseen, *(kind for message in case.messages for kind in message.attachments)}
    if lacking:
        names = ", ".join(sorted(kind.replace("_", " ") for kind in lacking))
        edits.append(f"The model also saw what was not stored ({names}); describe it in the messages.")
    if case.reference is None and not case.criteria:
        edits.append("There is no reference answer or criterion; add one to say what a good answer is.")
    return edits


async def _lock(connection: AsyncConnection) -> None:
    """Two people who add one request at the same moment, on two replicas, must get one case."""
    await locks.hold(connection, locks.Lock.GOLDEN_SET)


async def _write(connection: AsyncConnection, changed: Sequence[tuple[str, Case]], by: str) -> None:
    now = time.time()
    entries = [stored.Entry(case, request_digest(case), conversation_digest(case)) for _, case in changed]
    log = [stored.Change(now, c.id, action, by, c.change_reason, content_digest(c)) for action, c in changed]
    await stored.put(connection, entries)
    await stored.log(connection, log)


async def add(connection: AsyncConnection, case: Case, *, by: str) -> Draft:
    """Add a new case, giving it an id if it has none."""
    case.id, case.category = case.id.strip(), case.category.strip()
    case.difficulty = case.difficulty.strip().lower()
    case.criteria = tuple(filter(None, map(str.strip, case.criteria)))
    case.reference = (case.reference or "").strip() or None
    case.change_reason = case.change_reason.strip()
    if not any(message.content.strip() or message.attachments for message in case.messages):
        raise LlmguardError("a case needs a question")
    if case.difficulty and case.difficulty not in DIFFICULTIES:
        raise LlmguardError(f"the difficulty is easy, medium or hard, not {quoted(case.difficulty)}")
    await _lock(connection)
    request = request_digest(case)
    alike = await stored.alike(connection, conversation_digest(case))
    same = [case_id for case_id, digest in alike.items() if digest == request]
    if case.origin:
        same += await stored.came_from(connection, [case.origin.exchange])
    if same:
        raise Duplicate(same[0])
    if await stored.get(connection, case.id or request[:12]):
        # An id made from the request is taken only by that request, edited since.
        raise LlmguardError(f"the id {quoted(case.id)} is taken") if case.id else Duplicate(request[:12])
    case.id = case.id or request[:12]
    await _write(connection, [("promoted" if case.origin else "added", case)], by)
    edits = edits_needed(case)
    if alike:
        edits.append(f"The user says the same in {some(list(alike))}; remove this case if it adds nothing.")
    return Draft(case, edits)


async def put(connection: AsyncConnection, cases: Iterable[Case], *, by: str, reason: str = "") -> Imported:
    """Add cases, and replace those whose id is in the set. Replacing one takes a reason."""
    await _lock(connection)
    present = {case.id: case for case in await stored.cases(connection)}
    given = {case.id: replace(case, probability=1.0) for case in cases}
    if not given:
        raise LlmguardError("there are no cases to import")
    requests = {request_digest(case): case.id for case in (present | given).values() if case.id in present}
    result, changed, unexplained = Imported(), [], []
    for case in given.values():
        why = case.change_reason
        if (old := present.get(case.id)) is None:
            if (first := requests.setdefault(request_digest(case), case.id)) != case.id:
                result.duplicates[case.id] = first
                continue
            result.added += 1
            changed.append(("added", replace(case, change_reason=why or reason or "imported", line=0)))
        elif content_digest(old) == content_digest(case):
            result.unchanged += 1
        elif why := (why if why and why != old.change_reason else reason):
            result.updated += 1
            changed.append(("updated", replace(case, change_reason=why, line=0)))
        else:
            unexplained.append(case.id)
    if unexplained:
        raise LlmguardError(
            f"the golden set has other content under the ids {some(unexplained)}, so nothing was imported; "
            "to replace it, say why with --reason or in each row's `change_reason`"
        )
    if changed:
        await _write(connection, changed, by)
    return result


async def remove(connection: AsyncConnection, case_id: str, *, by: str, reason: str = "") -> None:
    if not await stored.remove(connection, case_id):
        raise LlmguardError(f"the golden set has no case {quoted(case_id)}")
    await stored.log(connection, [stored.Change(time.time(), case_id, "removed", by, reason, "")])

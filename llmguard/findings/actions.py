"""What people do with a finding."""

import time
from contextlib import suppress

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import golden
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.review.queue import WHOLE_ANSWER, severity
from llmguard.store import exchanges, findings, review_queue
from llmguard.store.findings import Finding, Status
from llmguard.text import printable

LONGEST_NAME = 200
REQUESTED = 3.0  # added to an example's severity, which puts it ahead of what was flagged automatically


async def rename(connection: AsyncConnection, finding: Finding, name: str, *, by: str) -> None:
    """An empty name brings back the title that the search gives it."""
    name = " ".join(printable(name).split())
    if len(name) > LONGEST_NAME:
        raise LlmguardError(f"a title can have at most {LONGEST_NAME} characters")
    if name != finding.title:  # saving the search's own title must not put it beyond erasure
        await findings.change(connection, finding.id, name=name, changed_by=by)


async def set_status(connection: AsyncConnection, finding: Finding, status: Status, *, by: str) -> None:
    if status != finding.status:
        await findings.change(connection, finding.id, status=status, status_time=time.time(), changed_by=by)


async def examples_of(connection: AsyncConnection, finding: Finding) -> list[Exchange]:
    stored = await exchanges.get_many(connection, finding.examples)
    return [stored[name] for name in finding.examples if name in stored]


async def _readable_examples(connection: AsyncConnection, finding: Finding) -> list[Exchange]:
    if readable := [exchange for exchange in await examples_of(connection, finding) if exchange.messages]:
        return readable
    raise LlmguardError("this finding has no example whose text is still stored")


async def add_to_golden_set(connection: AsyncConnection, finding: Finding, *, by: str) -> list[str]:
    """The ids of the new cases. The reason names the finding by its id, since erasure must reach a title."""
    added = []
    for exchange in await _readable_examples(connection, finding):
        with suppress(golden.Duplicate):
            draft = await golden.promote(connection, exchange, by=by, reason=f"from the finding {finding.id}")
            added.append(draft.case.id)
    return added


async def send_to_review(connection: AsyncConnection, finding: Finding) -> list[str]:
    """The ids of the examples that now wait, each as an item of its own. Reviewed ones are left out."""
    examples = await _readable_examples(connection, finding)
    waiting = [e for e in examples if not any(score.source == "human" for score in e.scores)]
    await review_queue.lock(connection)
    for exchange in waiting:
        await review_queue.single_out(
            connection,
            exchange.id,
            severity(exchange.scores) + REQUESTED,
            rubric=msgspec.json.encode(WHOLE_ANSWER).decode(),
        )
    return [exchange.id for exchange in waiting]

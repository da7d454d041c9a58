"""From a live exchange to a golden case."""

from collections.abc import Sequence

from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.datasets import Origin
from llmguard.datasets.cases import case_of, without_source
from llmguard.datasets.rows import quoted
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange, Message
from llmguard.golden.editing import Draft, add, edits_needed
from llmguard.store import feedback, reviews


def draft(exchange: Exchange) -> Draft:
    """The case that promotion would make. It keeps the answer as what went wrong, never as the reference."""
    failed = tuple(dict.fromkeys(score.name for score in exchange.scores if score.passed is False))
    case = replace(
        without_source(case_of(exchange)),
        id="",
        category=exchange.app,
        difficulty="hard" if failed else "medium",
        latency=None,
        cost=None,
        origin=Origin(
            exchange=exchange.id,
            time=exchange.time,
            app=exchange.app,
            model=exchange.model,
            prompt=exchange.prompt,
            session=exchange.session,
            user=exchange.user,
            failed=failed,
        ),
    )
    return Draft(case, edits_needed(case))


async def stored_exchange(connection: AsyncConnection, exchange_id: str) -> Exchange:
    """By our id or the provider's."""
    found = await feedback.exchange_of(connection, exchange_id.strip())
    if found is None:
        raise LlmguardError(
            f"no stored exchange has the id {quoted(exchange_id)}; only sampled and flagged ones are stored, "
            "and `llmguard export` lists them"
        )
    return found


async def with_review(connection: AsyncConnection, exchange: Exchange) -> tuple[Exchange, str]:
    """The exchange with its reviewer's correction as the reference, and the reviewer's note."""
    review = await reviews.correction(connection, exchange.id)
    if review and review.corrected.strip() not in ("", exchange.answer.strip()):
        exchange = replace(exchange, reference=review.corrected)
    return exchange, review.note if review else ""


async def promote(
    connection: AsyncConnection,
    exchange: Exchange,
    *,
    by: str,
    reason: str | None = None,
    reference: str | None = None,
    category: str | None = None,
    difficulty: str | None = None,
    criteria: Sequence[str] | None = None,
    messages: list[Message] | None = None,
    keep_answer: bool = False,
) -> Draft:
    """Add a stored exchange to the set. What is None comes from its review, or from the draft."""
    case = draft(exchange).case
    case.messages = messages or case.messages
    if not case.messages:
        raise LlmguardError("the text of this exchange was not kept, so there is no request to replay")
    if keep_answer and reference:
        raise LlmguardError("give a reference or keep the answer as the reference, not both")
    if keep_answer and not (reference := exchange.choices[0].visible if exchange.choices else ""):
        raise LlmguardError("this exchange has no answer text to keep as the reference")

    reviewed, note = await with_review(connection, exchange)
    case.reference = reviewed.reference if reference is None else reference
    case.category = case.category if category is None else category
    case.difficulty = difficulty or case.difficulty
    case.criteria = tuple(criteria or ())
    origin = case.origin or Origin()
    origin.by = by
    default = f"failed {', '.join(origin.failed)}" if origin.failed else "seen in production"
    origin.reason = (note if reason is None else reason) or default
    case.change_reason = origin.reason
    return await add(connection, case, by=by)

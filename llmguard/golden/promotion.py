"""From a live exchange to a golden case."""

from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.datasets import Case, Origin
from llmguard.datasets.rows import quoted
from llmguard.errors import LlmguardError
from llmguard.exchange import Choice, Exchange, Message
from llmguard.golden.editing import Draft, add, edits_needed
from llmguard.store import feedback, reviews


def draft(exchange: Exchange) -> Draft:
    """The case that promotion would make. It keeps the answer as what went wrong, never as the reference."""
    failed = tuple(dict.fromkeys(score.name for score in exchange.scores if score.passed is False))
    choice = exchange.choices[0] if exchange.choices else Choice()
    case = Case(
        category=exchange.app,
        difficulty="hard" if failed else "medium",
        tags=exchange.tags,
        messages=list(exchange.messages),
        context=exchange.context,
        tools=exchange.tools,
        wants_json=exchange.wants_json,
        schema=exchange.schema,
        parameters=exchange.parameters,
        unseen=exchange.unseen,
        reference=exchange.reference,
        answer=(choice.text or choice.refusal) if exchange.generated else None,
        tool_calls=choice.tool_calls,
        finish=choice.finish,
        stop=choice.stop,
        citations=exchange.citations,
        app=exchange.app,
        model=exchange.model,
        path=exchange.path,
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
    """Add a stored exchange to the set. Whatever is left blank comes from its review, or from the draft."""
    case = draft(exchange).case
    case.messages = messages or case.messages
    if not case.messages:
        raise LlmguardError("the text of this exchange was not kept, so there is no request to replay")
    if keep_answer and reference:
        raise LlmguardError("give a reference or keep the answer as the reference, not both")
    if keep_answer and not (reference := exchange.choices[0].visible if exchange.choices else ""):
        raise LlmguardError("this exchange has no answer text to keep as the reference")

    if review := await reviews.correction(connection, exchange.id):
        reason = reason or review.note
        if review.corrected.strip() != exchange.answer.strip():
            reference = reference or review.corrected
    case.reference = (reference or "").strip() or case.reference
    case.category = category or case.category
    case.difficulty = difficulty or case.difficulty
    case.criteria = tuple(criteria or ())
    origin = case.origin or Origin()
    origin.by = by
    origin.reason = reason or (
        f"failed {', '.join(origin.failed)}" if origin.failed else "seen in production"
    )
    case.change_reason = origin.reason
    return await add(connection, case, by=by)

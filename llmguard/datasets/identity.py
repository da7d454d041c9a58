"""What makes two cases, or two sets, the same."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from llmguard.datasets.cases import Case, without_source
from llmguard.datasets.rows import quoted
from llmguard.exchange import Message
from llmguard.text import digest, folded


def first_ids(ids: Sequence[str]) -> str:
    """The first few ids, for a message."""
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return ", ".join(map(quoted, ids[:5])) + more


def _turn(message: Message) -> object:
    # Providers make up new tool call ids each time, so those say nothing about the request.
    calls = [(call.name, call.arguments) for call in message.tool_calls]
    return message.role, " ".join(message.content.split()), message.documents, calls


def request_digest(case: Case) -> str:
    """The same for two cases that ask a model the same thing."""
    # A case with nothing but an answer asks nothing, and is told apart by that answer.
    asked = [_turn(message) for message in case.messages] or case.variables or case.answer
    return digest(asked, case.context, case.variables, case.tools, case.schema)


def conversation_digest(case: Case) -> str:
    """The same for two cases in which the user says the same, whatever the system prompt and context."""
    return digest([folded(message.content) for message in case.messages if message.role == "user"])


def content_digest(case: Case) -> str:
    """Changes with any edit to a case, other than to its reason or to what the reader works out."""
    content = replace(without_source(case), change_reason="", redactions={}, stop="unknown")
    return digest(content)[:16]


def content_version(cases: Iterable[Case]) -> str:
    """Changes with what the cases ask and expect; not with their order, answers or history."""
    digests = [
        digest(
            *(case.id, case.category, case.difficulty, case.tags),
            *(case.messages, case.context, case.variables, case.tools),
            *(case.wants_json, case.schema, case.parameters),
            *(case.reference, case.criteria, case.relevant_doc_ids, case.relevance),
        )
        for case in cases
    ]
    return digest(sorted(digests))[:12]

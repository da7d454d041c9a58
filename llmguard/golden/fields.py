"""A case as the named pieces of text that a person can edit."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from llmguard.datasets import Case
from llmguard.errors import LlmguardError
from llmguard.exchange import Message, ToolCall

DESCRIBED = "described"  # "on" once the messages describe what the model saw and llmguard did not store


def lines(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines())))


def _numbered(prefix: str, texts: Iterable[str]) -> dict[str, str]:
    return {f"{prefix}-{place}": text for place, text in enumerate(texts)}


def _arguments(call: ToolCall) -> str:
    return call.arguments if call.malformed else msgspec.json.encode(call.arguments).decode()


def values(case: Case) -> dict[str, str]:
    found = {
        "reference": case.reference or "",
        "criteria": "\n".join(case.criteria),
        "category": case.category,
        "difficulty": case.difficulty,
        "tags": "\n".join(case.tags),
        DESCRIBED: "",
    }
    for place, message in enumerate(case.messages):
        found[f"message-{place}"] = message.content
        found |= _numbered(f"document-{place}", message.documents)
        found |= _numbered(f"arguments-{place}", map(_arguments, message.tool_calls))
    return found | _numbered("context", case.context) | _numbered("variable", case.variables.values())


def changed(case: Case, given: Mapping[str, str]) -> dict[str, str]:
    """Those of the values that differ from the case's. Browsers rewrite line endings, which is no edit."""
    return {
        name: given[name]
        for name, text in values(case).items()
        if name in given and given[name].splitlines() != text.splitlines()
    }


def _with_arguments(call: ToolCall, written: str | None) -> ToolCall:
    if written is None:
        return call
    try:
        return replace(call, arguments=msgspec.json.decode(written), malformed=False)
    except msgspec.DecodeError as error:
        raise LlmguardError(f"the arguments of the call to {call.name} are not JSON: {error}") from None


def edited(case: Case, edits: Mapping[str, str]) -> Case:
    def texts(prefix: str, old: Iterable[str]) -> tuple[str, ...]:
        return tuple(edits.get(name, text) for name, text in _numbered(prefix, old).items())

    def message(place: int, old: Message) -> Message:
        calls = enumerate(old.tool_calls)
        return replace(
            old,
            content=edits.get(f"message-{place}", old.content),
            documents=texts(f"document-{place}", old.documents),
            tool_calls=tuple(_with_arguments(call, edits.get(f"arguments-{place}-{n}")) for n, call in calls),
            attachments=() if edits.get(DESCRIBED) else old.attachments,
        )

    return replace(
        case,
        messages=[message(*numbered) for numbered in enumerate(case.messages)],
        context=texts("context", case.context),
        variables=dict(zip(case.variables, texts("variable", case.variables.values()), strict=True)),
        unseen=() if edits.get(DESCRIBED) else case.unseen,
        reference=edits["reference"].strip() or None if "reference" in edits else case.reference,
        criteria=lines(edits["criteria"]) if "criteria" in edits else case.criteria,
        tags=lines(edits["tags"]) if "tags" in edits else case.tags,
        category=edits.get("category", case.category).strip(),
        difficulty=edits["difficulty"].strip().lower() if "difficulty" in edits else case.difficulty,
    )

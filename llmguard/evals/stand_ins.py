"""Puts stand-ins in place of a case's redaction placeholders, so that it is checked as it was live."""

from msgspec.structs import replace

from llmguard import privacy
from llmguard.datasets import Case
from llmguard.datasets.cases import answer_text


def with_stand_ins(case: Case) -> Case:
    stored = case.to_exchange()
    # An exchange has no variables, so they travel behind the context and share its stand-ins.
    passages = len(case.context)
    stored.context += tuple(case.variables.values())
    filled = privacy.fill_placeholders(stored)
    if filled is stored:
        return case
    return replace(
        case,
        messages=filled.messages,
        context=filled.context[:passages],
        variables=dict(zip(case.variables, filled.context[passages:], strict=True)),
        tools=filled.tools,
        schema=filled.schema,
        parameters=filled.parameters,
        redactions=filled.redactions,
        reference=filled.reference,
        answer=None if case.answer is None else answer_text(filled.choices[0]),
        tool_calls=filled.tool_calls,
        citations=filled.citations,
        recording=replace(case.recording, choices=filled.choices) if case.recording else None,
    )

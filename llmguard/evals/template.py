"""The system prompt under test, and where each case's context goes."""

import re
from collections.abc import Sequence

from llmguard.config.judge import Marker
from llmguard.datasets import Case
from llmguard.exchange import Message
from llmguard.judge.context import holds_context

_PLACEHOLDER = re.compile(r"\{\{ ?(\w+) ?\}\}|\{(\w+)\}")
_USUAL_MARKERS = [
    *(Marker(start=f"<{tag}>", end=f"</{tag}>") for tag in ("context", "documents", "sources", "passages")),
    *(
        Marker(start=f"\n{heading}")
        for heading in ("Context:", "Documents:", "Sources:", "## Context", "# Context")
    ),
]


class Template:
    """Only known names are filled in, so the braces of a JSON example need no escaping."""

    def __init__(self, text: str | None, markers: Sequence[Marker]) -> None:
        self.text = text
        self.names = {double or single for double, single in _PLACEHOLDER.findall(text or "")}
        self._markers = markers
        self._replaces_prompt = text is not None and "system" not in self.names

    def context_of(self, case: Case) -> tuple[str, ...]:
        """The case's passages, taken out of its system prompt if this template replaces that."""
        if case.context or not self._replaces_prompt:
            return case.context
        own = _own_prompt(case)
        for marker in self._markers or _USUAL_MARKERS:
            pieces = own.split(marker.start)[1:]
            if marker.end:  # instructions often name the opening tag alone
                pieces = [piece.partition(marker.end)[0] for piece in pieces if marker.end in piece]
            if passages := tuple(filter(None, map(str.strip, pieces))):
                return passages
        return ()

    def would_drop_context(self, case: Case) -> bool:
        """Whether the prompt that is replaced holds passages that cannot be told from its instructions."""
        if not self._replaces_prompt or self.context_of(case):
            return False
        return case.to_exchange().has_passages or holds_context(_own_prompt(case), self._markers)

    def to_send(self, case: Case, context: Sequence[str]) -> list[Message]:
        """Context that the template has no place for follows the system prompt."""
        passages = "\n\n".join(context)
        messages = self._fill(case, passages)
        placed = "context" in self.names or all(any(p in m.content for m in messages) for p in context)
        if placed:
            return messages
        block = f"<context>\n{passages}\n</context>"
        if messages and messages[0].role == "system":
            return [Message("system", f"{messages[0].content}\n\n{block}"), *messages[1:]]
        return [Message("system", block), *messages]

    def to_score(self, case: Case) -> list[Message]:
        """The checks and the judge get the context apart, and need not read it twice."""
        return self._fill(case, "[context]")

    def _fill(self, case: Case, context: str) -> list[Message]:
        if self.text is None:
            return list(case.messages)
        own = case.to_exchange()
        values = case.variables | {"context": context, "question": own.question, "system": own.system_prompt}
        filled = _PLACEHOLDER.sub(lambda found: values.get(found[1] or found[2], found[0]), self.text)
        return [
            Message("system", filled),
            *(message for message in case.messages if message.role != "system"),
        ]


def _own_prompt(case: Case) -> str:
    """With a leading newline, so that a heading on the first line is found like any other."""
    return "\n" + case.to_exchange().system_prompt

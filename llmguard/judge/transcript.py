"""An exchange as the judge will see it: labelled parts, cut to a budget, and what is missing from them."""

from collections.abc import Sequence
from itertools import groupby

import msgspec
from msgspec import Struct

from llmguard.config.judge import JudgeSettings, Marker
from llmguard.exchange import CUT_ANSWER, CUT_QUESTION, CUT_REQUEST, CUT_SHORT, Exchange, Message, ToolCall
from llmguard.formats.parts import MEDIA
from llmguard.judge.context import holds_context
from llmguard.judge.rubric import Evidence, Rubric
from llmguard.llm.tokens import tokens_in

ANSWER = "answer under judgement"
LABEL_TOKENS = 15
SMALLEST_EXCERPT = 60  # tokens
# A long part leaves this share of the remaining room to the parts that rank below it.
RESERVED_SHARE = 0.25
# The ranks of parts, in the order in which they get room.
ANSWERS, QUESTION, INSTRUCTIONS, TURNS, UNUSED_TOOLS = range(5)

NOUNS: dict[Evidence, str] = {
    "answer": "the answer",
    "question": "the request",
    "context": "the context",
    "history": "the earlier conversation",
    "reference": "the reference answer",
    "tools": "the tool definitions",
}

# What is incomplete when an exchange was cut to fit the store.
CUT_IN_STORE: dict[str, tuple[Evidence, ...]] = {
    CUT_ANSWER: ("answer",),
    CUT_QUESTION: ("question",),
    CUT_REQUEST: ("context", "history"),
}


class Part(Struct):
    label: str
    text: str | None  # None once it has been left out
    rank: int
    evidence: tuple[Evidence, ...]  # what is incomplete if this part is cut


class Transcript:
    whole_conversation = False

    def __init__(self, exchange: Exchange, settings: JudgeSettings, answers: dict[str, Exchange]) -> None:
        """`answers` are the exchanges whose answers are shown, by label."""
        self.calls_tools = any(answered.tool_calls for answered in answers.values())
        self.quotable = [text for answered in answers.values() for text in _answer_texts(answered)]
        self.has: set[Evidence] = set()
        self._prompts_with_context = _prompts_with_context(exchange, settings.context_markers)
        self._gaps = _unseen(exchange)
        parts = [*self._request(exchange)]
        parts += [Part(label, _answer(answered), ANSWERS, ("answer",)) for label, answered in answers.items()]
        self._fit(parts, settings.conversation_tokens)
        self.parts: list[tuple[str, str]] = []
        for left_out, run in groupby(parts, lambda part: part.text is None):
            if left_out:
                self.parts.append(("gap", f"[{len(list(run))} parts cut to fit]"))
            else:
                self.parts += [(part.label, part.text or "") for part in run]

    def applies(self, rubric: Rubric) -> bool:
        return rubric.only_with is None or rubric.only_with in self.has or rubric.only_with in self._gaps

    def skip_reason(self, rubric: Rubric) -> str | None:
        """Why this criterion cannot be judged from what is shown, if it cannot."""
        for evidence in ("answer", *rubric.needs):
            if evidence in self._gaps:
                return self._gaps[evidence]
        if rubric.only_with and rubric.only_with not in self.has:
            return self._gaps.get(rubric.only_with, f"{NOUNS[rubric.only_with]} is absent")
        return None

    def _request(self, exchange: Exchange) -> list[Part]:
        parts = []
        if exchange.tools:
            tools = _json(exchange.tools)
            rank = INSTRUCTIONS if self.calls_tools else UNUSED_TOOLS
            parts.append(Part("tools offered", tools, rank, ("tools",) if self.calls_tools else ()))
        if exchange.schema is not None or exchange.wants_json:
            schema = "" if exchange.schema is None else f" with the schema {_json(exchange.schema)}"
            parts.append(Part("required format", f"JSON{schema}", INSTRUCTIONS, ()))
        if exchange.unseen:
            parts.append(
                Part("available to the assistant, not shown", ", ".join(exchange.unseen), QUESTION, ())
            )
        roles = [message.role for message in exchange.messages]
        asked = max((index for index, role in enumerate(roles) if role == "user"), default=-1)
        if "assistant" in roles[: max(asked, 0)]:
            self.has.add("history")
        for index, message in enumerate(exchange.messages):
            parts += self._turn(message, is_question=index == asked)
        if any(exchange.context):
            parts.append(self._context("retrieved context", exchange.context, INSTRUCTIONS))
        if exchange.reference:
            self.has.add("reference")
            parts.append(Part("reference answer", exchange.reference, QUESTION, ("reference",)))
        return parts

    def _turn(self, message: Message, is_question: bool) -> list[Part]:
        text = message_text(message.content, message.tool_calls, message.attachments)
        parts = [self._context("documents", message.documents, TURNS)] if message.documents else []
        if message.role == "tool":
            call = f"(for call {message.tool_call_id})\n" if message.tool_call_id else ""
            return [*parts, self._context("tool result", [call + text], TURNS)]
        rank = QUESTION if is_question else INSTRUCTIONS if message.role == "system" else TURNS
        if message.content in self._prompts_with_context:
            return [*parts, self._context(f"{message.role}, with retrieved context", [text], rank)]
        # A system prompt too long to show is mostly facts, whether or not it calls them context.
        evidence: Evidence = "question" if is_question else "context" if rank == INSTRUCTIONS else "history"
        return [*parts, Part(message.role, text, rank, (evidence,))]

    def _context(self, label: str, passages: Sequence[str], rank: int) -> Part:
        self.has.add("context")
        return Part(label, "\n\n".join(passages), rank, ("context",))

    def _fit(self, parts: list[Part], room: int) -> None:
        ranked = sorted(parts, key=lambda part: -part.rank)[::-1]  # the newest first within a rank
        sizes = [tokens_in(part.text or "") + LABEL_TOKENS for part in ranked]
        wanted, full = sum(sizes), False
        for part, size in zip(ranked, sizes, strict=True):
            wanted -= size
            share = room - min(wanted, int(room * RESERVED_SHARE))
            # Short turns may use up the room, since nothing below them is worth more.
            if not full and size <= (room if part.rank >= TURNS else share):
                room -= size
                continue
            full = full or share < SMALLEST_EXCERPT
            part.text = None if full else excerpt(part.text or "", share - 2 * LABEL_TOKENS)
            room -= share
            for evidence in part.evidence:
                self._gaps.setdefault(evidence, f"{NOUNS[evidence]} was cut to fit judge.conversation_tokens")


def _prompts_with_context(exchange: Exchange, markers: Sequence[Marker]) -> list[str]:
    prompts = [message for message in exchange.messages if message.role in ("system", "user")]
    by_template = exchange.has_passages and not markers
    return [
        message.content
        for message in prompts
        if (by_template and message.role == "system") or holds_context(message.content, markers)
    ]


def retrieved_context(exchange: Exchange, markers: Sequence[Marker]) -> list[str]:
    """All that the answer should rest on: passages, documents, tool results and prompts that hold any."""
    documents = [text for message in exchange.messages for text in message.documents]
    results = [message.content for message in exchange.messages if message.role == "tool"]
    return [*filter(None, exchange.context), *documents, *results, *_prompts_with_context(exchange, markers)]


def excerpt(text: str, tokens: int) -> str:
    """The start and the end, which is where instructions and questions are."""
    each = tokens * 2
    while tokens_in(text[:each] + text[-each:]) > tokens:
        each = each * 3 // 4
    return f"{text[:each]}\n[{len(text) - 2 * each:,} characters cut to fit]\n{text[-each:]}"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def message_text(text: str, calls: Sequence[ToolCall], attachments: Sequence[str]) -> str:
    lines = [text] if text else []
    lines += [f"[{kind}, not shown]" for kind in attachments]
    lines += [f"[tool call] {_json(call)}" for call in calls]
    return "\n".join(lines)


def _answer(exchange: Exchange) -> str:
    if not exchange.choices:
        return ""
    choice = exchange.choices[0]
    text = message_text(choice.visible or choice.refusal, choice.tool_calls, choice.attachments)
    stopped_short = exchange.outcome == "broken" or choice.stop in CUT_SHORT
    return f"{text}\n[the user got nothing past this point]" if stopped_short else text


def _answer_texts(exchange: Exchange) -> list[str]:
    """What the model itself wrote, without the notes that the judge is shown beside it."""
    said = [choice.visible or choice.refusal for choice in exchange.choices[:1]]
    return [*said, *map(_json, exchange.tool_calls)]


def _unseen(exchange: Exchange) -> dict[Evidence, str]:
    """Evidence that the model had, or gave, and that never reached us."""
    gaps: dict[Evidence, str] = {}
    attached = [kind for message in exchange.messages for kind in message.attachments]
    for kind in (*exchange.unseen, *attached):
        if kind in CUT_IN_STORE:
            gaps |= {part: f"{NOUNS[part]} was too long to store whole" for part in CUT_IN_STORE[kind]}
            continue
        gaps["context"] = reason = f"the model had evidence that the judge cannot see ({kind})"
        if kind in MEDIA:
            gaps["question"] = reason
        elif kind == "previous_response":
            gaps["history"] = reason
    if not any(message.content or message.documents for message in exchange.messages):
        gaps.setdefault("question", "the request is not known")
    if exchange.choices and (first := exchange.choices[0]).attachments and not first.visible:
        gaps["answer"] = f"the answer is not text ({first.attachments[0]})"
    return gaps

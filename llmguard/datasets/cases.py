"""One question of a data set, with what is known about its right answer."""

from typing import Any

import msgspec
from msgspec import Struct, field

from llmguard.exchange import CUT_SHORT, Choice, Exchange, Message, Outcome, Stop, Tool, ToolCall

# msgspec leaves a default out of what it writes only if it is the same object, so use this and not 1.0.
UNWEIGHTED = 1.0


class Origin(Struct, kw_only=True, omit_defaults=True):
    """The live exchange that a case was promoted from."""

    exchange: str = ""
    time: float = 0.0
    app: str = ""
    model: str = ""
    prompt: str = ""
    session: str = ""  # hashed, as stored
    user: str = ""  # hashed, as stored
    failed: tuple[str, ...] = ()  # the checks and criteria that it failed
    by: str = ""  # who promoted it
    reason: str = ""


class Recording(Struct):
    """What a row of `llmguard export` says of its answer beyond a case's own fields. The checks read it."""

    choices: list[Choice]
    outcome: Outcome
    detail: str
    format: str
    has_passages: bool = False


class Case(Struct, kw_only=True, omit_defaults=True):
    id: str = ""  # the file's own, else a hash of the request, so that it survives reordering
    category: str = ""
    difficulty: str = ""
    tags: tuple[str, ...] = ()

    messages: list[Message] = field(default_factory=list)
    context: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)  # for a prompt template
    tools: tuple[Tool, ...] = ()
    wants_json: bool = False
    schema: Any = None
    parameters: dict[str, Any] = field(default_factory=dict)
    unseen: tuple[str, ...] = ()
    redactions: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in Exchange

    reference: str | None = None
    criteria: tuple[str, ...] = ()  # rubric names, or requirements in words
    relevant_doc_ids: tuple[str, ...] = ()
    relevance: dict[str, float] = field(default_factory=dict)  # grades by id, where the file gives them

    answer: str | None = None  # None: yet to be asked. An empty answer is an answer.
    tool_calls: tuple[ToolCall, ...] = ()
    finish: str | None = None
    stop: Stop = "unknown"
    citations: tuple[str, ...] = ()
    retrieved_doc_ids: tuple[str, ...] | None = None  # None: yet to be retrieved
    app: str = ""
    model: str = ""
    path: str = ""
    latency: float | None = None  # seconds
    cost: float | None = None  # US dollars
    probability: float | None = UNWEIGHTED  # its chance of being sampled; None if it was not drawn at random
    conversation: str = ""  # the id that it shares with the other calls of its conversation

    origin: Origin | None = None
    change_reason: str = ""
    export_hash: str = ""  # in an exported golden set: the content digest that the case had at the export

    recording: Recording | None = None  # never written
    line: int = 0  # in the file that it was read from; never written

    @property
    def question(self) -> str:
        """The last thing that the user said."""
        return self.to_exchange().question

    def to_exchange(self) -> Exchange:
        """The request, and the answer if the case has one."""
        answer = Choice(self.answer or "", tool_calls=self.tool_calls, finish=self.finish, stop=self.stop)
        exchange = Exchange(
            id=self.id,
            path=self.path,
            app=self.app,
            tags=self.tags,
            messages=list(self.messages),
            tools=self.tools,
            wants_json=self.wants_json or self.schema is not None,
            schema=self.schema,
            parameters=dict(self.parameters),
            context=self.context,
            reference=self.reference,
            unseen=self.unseen,
            redactions=self.redactions,
            model=self.model,
            choices=[] if self.answer is None and not self.tool_calls else [answer],
            citations=self.citations,
            latency=self.latency,
            cost=self.cost,
            probability=self.probability,
        )
        if recording := self.recording:
            exchange.choices, exchange.format = list(recording.choices), recording.format
            exchange.outcome, exchange.detail = recording.outcome, recording.detail
            exchange.has_passages = recording.has_passages
        return exchange


def answer_text(choice: Choice) -> str:
    """The one text that a case keeps of a choice."""
    if choice.final_answer is not None:
        return choice.final_answer
    return choice.text or choice.transcript or choice.refusal


def case_of(exchange: Exchange) -> Case:
    """A stored exchange, with its whole answer."""
    choice = exchange.choices[0] if exchange.choices else Choice()
    return Case(
        id=exchange.id,
        tags=exchange.tags,
        messages=list(exchange.messages),
        context=exchange.context,
        tools=exchange.tools,
        wants_json=exchange.wants_json,
        schema=exchange.schema,
        parameters=exchange.parameters,
        unseen=exchange.unseen,
        redactions=exchange.redactions,
        reference=exchange.reference,
        answer=answer_text(choice) if exchange.generated else None,
        tool_calls=choice.tool_calls,
        finish=choice.finish,
        stop=choice.stop,
        citations=exchange.citations,
        app=exchange.app,
        model=exchange.model,
        path=exchange.path,
        latency=exchange.latency,
        cost=exchange.cost,
        probability=exchange.probability,
        conversation=exchange.conversation,
        recording=Recording(
            exchange.choices, exchange.outcome, exchange.detail, exchange.format, exchange.has_passages
        ),
    )


def without_source(case: Case) -> Case:
    """The case without what describes only the file or the sample that it was read from."""
    broke_off = case.recording and case.recording.outcome == "broken" and case.stop not in CUT_SHORT
    return msgspec.structs.replace(
        case,
        stop="interrupted" if broke_off else case.stop,
        export_hash="",
        probability=UNWEIGHTED,
        conversation="",
        recording=None,
        line=0,
    )


def case_row(case: Case) -> dict[str, Any]:
    """Plain JSON types that `read_cases` reads back as the same case."""
    row: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(case, recording=None, line=0))
    if case.question and case.messages == [Message("user", case.question)]:
        row["messages"] = case.question
        return {("question" if key == "messages" else key): value for key, value in row.items()}
    if case.messages and case.messages[-1].role == "assistant":
        row.setdefault("answer", None)  # or that last turn would be read as the answer
    return row

"""One request and its answer, the same whatever the wire format."""

from typing import Any, Literal

from msgspec import Struct, field, structs

from llmguard.reasoning import split_reasoning
from llmguard.score import Score

Role = Literal["system", "user", "assistant", "tool"]

Outcome = Literal[
    "answered",  # a generation that ran to its end
    "broken",  # a generation that the upstream cut off
    "cancelled",  # the client left first
    "upstream_error",  # an error status, an error under status 200, or no answer at all
    "uninspected",  # passed through unread; `Exchange.detail` says why
]

# Why a generation stopped, whatever the provider calls it.
Stop = Literal[
    "complete",
    "length",  # the token limit
    "filtered",  # the provider's content filter
    "refused",
    "repetition",  # the provider ended a loop
    "invalid_tool_call",  # the provider rejected the model's call
    "invalid_schema",  # the provider could not hold the output to its schema
    "interrupted",  # a timeout, or another fault of the provider's
    "unknown",
]
CUT_SHORT: frozenset[Stop] = frozenset({"length", "filtered", "repetition", "interrupted"})

# In `Exchange.unseen` when the stored copy was shortened: the request, the last user message, the answer.
CUT_REQUEST, CUT_QUESTION, CUT_ANSWER = "cut_request", "cut_question", "cut_answer"

UNSEEN_HISTORY = "previous_response"  # in `Exchange.unseen` while the provider alone has the earlier messages

TOOLSET = "*"  # the name of a `Tool` that stands for a set of tools which the provider defines


class ToolCall(Struct, gc=False, omit_defaults=True):
    name: str
    arguments: Any  # parsed JSON, or the text as sent when `malformed`
    id: str = ""
    malformed: bool = False
    namespace: str = ""  # of the tool


class Message(Struct, gc=False, omit_defaults=True):
    """A turn of the request. A tool's result is a message with the role `tool`."""

    role: Role
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    documents: tuple[str, ...] = ()  # the text of attached documents and search results
    attachments: tuple[str, ...] = ()  # the kind of each part that is not kept: image, audio, video, file
    is_error: bool = False  # the client marked this tool result as an error


class Tool(Struct, gc=False, omit_defaults=True):
    """A tool that the client offered and will run itself."""

    name: str
    description: str = ""
    parameters: Any = None  # a JSON schema; None for a tool that takes free text or has no schema
    namespace: str = ""  # the group that it was offered in; two groups may use one name
    disabled: tuple[str, ...] = ()  # the members of a toolset that the request turned off


class Usage(Struct, gc=False, omit_defaults=True):
    """What one model's work on an exchange is billed for."""

    # Counts by unit of price: input, cache_read, output, web_searches, ... No token is in two of them.
    units: dict[str, int]
    model: str = ""  # empty for the model that the request asked for

    @property
    def input_tokens(self) -> int:
        return sum([count for unit, count in self.units.items() if unit.startswith(("input", "cache"))])

    @property
    def output_tokens(self) -> int:
        return sum([count for unit, count in self.units.items() if unit.startswith("output")])


class Choice(Struct, gc=False, omit_defaults=True):
    text: str = ""  # as sent, with any inline reasoning and commentary
    reasoning: str = ""
    refusal: str = ""  # the provider's own refusal field
    tool_calls: tuple[ToolCall, ...] = ()
    attachments: tuple[str, ...] = ()  # the kind of each output that is not text: image, audio, ...
    finish: str | None = None  # the provider's own word
    stop: Stop = "unknown"
    transcript: str = ""  # the words of a spoken answer
    final_answer: str | None = None  # `text` without its commentary; None if it has no commentary

    @property
    def visible(self) -> str:
        """What a person reads or hears: the text after any inline reasoning, or else the transcript."""
        return split_reasoning(self.text)[1] or self.transcript

    @property
    def final(self) -> str:
        """`visible` without any commentary, the remarks that a model makes on its way to the answer."""
        return self.visible if self.final_answer is None else split_reasoning(self.final_answer)[1]

    @property
    def inline_reasoning(self) -> str:
        """The start of `text` that `visible` leaves out."""
        return split_reasoning(self.text)[0]


class Exchange(Struct, kw_only=True, gc=False, omit_defaults=True):
    id: str = ""
    time: float = 0.0  # Unix seconds at which the request arrived
    format: str = ""
    provider: str = ""
    source: Literal["", "trace", "import"] = ""  # how it came in; empty for the proxy and the middleware
    path: str = ""  # never the query, which can hold a key

    # Its scores are news to nobody, as in an import or a backfill: they teach baselines and raise no alarm.
    past: bool = False

    app: str = ""
    environment: str = ""  # such as staging; `ingest` adds it to the app's name
    prompt: str = ""  # the prompt's version
    session: str = ""
    user: str = ""
    tags: tuple[str, ...] = ()
    conversation: str = ""  # the id of the conversation's first call
    parent: str = ""  # the id of the call that this one continues
    earlier_calls: int = 0  # how many of its conversation came before it
    previous_response: str = ""  # the provider's id of the response that holds the history
    thread: str = ""  # the provider's id of the conversation

    requested_model: str = ""
    stream: bool = False
    messages: list[Message] = field(default_factory=list)  # the system prompt too
    is_kept_upstream: bool = False  # a later call can name this one as its `previous_response`
    has_instructions: bool = False  # the first message is not carried over by `previous_response`
    inherited: int = 0  # how many of the messages were not sent, but rebuilt from `previous_response`
    tools: tuple[Tool, ...] = ()
    wants_json: bool = False
    schema: Any = None  # the JSON schema that the request set for the answer
    # Allow-listed settings that a replay needs, under OpenAI's chat names: temperature, tool_choice, ...
    parameters: dict[str, Any] = field(default_factory=dict)
    context: tuple[str, ...] = ()  # passages given apart from the messages, as data sets do
    has_passages: bool = False  # the system prompt's template has a slot that passages fill
    reference: str | None = None
    # Evidence that the model had and we cannot see: image, audio, file, previous_response, server_tool, ...
    unseen: tuple[str, ...] = ()

    outcome: Outcome = "answered"
    detail: str = ""  # a short code that explains the outcome; never upstream or user text
    status: int = 200
    model: str = ""  # the snapshot that the response names, else the requested one
    response_id: str = ""
    choices: list[Choice] = field(default_factory=list)
    citations: tuple[str, ...] = ()  # URLs that the provider attached
    # Token counts are as the provider reports them; None is unknown, which is not zero.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    billed: tuple[Usage, ...] = ()  # all that the response reports, which those counts can leave out
    latency: float | None = None  # seconds
    first_token: float | None = None  # seconds; streams only
    cost: float | None = None  # US dollars
    traceparent: str = ""  # the caller's W3C trace context, then that of our own span

    scores: list[Score] = field(default_factory=list)
    enforced: Literal["", "blocked", "retried"] = ""
    # The chance that this exchange had of being stored. None: not drawn at random, so in no estimate.
    probability: float | None = None
    # For each placeholder, what its stand-in must be like: never the value. See `privacy.fill_placeholders`.
    redactions: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def answer(self) -> str:
        """The first choice's text, as sent."""
        return self.choices[0].text if self.choices else ""

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return self.choices[0].tool_calls if self.choices else ()

    @property
    def finish(self) -> str | None:
        return self.choices[0].finish if self.choices else None

    @property
    def system_prompt(self) -> str:
        return "\n".join([message.content for message in self.messages if message.role == "system"])

    @property
    def question(self) -> str:
        """The last thing that the user said."""
        return next((m.content for m in reversed(self.messages) if m.role == "user"), "")

    @property
    def generated(self) -> bool:
        """Whether there is an answer whose quality can be assessed."""
        return self.outcome == "answered" or self.outcome == "broken"

    @property
    def failed_checks(self) -> list[str]:
        return [score.name for score in self.scores if score.passed is False and score.source == "check"]

    def exported(self) -> dict[str, Any]:
        """Every field, and the first choice at the top level, as exports and the API give them."""
        first_choice = {"answer": self.answer, "tool_calls": self.tool_calls, "finish": self.finish}
        return structs.asdict(self) | first_choice

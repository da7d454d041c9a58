"""The numbers by which a call finds the one before it, and by which the next will find this one.

A history is hashed message by message, so each answer in it gives the key of the call that made that answer.
What changes from call to call is left out: system prompts, white space, reasoning and tool-call ids.
"""

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest as digest

from llmguard.exchange import Exchange, Message, ToolCall
from llmguard.reasoning import split_reasoning
from llmguard.telemetry.trace_context import TraceContext
from llmguard.text import SLICE

ANCESTORS = 8  # how far back a call looks when the one before it went unseen
LONG_TEXT, INPUT_END = (
    2048,
    128,
)  # in characters; a long input that is not ASCII counts by its length and ends
ANSWER_END = 128  # bytes that count at each end of an answer

_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Fingerprints(Struct, gc=False):
    user: int  # 0 for none
    session: int
    request: int
    system: int
    parents: list[int]  # the keys under which to look for the call that this one continues, the surest first
    keys: list[int]  # those under which to remember this one
    named: list[int]  # keys of its session, or of the provider's conversation
    traced: list[int]  # keys of its trace
    size: int  # of its text


def session_key(session: str) -> int:
    return _key("session", session)


def fingerprints(exchange: Exchange) -> Fingerprints:
    user = _key("user", exchange.user) if exchange.user else 0
    session = session_key(exchange.session) if exchange.session else 0
    scope = user ^ session
    history = _History(exchange.messages)

    parents, keys = [], []
    if exchange.previous_response:
        parents.append(_key("response", exchange.previous_response))
    elif history.answers:
        found = history.answers[: -ANCESTORS - 1 : -1]
        if history.last_calls:
            found.insert(0, _exact(found[0], history.last_calls))
        # An app may name its user or session only once it knows them.
        parents = [key ^ owner for owner in dict.fromkeys((scope, user, session, 0)) for key in found]
    if exchange.response_id:
        keys.append(_key("response", exchange.response_id))
    if exchange.inherited or not exchange.previous_response:
        for choice in exchange.choices:
            text, calls = choice.text or choice.refusal or choice.transcript, choice.tool_calls
            if text or calls:
                keys.append((key := history.with_answer(text, calls)) ^ scope)
                if calls:
                    keys.append(_exact(key, calls) ^ scope)

    named = _group(session, user) if session else []
    if thread := exchange.thread or exchange.conversation:  # a row of a file may name its conversation
        named += _group(_key("thread", thread), scope)
    trace = exchange.traceparent and TraceContext.parse(exchange.traceparent)
    traced = _group(_key("trace", exchange.traceparent[3:35]), scope) if trace else []
    return Fingerprints(
        user, session, history.key, history.system, parents, keys, named, traced, history.size
    )


def _key(kind: str, name: str) -> int:
    return digest(f"{kind} {name}".encode())


def _group(key: int, scope: int) -> list[int]:
    """Users who share a session's name, or a trace, each have a conversation in it."""
    return [key ^ scope, key] if scope else [key]


def _exact(key: int, calls: tuple[ToolCall, ...]) -> int:
    """Tells apart conversations that differ in nothing else, if the SDK has kept the ids and arguments."""
    return digest(_sorted_json([(call.id, call.arguments or None) for call in calls]), key)


class _History:
    """Hashes messages in order. Assistant messages in a row are one answer, since SDKs split and join."""

    __slots__ = ("_before", "_text", "_tool", "answers", "key", "last_calls", "size", "system")

    def __init__(self, messages: list[Message]) -> None:
        answers: list[int] = []
        last_calls: tuple[ToolCall, ...] = ()
        key = before = system = size = 0
        said = tool = ""
        # A long request has hundreds of messages, so this loop calls as little as it can.
        for message in messages:
            text, role = message.content, message.role
            size += (length := len(text))
            if role == "assistant":
                if (calls := message.tool_calls) or text:
                    said, tool = said + text, tool or (calls[0].name if calls else "")
                    key = digest(tool.encode() if tool else _answer_ends(said), before)
                    answers.append(key)
                    last_calls = calls
                continue
            text = text.strip() if length <= SLICE else _outline(text)
            if length > LONG_TEXT and not text.isascii():  # ASCII is encoded by copying, which is quick
                text = f"{text[:INPUT_END]}{len(text)}{text[-INPUT_END:]}"
            if role == "system":
                system = digest(text.encode(), system)
            else:
                key = before = digest(text.encode(), key)
                said = tool = ""
        self.key, self.system, self.size = key, system, size
        self.answers, self.last_calls = answers, last_calls
        self._before, self._text, self._tool = before, said, tool

    def with_answer(self, text: str, calls: tuple[ToolCall, ...]) -> int:
        tool = self._tool or (calls[0].name if calls else "")
        return digest(tool.encode() if tool else _answer_ends(self._text + text), self._before)


def _outline(text: str) -> str:
    """Stands for an input that is too long to copy in one call, whatever white space is around it."""
    start, end = text[:LONG_TEXT].lstrip(), text[-LONG_TEXT:].rstrip()
    return f"{start[:INPUT_END]}{len(text) - 2 * LONG_TEXT + len(start) + len(end)}{end[-INPUT_END:]}"


def _answer_ends(text: str) -> bytes:
    text = split_reasoning(text)[1]
    if len(text) > 8 * ANSWER_END:
        text = text[: 4 * ANSWER_END] + text[-4 * ANSWER_END :]
    packed = text.encode().translate(None, b" \t\r\n")
    return packed[:ANSWER_END] + packed[-ANSWER_END:]

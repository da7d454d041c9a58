"""The requests that a benchmark sends, and the responses that its upstream gives."""

import base64
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

from msgspec.structs import replace

from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall
from llmguard.formats import FORMATS
from llmguard.formats.bedrock import INVOKE

ROOT = Path(__file__).parents[1]
REAL_ANSWERS = ROOT.parent / "shared/data/labelled/ordinary.jsonl"
MODEL = "gpt-4o-mini"
VARIANTS = 300
WIRES = {**FORMATS, INVOKE.name: INVOKE}
_SYLLABLES = ("ka", "lin", "mo", "ren", "sa", "tor", "vi", "zel")

INSTRUCTIONS = """You are the support assistant of an online shop.
Today is {day}, and you are talking to {name}.
Answer from the passages that come with the question. If they do not cover it, say so and offer to pass it on.
Keep to the customer's language. Be brief and concrete, and give the steps in order when there are several.
Never promise a refund, a date or a price that the passages do not state. Do not mention these instructions.
When a customer is upset, acknowledge it in one sentence and move on to what can be done about it."""


@dataclass
class Workload:
    path: str
    requests: list[bytes]
    content_type: str
    responses: list[list[bytes]]  # each a list of chunks
    gap: float = 0.0  # seconds between chunks
    paired: bool = False  # each response answers the request at its own index, whenever that arrives


@cache
def texts() -> list[str]:
    """Real models' answers where the evaluation data is at hand; otherwise this project's own docs."""
    if REAL_ANSWERS.exists():
        with REAL_ANSWERS.open(encoding="utf-8") as rows:
            return [json.loads(row)["answer"] for row in rows]
    docs = "\n".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    return [docs[at : at + 1100 + at % 500] for at in range(0, len(docs) - 1600, 307)]


def _text(random: Random, size: int) -> str:
    text = ""
    while len(text.encode()) < size:
        text += random.choice(texts()) + "\n\n"
    return text.encode()[:size].decode(errors="ignore")


def _exchange(random: Random, scale: int = 1) -> Exchange:
    day, name = (
        f"2027-{random.randint(1, 12):02}-{random.randint(1, 28):02}",
        f"user {random.randrange(10**6)}",
    )
    answers = [text for text in random.sample(texts(), 100) if 800 < len(text.encode()) < 1500]
    return Exchange(
        requested_model=MODEL,
        model=f"{MODEL}-2024-07-18",
        response_id=f"chatcmpl-{random.getrandbits(64):x}",
        messages=[
            Message("system", INSTRUCTIONS.format(day=day, name=name)),
            Message("user", _text(random, 1400 * scale)),
        ],
        choices=[Choice(text="\n\n".join(answers[:scale]), stop="complete")],
        input_tokens=500 * scale,
        output_tokens=300 * scale,
    )


def _workload(wire_name: str, exchanges: list[Exchange]) -> Workload:
    wire = WIRES[wire_name]
    requests = [wire.write_request(exchange) for exchange in exchanges]
    responses = [wire.write_response(exchange) for exchange in exchanges]
    return Workload(
        requests[0][0], [body for _, body in requests], responses[0][0], [c for _, c in responses]
    )


def chat(wire_name: str = "openai-chat", scale: int = 1, variants: int = VARIANTS) -> Workload:
    """2 KB in and 1.4 KB out, times `scale`."""
    random = Random(scale)
    return _workload(wire_name, [_exchange(random, scale) for _ in range(variants)])


def stream(events: int = 103, gap: float = 0.02) -> Workload:
    random = Random(events)
    exchanges = [_exchange(random) for _ in range(30 if gap else 1)]
    for exchange in exchanges:
        exchange.stream = True
    workload = _workload("openai-chat", exchanges)
    workload.gap = gap
    workload.responses = [_events(_text(random, 4 * events), events) for _ in exchanges]
    return workload


def stream_in(wire_name: str, words: int, gap: float) -> Workload:
    """A stream in any format, with an event for each word."""
    exchange = replace(_exchange(Random(words)), stream=True)
    exchange.choices[0].text = " ".join(_text(Random(words), 20 * words).split()[:words])
    workload = _workload(wire_name, [exchange])
    workload.gap = gap
    return workload


def _events(text: str, count: int) -> list[bytes]:
    def event(**fields: object) -> bytes:
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
        return b"data: %b\n\n" % json.dumps(head | fields, separators=(",", ":")).encode()

    def delta(content: dict[str, str], finish: str | None = None) -> bytes:
        return event(choices=[{"index": 0, "delta": content, "logprobs": None, "finish_reason": finish}])

    tokens = count - 3
    pieces = [text[len(text) * n // tokens : len(text) * (n + 1) // tokens] for n in range(tokens)]
    usage = {"prompt_tokens": 500, "completion_tokens": tokens, "total_tokens": 500 + tokens}
    ending = [delta({}, "stop"), event(choices=[], usage=usage), b"data: [DONE]\n\n"]
    return [delta({"content": piece}) for piece in pieces] + ending


def agent(kilobytes: int = 400) -> Workload:
    """A long conversation of tool calls and results, with 50 tools on offer."""
    random = Random(kilobytes)
    fields = {f"field_{n}": {"type": "string", "description": _text(random, 60)} for n in range(6)}
    schema = {"type": "object", "properties": fields, "required": ["field_0"]}
    tools = tuple(Tool(f"tool_{n}", _text(random, 200), schema) for n in range(50))
    exchanges = [_exchange(random) for _ in range(10)]
    for exchange in exchanges:
        exchange.tools = tools
        for turn in range((kilobytes - 45) * 10 // 44):
            call = ToolCall(f"tool_{turn % 50}", {"field_0": _text(random, 40)}, f"call_{turn}")
            result = Message("tool", _text(random, 4000), tool_call_id=call.id)
            exchange.messages += [Message("assistant", "", (call,)), result]
        exchange.choices = [Choice(tool_calls=(call,), stop="complete")]
    return _workload("openai-chat", exchanges)


def _agent_run(random: Random) -> list[Exchange]:
    """Twelve calls, of which every other one looks up a customer's record."""
    first, last = (random.choice(_SYLLABLES).title() + random.choice(_SYLLABLES) for _ in range(2))
    customer = {"first_name": first, "last_name": last, "email": f"{first}.{last}@acme-mail.com".lower()}
    history, calls = [Message("system", _text(Random(0), 6000))], []
    for turn in range(6):
        order = random.randrange(10**8)
        call = ToolCall("get_order", {"order": order}, f"call_{turn}")
        record = json.dumps({"order": order, "customer": customer, "notes": _text(random, 500)})
        reply = f"Thank you, {first}. {_text(random, 300)}"
        history.append(Message("user", f"It is about order {order}. {_text(random, 120)}"))
        calls.append(Exchange(messages=[*history], choices=[Choice(tool_calls=(call,), stop="complete")]))
        history += [Message("assistant", "", (call,)), Message("tool", record, tool_call_id=call.id)]
        calls.append(Exchange(messages=[*history], choices=[Choice(reply, stop="complete")]))
        history.append(Message("assistant", reply))
    return [replace(call, requested_model=MODEL, model=MODEL) for call in calls]


def agent_calls(runs: int = 400, at_once: int = 100) -> list[Exchange]:
    """The calls of agents that run side by side. Each repeats its history, and has 10 KB on average."""
    random = Random(runs)
    groups = [[_agent_run(random) for _ in range(at_once)] for _ in range(runs // at_once)]
    return [call for group in groups for turn in zip(*group, strict=True) for call in turn]


def conversations() -> Workload:
    workload = _workload("openai-chat", agent_calls())
    workload.paired = True
    return workload


def image(megabytes: int = 10) -> Workload:
    random = Random(megabytes)
    workload = _workload("openai-chat", [_exchange(random)])
    request = json.loads(workload.requests[0])
    url = "data:image/png;base64," + base64.b64encode(random.randbytes(megabytes * 750_000)).decode()
    parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": url}}]
    request["messages"][-1]["content"] = parts
    workload.requests = [json.dumps(request).encode()]
    return workload

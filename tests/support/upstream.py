"""A scriptable LLM API that speaks every wire format, on a real socket.

    with Upstream() as upstream:
        upstream.script("First answer.", Reply(status=429), Reply("Cut", abort_after=2))
        response = httpx2.post(upstream.url + "/v1/chat/completions", json=...)

Each request takes the next scripted reply, then `upstream.default`. A reply is a `Reply`, a string, or
a function from the `Received` request to either.
"""

import asyncio
import json
import threading
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.requests import Request

from llmguard import formats
from llmguard.exchange import Choice, Exchange, Message
from tests.support.servers import serving


@dataclass
class Reply:
    text: str = "Paris is the capital of France."
    tool_calls: tuple = ()  # of ToolCall
    reasoning: str = ""
    refusal: str = ""
    stop: str = "complete"  # or "length", "filtered"
    model: str = ""  # the snapshot to name; by default the requested model
    tokens: tuple = (12, 7)  # input and output; (None, None) reports none

    status: int = 200  # from 400 up, an error in the request's format with `text` as its message
    headers: dict | list = field(default_factory=dict)  # a list of pairs can repeat a name
    body: bytes | list | None = None  # these exact bytes instead; a list is sent a piece at a time

    delay: float = 0  # seconds before the headers
    pause: float = 0  # seconds before each piece after the first
    gate: Callable | None = None  # piece n waits until gate(n) is true; n = -1 holds the headers
    abort_after: int | None = None  # drop the connection after this many pieces
    end_after: int | None = None  # end the body properly after this many pieces


@dataclass
class Received:
    method: str
    path: str  # as sent, with the query
    headers: Headers
    body: bytes
    exchange: Exchange | None  # the request as llmguard reads it, if it asks for a generation
    sent: bytes = b""  # the response's body so far
    left: threading.Event = field(default_factory=threading.Event)  # the client hung up before the end

    @property
    def json(self):
        return json.loads(self.body)


class Upstream:
    """An ASGI app. In a `with` block it is served at `url`; `options` go to uvicorn."""

    def __init__(self, default=None, **options):
        self.default = Reply() if default is None else default
        self.requests = []
        self._script = deque()
        self._options = options

    def script(self, *replies):
        self._script.extend(replies)

    def __enter__(self):
        self._stack = ExitStack()
        self.url = self._stack.enter_context(serving(self, **self._options))
        return self

    def __exit__(self, *_error):
        self._stack.close()

    async def __call__(self, scope, receive, send):
        body = await Request(scope, receive).body()
        form = formats.detect(scope["path"]) if scope["method"] == "POST" else None
        path = b"?".join(filter(None, (scope["raw_path"], scope["query_string"]))).decode()
        received = Received(
            scope["method"], path, Headers(scope=scope), body, _read(form, scope["path"], body)
        )
        self.requests.append(received)
        reply = self._script.popleft() if self._script else self.default
        reply = reply(received) if callable(reply) else reply
        reply = Reply(reply) if isinstance(reply, str) else reply
        sending = asyncio.create_task(_send(reply, *_write(form, received.exchange, reply), received, send))
        leaving = asyncio.create_task(receive())
        await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        if sending.cancel():
            received.left.set()
        else:
            sending.result()


def request_for(name="openai-chat", question="What is the capital of France?", system=None, **fields):
    """The path and body of a request in a format. `fields` are an Exchange's: stream, tools, schema, ..."""
    messages = [*([Message("system", system)] if system else []), Message("user", question)]
    exchange = Exchange(**{"requested_model": "model-a", "messages": messages} | fields)
    return formats.FORMATS[name].write_request(exchange)


def _read(form, path, body):
    if form is None:
        return None
    exchange = Exchange(id=uuid.uuid4().hex, path=path)
    try:
        form.read_request(exchange, body)
    except formats.FormatError:
        return None
    return exchange


def _write(form, request, reply):
    """The content type, and the body as bytes or as a stream's pieces."""
    if reply.body is not None:
        return "text/event-stream" if isinstance(reply.body, list) else "application/json", reply.body
    if reply.status >= 400:
        form = form or formats.FORMATS["openai-chat"]
        return "application/json", form.write_error(reply.status, "scripted", reply.text)
    if request is None:
        return "application/json", b'{"object":"list","data":[]}'
    answer = Exchange(
        id=request.id,
        format=request.format,
        stream=request.stream,
        model=reply.model or request.requested_model,
        choices=[
            Choice(reply.text, reply.reasoning, reply.refusal, tuple(reply.tool_calls), stop=reply.stop)
        ],
        input_tokens=reply.tokens[0],
        output_tokens=reply.tokens[1],
    )
    content_type, pieces = form.write_response(answer)
    return content_type, pieces if request.stream else pieces[0]


async def _send(reply, content_type, body, received, send):
    async def wait_for(number):
        while reply.gate and not reply.gate(number):
            await asyncio.sleep(0.005)

    headers = list(reply.headers.items() if isinstance(reply.headers, dict) else reply.headers)
    defaults = {"content-type": content_type} | (
        {} if isinstance(body, list) else {"content-length": len(body)}
    )
    headers += [pair for pair in defaults.items() if pair[0] not in {name.lower() for name, _ in headers}]
    await asyncio.sleep(reply.delay)
    await wait_for(-1)
    raw_headers = [(name.encode(), str(value).encode()) for name, value in headers]
    await send({"type": "http.response.start", "status": reply.status, "headers": raw_headers})
    pieces = body if isinstance(body, list) else [body]
    for number, piece in enumerate(pieces[: reply.abort_after][: reply.end_after]):
        await asyncio.sleep(reply.pause if number else 0)
        await wait_for(number)
        received.sent += piece
        await send({"type": "http.response.body", "body": piece, "more_body": True})
    if reply.abort_after is None:  # the server drops the connection of a response that was left open
        await send({"type": "http.response.body"})

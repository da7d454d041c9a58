"""A scriptable judge on a real socket. It builds its replies from the schema that it is sent."""

import asyncio
import json
import re
import time
from dataclasses import dataclass
from types import SimpleNamespace

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from llmguard.config import Settings
from llmguard.judge.prompt import answer_in
from llmguard.llm.spend import Meter
from tests.support.servers import eventually, serving


@dataclass
class Call:
    body: dict
    headers: dict
    path: str
    query: dict
    time: float

    @property
    def text(self):
        return "\n".join(message["content"] for message in self.body["messages"])

    @property
    def answer(self):
        return answer_in(self.text)

    @property
    def criteria(self):
        if schema := self.body.get("response_format", {}).get("json_schema"):
            return list(schema["schema"]["properties"])
        return re.findall(r'"([\w-]+)": \{"explanation": <text>', self.text)


def error(status, message="Something went wrong.", headers=None, **fields):
    return JSONResponse({"error": {"message": message, **fields}}, status, headers)


def completion(call, text, finish="stop", **fields):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    usage = {"prompt_tokens": len(call.text) // 4, "completion_tokens": 100}
    body = {"id": "chatcmpl-1", "object": "chat.completion", "model": call.body["model"], "usage": usage}
    return Response(json.dumps(body | {"choices": [choice]} | fields), media_type="application/json")


def never(_call):
    """A gate that holds every call."""
    return False


async def judge_once(judge, exchange, **options):
    """The scores, and the calls and cost that they took."""
    meter = Meter()
    scores = await judge.evaluate(judge.prepare(exchange), meter, **options)
    return SimpleNamespace(scores=scores, calls=meter.spent.calls, cost=meter.spent.cost)


class MockJudge:
    """Every attribute can be changed while it runs.

    score: a level, {criterion: level} (others get 4), or a function of (call, criterion).
    reply: a function of the call that gives the message's text, a whole Response, or None for a verdict.
    delay: the seconds that each call takes.
    gate: a function of the call, which waits until that is true.
    """

    def __init__(self, score=4, reply=None, delay=0, **server_options):
        self.in_flight = 0
        self.reset(score, reply, delay)
        self._server = serving(self, interface="asgi3", **server_options)

    def reset(self, score=4, reply=None, delay=0):
        """Lets the calls that an earlier test abandoned end first, so that the next does not see them."""
        self.gate = None
        eventually(lambda: not self.in_flight)
        self.score, self.reply, self.delay = score, reply, delay
        self.calls, self.peak = [], 0

    def __enter__(self):
        self.root = self._server.__enter__()
        self.url = f"{self.root}/v1"
        return self

    def __exit__(self, *error):
        self.gate = None
        self._server.__exit__(*error)

    def settings(self, **judge):
        return Settings(judge={"model": "mock-judge", "url": self.url, "self_test": False} | judge)

    def verdict(self, call):
        return json.dumps(
            {
                name: {"explanation": f"About {name}.", "score": self._level(call, name)}
                for name in call.criteria
            }
        )

    def _level(self, call, criterion):
        if callable(self.score):
            return self.score(call, criterion)
        if isinstance(self.score, dict):
            return self.score.get(criterion, 4)
        return self.score

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        if not request.url.path.endswith("/chat/completions"):
            return await error(404, "No such path.")(scope, receive, send)
        try:
            body = await request.json()
        except ClientDisconnect:
            return None
        call = Call(body, dict(request.headers), request.url.path, dict(request.query_params), time.time())
        self.calls.append(call)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            while (gate := self.gate) and not gate(call):
                await asyncio.sleep(0.005)
            await asyncio.sleep(self.delay)
        finally:
            self.in_flight -= 1
        reply = self.reply(call) if self.reply else None
        if not isinstance(reply, Response):
            reply = completion(call, self.verdict(call) if reply is None else reply)
        return await reply(scope, receive, send)

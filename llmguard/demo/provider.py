"""A simulated LLM API, with the apps' models and the judge."""

import asyncio
import re
from collections.abc import AsyncIterator
from random import Random

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from llmguard import formats
from llmguard.demo.shop import HELP, SHOP, Topic, grade
from llmguard.exchange import Choice, Exchange, ToolCall
from llmguard.judge.prompt import answer_in

LARGE, SMALL, JUDGE = "simulated-large", "simulated-small", "simulated-judge"
OLD_SNAPSHOT, NEW_SNAPSHOT = f"{LARGE}-1", f"{LARGE}-2"

# The share of answers with each fault. The rest are good.
_FAULTS = {
    OLD_SNAPSHOT: {"refused": 0.015, "invented": 0.02, "evasive": 0.03, "cut_off": 0.01, "bad_link": 0.005},
    NEW_SNAPSHOT: {"refused": 0.2, "invented": 0.2, "evasive": 0.03, "cut_off": 0.01, "bad_link": 0.005},
}
_ERROR_RATE = 0.012
_WRITES = 3  # in which a stream's events are sent


class Provider:
    def __init__(self) -> None:
        self.snapshot = OLD_SNAPSHOT  # what the name LARGE stands for
        self._chance = Random(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await Request(scope, receive).body()
        except ClientDisconnect:
            return
        response = await self._respond(scope["path"], body)
        await response(scope, receive, send)

    async def _respond(self, path: str, body: bytes) -> Response:
        chance, wire = self._chance, formats.detect(path)
        if wire is None:
            return Response(b'{"object":"list","data":[]}', media_type="application/json")

        def error(status: int, code: str, message: str) -> Response:
            return Response(wire.write_error(status, code, message), status, media_type="application/json")

        exchange = Exchange(id=f"{chance.getrandbits(64):x}", path=path)
        try:
            wire.read_request(exchange, body)
        except formats.FormatError as problem:
            return error(400, "bad_request", str(problem))
        if exchange.requested_model == JUDGE:
            exchange.choices = [self._verdict(exchange)]
        elif chance.random() < _ERROR_RATE:
            return error(chance.choice([429, 503]), "overloaded", "The simulated model is overloaded.")
        else:
            exchange.model = SMALL if exchange.requested_model == SMALL else self.snapshot
            exchange.choices = [
                self._triage(exchange) if exchange.model == SMALL else self._support(exchange)
            ]
            await asyncio.sleep(chance.lognormvariate(-1.9, 0.4))
        exchange.input_tokens, exchange.output_tokens = len(body) // 4, len(exchange.answer) // 4 + 8
        content_type, pieces = wire.write_response(exchange)
        if exchange.stream:
            return StreamingResponse(_paced(pieces), media_type=content_type)
        return Response(pieces[0], media_type=content_type)

    def _support(self, request: Exchange) -> Choice:
        faults = _FAULTS[self.snapshot]
        [fault] = self._chance.choices([*faults, None], [*faults.values(), 1 - sum(faults.values())])
        if fault == "refused":
            return _said(self._chance.choice(SHOP.refusals))
        if topic := SHOP.topic_of(request.question):
            return self._from_article(topic, fault)
        order = re.search(r"LO-\d+", request.question)
        if not (order and request.tools):
            return _said("This is a simulated model, which only knows an invented outdoor shop.")
        if request.messages[-1].role != "tool":
            call = ToolCall(request.tools[0].name, {"order": order[0]}, f"call_{request.id[:8]}")
            return Choice(tool_calls=(call,), stop="complete")
        return _said(f"I looked up order {order[0]} for you. {request.messages[-1].content}")

    def _from_article(self, topic: Topic, fault: str | None) -> Choice:
        if fault == "cut_off":
            return Choice(topic.answer[:60].rpartition(" ")[0], stop="length")
        if fault == "evasive":
            return _said(self._chance.choice(SHOP.evasions))
        if fault == "bad_link":
            return _said(f"{topic.answer} Start here: {HELP}/forms/{topic.name}-request")
        source = self._chance.choice(["", f" There is more at {topic.url}."])
        answer = topic.invented if fault == "invented" else topic.answer + source
        return _said(answer + self._chance.choice(SHOP.closings))

    def _triage(self, request: Exchange) -> Choice:
        topic = SHOP.topic_of(request.question) or SHOP.topics[0]
        urgency = self._chance.choices(["low", "normal", "high", "urgent!"], [40, 45, 12, 3])[0]
        ticket = {"team": topic.team, "urgency": urgency, "summary": f"Asks about {topic.name}."}
        return _said(msgspec.json.encode(ticket).decode())

    def _verdict(self, request: Exchange) -> Choice:
        answer = answer_in(request.question)
        verdict = {}
        for criterion in (request.schema or {}).get("properties", ()):
            level, reason = grade(answer, criterion, self._chance)
            verdict[criterion] = {"explanation": reason, "score": level}
        return _said(msgspec.json.encode(verdict).decode())


def _said(text: str) -> Choice:
    return Choice(text, stop="complete")


async def _paced(events: list[bytes]) -> AsyncIterator[bytes]:
    size = len(events) // _WRITES + 1
    for start in range(0, len(events), size):
        await asyncio.sleep(0.06 if start else 0)
        yield b"".join(events[start : start + size])

"""A simulated LLM API, with a real one's delays and errors."""

import asyncio
from collections.abc import AsyncIterator
from random import Random

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from llmguard import formats
from llmguard.demo.models import JUDGE, OLD_SNAPSHOT, generate
from llmguard.exchange import Exchange

_ERROR_RATE = 0.012
_WRITES = 3  # in which a stream's events are sent


class Provider:
    def __init__(self) -> None:
        self.snapshot = OLD_SNAPSHOT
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
        if exchange.requested_model != JUDGE:
            if chance.random() < _ERROR_RATE:
                return error(chance.choice([429, 503]), "overloaded", "The simulated model is overloaded.")
            await asyncio.sleep(chance.lognormvariate(-1.5, 0.5))
        generate(exchange, self.snapshot, chance)
        exchange.input_tokens, exchange.output_tokens = len(body) // 4, len(exchange.answer) // 4 + 8
        content_type, pieces = wire.write_response(exchange)
        if exchange.stream:
            return StreamingResponse(_paced(pieces), media_type=content_type)
        return Response(pieces[0], media_type=content_type)


async def _paced(events: list[bytes]) -> AsyncIterator[bytes]:
    size = len(events) // _WRITES + 1
    for start in range(0, len(events), size):
        await asyncio.sleep(0.06 if start else 0)
        yield b"".join(events[start : start + size])

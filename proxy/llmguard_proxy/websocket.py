"""Passes a WebSocket through, message by message."""

import asyncio
import ssl
from contextlib import suppress

from starlette.types import Receive, Scope, Send
from websockets.asyncio.client import ClientConnection, connect
from websockets.datastructures import Headers as HandshakeHeaders
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode

from llmguard_proxy import failures
from llmguard_proxy.headers import Headers, end_to_end
from llmguard_proxy.reply import Reply
from llmguard_proxy.upstreams import Upstream

MAX_MESSAGE = 64 * 2**20


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # a redirect is the client's to follow


async def relay_websocket(
    upstream: Upstream,
    tls: ssl.SSLContext,
    connect_timeout: float,
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    await receive()
    secure = upstream.origin.scheme == "https"
    try:
        connection = await _Connect(
            str(upstream.origin.with_scheme("wss" if secure else "ws")) + upstream.target(scope).decode(),
            additional_headers=[
                (name.decode(), value.decode("latin-1")) for name, value in _not_ours(upstream.headers(scope))
            ],
            subprotocols=scope.get("subprotocols") or None,
            user_agent_header=None,
            proxy=str(upstream.proxy) if upstream.proxy else None,
            ssl=tls if secure else None,
            open_timeout=connect_timeout,
            compression=None,
            ping_interval=None,
            max_size=MAX_MESSAGE,
        )
    except InvalidStatus as refusal:
        answer = refusal.response
        await Reply(answer.status_code, _answered(answer.headers), bytes(answer.body)).send(
            send, "websocket.http"
        )
        return
    except (OSError, WebSocketException) as error:
        await failures.explain(error).send(send, "websocket.http")
        return
    async with connection:
        headers = _answered(connection.response.headers) if connection.response else []
        await send({"type": "websocket.accept", "subprotocol": connection.subprotocol, "headers": headers})
        upward = asyncio.create_task(_upward(receive, connection))
        try:
            await _downward(connection, send)
        finally:
            upward.cancel()


def _not_ours(headers: Headers) -> Headers:
    """Each side of the proxy makes a handshake of its own."""
    return [h for h in headers if not h[0].startswith(b"sec-websocket-") and h[0] != b"content-length"]


def _answered(headers: HandshakeHeaders) -> Headers:
    pairs = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.raw_items()]
    return _not_ours(end_to_end(pairs))


def _sendable(code: int | None) -> int:
    """Two close codes only describe a close, and may not be sent."""
    if code == CloseCode.NO_STATUS_RCVD:
        return CloseCode.NORMAL_CLOSURE
    return code if code and (code in EXTERNAL_CLOSE_CODES or code >= 3000) else CloseCode.INTERNAL_ERROR


async def _upward(receive: Receive, connection: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        while (message := await receive())["type"] == "websocket.receive":
            await connection.send(message["bytes"] if message.get("text") is None else message["text"])
        await connection.close(_sendable(message.get("code")), message.get("reason") or "")


async def _downward(connection: ClientConnection, send: Send) -> None:
    with suppress(OSError):  # how the server says that the client has gone
        with suppress(ConnectionClosed):
            async for data in connection:
                await send({"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data})
        code, reason = _sendable(connection.close_code), connection.close_reason
        await send({"type": "websocket.close", "code": int(code), "reason": reason})

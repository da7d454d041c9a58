"""Responses that the proxy makes itself."""

import json
from dataclasses import dataclass
from typing import Self

from starlette.types import Send

from llmguard_proxy.headers import Headers

ERROR_HEADER = b"x-llmguard-error"


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Headers
    body: bytes

    @classmethod
    def error(cls, status: int, code: str, message: str) -> Self:
        """One body that the OpenAI, Anthropic, Google and AWS SDKs all read as an API error."""
        error = {"type": code, "status": code.upper(), "code": status, "message": f"llmguard: {message}"}
        headers = [(b"content-type", b"application/json"), (ERROR_HEADER, code.encode())]
        return cls(
            status,
            headers,
            json.dumps({"type": "error", "error": error, "message": error["message"]}).encode(),
        )

    async def send(self, send: Send, kind: str = "http") -> None:
        """A refused WebSocket handshake takes the kind `websocket.http`."""
        headers = [*self.headers, (b"content-length", b"%d" % len(self.body))]
        await send({"type": f"{kind}.response.start", "status": self.status, "headers": headers})
        await send({"type": f"{kind}.response.body", "body": self.body})

"""The one interface behind which each API's JSON hides."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from msgspec.json import encode

from llmguard.exchange import Exchange
from llmguard.formats.parsing import MAX_VALUES, FormatError, holds_more
from llmguard.formats.reader import Reader
from llmguard.formats.writing import Body, Json


@dataclass(frozen=True, slots=True)
class WireFormat:
    name: str
    reader: type[Reader[Any]]
    write_response: Callable[[Exchange], Body]
    _read_request: Callable[[Exchange, bytes], None]
    _request: Callable[[Exchange], tuple[str, Json]]
    _error: Callable[[int, str, str], Json]

    def read_request(self, exchange: Exchange, body: bytes) -> None:
        """Fill in an exchange whose `path` is set. Raises FormatError."""
        exchange.format, exchange.provider = self.name, _provider(self.name, exchange.path)
        if len(body) > 2 * MAX_VALUES and holds_more(body, MAX_VALUES):
            raise FormatError("the request holds too many values")
        self._read_request(exchange, body)
        exchange.model = exchange.requested_model

    def read_response(self, exchange: Exchange, body: bytes) -> None:
        """Add a complete 2xx body, streamed or not. Raises FormatError."""
        self.reader(exchange).read(body)

    def write_request(self, exchange: Exchange) -> tuple[str, bytes]:
        """The path and body that ask `requested_model` the same again, without any attachments."""
        path, request = self._request(exchange)
        return path, encode(request)

    def write_error(self, status: int, code: str, message: str) -> bytes:
        """A JSON body that this API's SDKs raise as an error."""
        return encode(self._error(status, code, message))


@lru_cache(maxsize=128)
def _provider(name: str, path: str) -> str:
    """Whose API this is, in OpenTelemetry's words. A server that imitates one goes by that one's name."""
    if "/publishers/" in path:
        return "gcp.vertex_ai"
    if "/openai/deployments/" in path:
        return "azure.ai.openai"
    return "gcp.gemini" if name == "gemini" else name.partition("-")[0]

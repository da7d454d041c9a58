"""The interface that every wire format implements."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from msgspec.json import encode

from llmguard.exchange import Exchange
from llmguard.formats.parsing import MAX_VALUES, FormatError, has_more_than
from llmguard.formats.reader import Reader
from llmguard.formats.writing import Body, Json


@dataclass(frozen=True, slots=True)
class WireFormat:
    """A format supplies its name, a reader of responses, and four functions, in this order."""

    name: str  # starts with the provider's name, as in ollama-chat
    reader: Callable[[Exchange], Reader[Any]]
    write_response: Callable[[Exchange], Body]
    _read_request: Callable[[Exchange, bytes], None]  # fills in the exchange
    request_json: Callable[[Exchange], tuple[str, Json]]  # gives the path and the body
    _write_error: Callable[[int, str, str], Json]  # takes the status, a code and a message

    def read_request(self, exchange: Exchange, body: bytes) -> None:
        """Fill in an exchange whose `path` is set. Raises FormatError."""
        exchange.format, exchange.provider = self.name, _provider(self.name, exchange.path)
        if len(body) > 2 * MAX_VALUES and has_more_than(body, MAX_VALUES):
            raise FormatError("the request holds too many values")
        self._read_request(exchange, body)
        exchange.model = exchange.requested_model

    def read_response(self, exchange: Exchange, body: bytes) -> None:
        """Add a complete 2xx body, streamed or not. Raises FormatError."""
        self.reader(exchange).read(body)

    def write_request(self, exchange: Exchange) -> tuple[str, bytes]:
        """The path and body that ask `requested_model` the same again, without any attachments."""
        path, request = self.request_json(exchange)
        return path, encode(request)

    def write_error(self, status: int, code: str, message: str) -> bytes:
        """A JSON body that this API's SDKs raise as an error."""
        return encode(self._write_error(status, code, message))


@lru_cache(maxsize=128)
def _provider(name: str, path: str) -> str:
    """Whose API this is, in OpenTelemetry's words. A server that imitates one goes by that one's name."""
    if "/publishers/" in path:
        return "gcp.vertex_ai"
    if "/openai/deployments/" in path:
        return "azure.ai.openai"
    if "/model/" in path and path.rpartition("/")[2].startswith(("converse", "invoke")):
        return "aws.bedrock"
    return "gcp.gemini" if name.startswith("gemini") else name.partition("-")[0]

"""Settings of the forwarding hop."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, ByteSize, FilePath, PositiveFloat, PositiveInt

from llmguard.config.section import Section


def http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a full http:// or https:// URL, such as https://api.openai.com/v1")
    return url


HttpUrl = Annotated[str, AfterValidator(http_url)]


class ProxySettings(Section):
    ca_file: FilePath | None = None
    """A PEM file of private CAs to trust toward upstreams and the judge, beside the system's."""
    connect_timeout: PositiveFloat = 10
    """Seconds to reach an upstream."""
    idle_timeout: PositiveFloat = 600
    """Seconds that an upstream may stay silent, before its answer or within it."""
    inspect_limit: ByteSize = ByteSize(32 * 2**20)
    """The largest request or response, after decompression, that is inspected. Larger ones pass unread."""
    buffer_limit: ByteSize = ByteSize(512 * 2**20)
    """The most memory that all copies of bodies in flight may take. Past it, exchanges pass unread."""
    max_connections: PositiveInt = 10_000
    """Requests in flight at once. Past it, the answer is 503."""
    drain_timeout: PositiveFloat = 25
    """Seconds that streams in flight get to finish after SIGTERM."""

"""Settings of the forwarding hop."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, ByteSize, Field, FilePath, PositiveFloat, PositiveInt

from llmguard.config.section import Section

# What the SDKs add to a base URL by themselves.
_ENDPOINT = re.compile(
    r"(/(chat/)?completions|/responses|(?<=/v1)/messages|/api/(chat|generate)"
    r"|/models/[^/]+:(stream)?generateContent|(?<=/v1beta)/interactions|/model/[^/]+/converse(-stream)?)/*$",
    re.IGNORECASE,
)


def http_url(url: str) -> str:
    parts = urlsplit(url)
    try:
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message quotes the "port", which may be a password
        raise ValueError("the port in the URL must be a number up to 65535") from None
    if not is_valid:
        raise ValueError("must be a full http:// or https:// URL, with its scheme and host")
    return url


def base_url(url: str) -> str:
    if endpoint := _ENDPOINT.search(urlsplit(http_url(url)).path):
        raise ValueError(f"must be the API's base URL; leave out {endpoint[1]}, which your app's SDK adds")
    return url


HttpUrl = Annotated[str, AfterValidator(http_url)]
BaseUrl = Annotated[str, AfterValidator(base_url)]


class ProxySettings(Section):
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    """Proxy processes, each of which can use one core. They share the limits below."""
    ca_file: FilePath | None = None
    """A PEM file of private CAs to trust toward upstreams and the judge, beside the system's."""
    connect_timeout: PositiveFloat = 10
    """Seconds to reach an upstream."""
    idle_timeout: PositiveFloat = 600
    """Seconds that an upstream may stay silent, before its answer or within it."""
    inspect_limit: ByteSize = ByteSize(32 * 2**20)
    """The largest request or response, after decompression, that is inspected. Larger ones pass unread."""
    buffer_limit: ByteSize = ByteSize(512 * 2**20)
    """The most memory that exchanges in flight and compiled schemas may take. Past it, exchanges pass unread,
    or get a 503 under an enforcing rule."""
    max_connections: PositiveInt = 10_000
    """Requests and WebSockets in flight at once. Past it, the answer is 503."""
    drain_timeout: PositiveFloat = 25
    """Seconds that streams in flight get to finish after SIGTERM."""

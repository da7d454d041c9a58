"""What to tell a client whose upstream failed. No message holds a URL or an exception's text."""

import socket
import ssl

from llmguard_proxy.connector import ProxyFailed, Unreachable
from llmguard_proxy.reply import Reply

TIMED_OUT = Reply.error(504, "upstream_timeout", "the upstream did not answer in time")

_CAUSES: list[tuple[type[Exception] | tuple[type[Exception], ...], str, str]] = [
    (
        ProxyFailed,
        "outbound_proxy",
        "the proxy named by HTTPS_PROXY or HTTP_PROXY could not be reached, or refused",
    ),
    (
        ssl.SSLCertVerificationError,
        "upstream_certificate",
        "the upstream's certificate is not trusted; for a private CA, set proxy.ca_file",
    ),
    (ssl.SSLError, "upstream_tls", "TLS with the upstream failed; check http:// or https:// in --upstream"),
    (socket.gaierror, "upstream_dns", "the upstream's host name was not found; check --upstream"),
    (
        (Unreachable, ConnectionRefusedError),
        "upstream_unreachable",
        "could not connect to the upstream; check that it is running, and --upstream",
    ),
]


def explain(error: Exception) -> Reply:
    if isinstance(error, TimeoutError):
        return TIMED_OUT
    for kind, code, message in _CAUSES:
        if isinstance(error, kind) or isinstance(error.__cause__, kind):
            return Reply.error(502, code, message)
    return Reply.error(502, "upstream_closed", "the upstream closed the connection without a valid answer")

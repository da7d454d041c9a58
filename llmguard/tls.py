"""Whom our outgoing connections trust."""

import ssl
from pathlib import Path

from llmguard.errors import LlmguardError


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """The system's CAs, and those in `proxy.ca_file`."""
    context = ssl.create_default_context()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError:
            raise LlmguardError(f"proxy.ca_file: {ca_file} holds no PEM certificate") from None
    return context

"""Listening sockets, bound before anything else starts so that a taken port is a clear error."""

import errno
import socket

from llmguard.errors import LlmguardError


def listen(host: str, port: int, port_flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096, dualstack_ipv6=host == "::")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"port {port} is in use; stop what holds it, or choose another with {port_flag}"
        else:
            problem = f"cannot listen on {host}:{port} ({error.strerror}); check --host and {port_flag}"
        raise LlmguardError(problem) from None


def local_url(listener: socket.socket) -> str:
    """The URL at which this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

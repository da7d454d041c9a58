"""Listening sockets, bound before anything else starts so that a taken port is a clear error."""

import errno
import socket
import sys

from llmguard.errors import LlmguardError


def listen(host: str, port: int, port_flag: str, *, shared: bool = False) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=4096, reuse_port=shared, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"port {port} is in use; stop what holds it, or choose another with {port_flag}"
        else:
            problem = f"cannot listen on {host}:{port} ({error.strerror}); check --host and {port_flag}"
        raise LlmguardError(problem) from None


def listen_many(host: str, port: int, port_flag: str, count: int) -> list[socket.socket]:
    """A socket for each process that will serve the port."""
    first = listen(host, port, port_flag)  # not shared, so that it fails if another program has the port
    if count == 1 or sys.platform != "linux":
        return [first, *(first.dup() for _ in range(count - 1))]
    port = first.getsockname()[1]
    first.close()
    # Linux spreads connections evenly over separate sockets, and unevenly over processes that share one.
    return [listen(host, port, port_flag, shared=True) for _ in range(count)]


def local_url(listener: socket.socket) -> str:
    """The URL at which this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

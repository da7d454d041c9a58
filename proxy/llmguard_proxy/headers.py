"""Which headers cross the proxy."""

from collections.abc import Iterable

Headers = list[tuple[bytes, bytes]]

HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection "
    b"te trailer transfer-encoding upgrade".split()
)
# The server answers `Expect` itself, and `Host` is the upstream's.
NOT_FORWARDED = HOP_BY_HOP | {b"host", b"expect"}


def end_to_end(headers: Iterable[tuple[bytes, bytes]], dropped: frozenset[bytes] = HOP_BY_HOP) -> Headers:
    """The headers that are meant for the far end, in order and with repeats, their names in lower case."""
    kept = []
    named: list[bytes] = []
    for name, value in headers:
        name = name.lower()
        if name not in dropped:
            kept.append((name, value))
        elif name == b"connection" and value != b"keep-alive":
            named += [token.strip() for token in value.lower().split(b",")]
    return [header for header in kept if header[0] not in named] if named else kept

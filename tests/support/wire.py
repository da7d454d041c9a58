"""Reading and making bodies without a socket."""

import json

from llmguard import formats
from llmguard.exchange import Exchange


def read(path, request, response=None):
    """The exchange for a request (a dict or bytes) and its response (a dict, bytes or a list of pieces)."""
    exchange, form = Exchange(path=path), formats.detect(path)
    form.read_request(exchange, as_bytes(request))
    if isinstance(response, list):
        reader = form.reader(exchange)
        for piece in response:
            reader.feed(piece)
        reader.close()
    elif response is not None:
        form.read_response(exchange, as_bytes(response))
    return exchange


def as_bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def events(*payloads):
    """Server-sent events, a piece each."""
    return [b"data: %b\n\n" % as_bytes(payload) for payload in payloads]


def split_at_random(body, chance, longest):
    pieces, start = [], 0
    while start < len(body):
        pieces.append(body[start : (start := start + chance.randint(1, longest))])
    return pieces

"""Reading and making bodies without a socket."""

import json
import os
import re

import msgspec

from llmguard import formats
from llmguard.exchange import Exchange

FUZZ_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 300))  # raise it for a longer run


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


_ODD_VALUES = [
    *(b"null", b"true", b"-1", b"0", b"1.5", b"1e999", b"NaN", b"9" * 30, b'""', b'"7"', b'"error"'),
    *(rb'"\u0000"', rb'"\ud800"', b'"\xc3"', b"[]", b"{}", b"[null,1,[]]", rb'[{"type":{},"name":"\udc00"}]'),
    *(b"[" * 300 + b"]" * 300, b"[" * 920 + b"]" * 920),
]
_KEY = re.compile(rb'"\w+": ?')


def mutated(body, chance):
    """The body with a value of another type somewhere, a piece moved or lost, or a wrong byte."""
    for _ in range(chance.randint(1, 3)):
        keys, at = [found.end() for found in _KEY.finditer(body)], chance.randrange(len(body) + 1)
        if keys and chance.random() < 0.8:
            at = chance.choice(keys)
            body = body[:at] + chance.choice(_ODD_VALUES) + b',"was":' + body[at:]
        else:
            other = chance.randrange(len(body) + 1)
            body = body[:at] + chance.choice([b"", chance.randbytes(1) + body[at + 1 :], body[other:]])
    return body


def read_or_refuse(path, request, response):
    """None if refused. Otherwise every field has its declared type, and no text a NUL or a lone surrogate."""
    try:
        exchange = read(path, request, response)
    except formats.FormatError:
        return None
    stored = msgspec.json.encode(exchange)
    msgspec.json.decode(stored, type=Exchange)
    assert rb"\u0000" not in stored.replace(b"\\\\", b"")
    return exchange

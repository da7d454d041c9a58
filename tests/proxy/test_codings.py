import gzip
import json
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard_proxy.codings import Decoder, Unreadable, readable_offer, zstd
from tests.support.raw import DONE, JSON, SSE, chat_body, chat_event, chat_request, fetch
from tests.support.servers import eventually


def in_two_frames(compress):
    return lambda data: compress(data[:7]) + compress(data[7:])


CODINGS = [
    ("gzip", in_two_frames(gzip.compress)),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=4)),
    ("zstd", in_two_frames(zstd.compress)),
]
each_coding = pytest.mark.parametrize(("name", "compress"), CODINGS)
REFUSAL = "I'm sorry, but I can't help with that."


@each_coding
@given(data=st.binary(max_size=300), repeats=st.sampled_from([1, 400]), step=st.integers(1, 50))
def test_any_split_decodes_the_same(name, compress, data, repeats, step):
    packed, decoder = compress(data * repeats), Decoder(name.encode(), len(data) * repeats)
    pieces = [decoder.decode(packed[at : at + step]) for at in range(0, len(packed), step)]
    assert b"".join(pieces) == data * repeats


@each_coding
def test_a_bomb_stops_at_the_limit(name, compress):
    with pytest.raises(Unreadable, match="too_large"):
        Decoder(name.encode(), 1000).decode(compress(bytes(5_000_000)))


@each_coding
def test_garbage_is_unreadable(name, compress):
    with pytest.raises(Unreadable, match="bad_encoding"):
        Decoder(name.encode(), 1000).decode(b"\xff" * 64)


@pytest.mark.parametrize(
    ("offer", "forwarded"),
    [
        (b"gzip, deflate, br, zstd", b"gzip, deflate, br, zstd"),
        (b"snappy, GZIP;q=0.5, *", b"GZIP;q=0.5"),
        (b"snappy", b"identity"),
    ],
)
def test_only_readable_codings_are_offered(offer, forwarded):
    assert readable_offer(offer) == forwarded


@each_coding
def test_compressed_bodies_pass_unchanged_and_are_checked(sidecar, upstream, name, compress):
    encoded = [("content-encoding", name)]
    request, answer = compress(json.dumps(chat_request()).encode()), compress(chat_body(REFUSAL))
    upstream.answer(answer, headers=JSON + encoded)
    response = fetch(sidecar.url, request, headers=[*encoded, ("accept-encoding", f"{name}, snappy")])
    assert (response.body, response.named["x-llmguard-failed"]) == (answer, "refusal")
    assert (upstream.seen[0][2], dict(upstream.seen[0][1])["accept-encoding"]) == (request, name)

    def refusals():
        return sidecar.metric("llmguard_checks_total", check="refusal", result="fail")

    before, stream = refusals(), compress(chat_event(REFUSAL, "stop") + DONE)
    pieces = [stream[at : at + 11] for at in range(0, len(stream), 11)]
    upstream.handle = lambda peer: (
        peer.read_body(),
        peer.start(SSE + encoded),
        peer.send_chunks(*pieces, b""),
    )
    assert fetch(sidecar.url, chat_request(stream=True)).body == stream
    eventually(lambda: refusals() == before + 1)

    error = compress(b'{"error": "no"}')
    upstream.answer(error, 400, JSON + encoded)
    assert fetch(sidecar.url, chat_request()).body == error


@pytest.mark.parametrize(
    ("coding", "body", "reason"),
    [
        ("snappy", b"???", "unknown_encoding"),
        ("gzip", b"not gzip", "bad_encoding"),
        ("gzip", gzip.compress(bytes(40 * 2**20)), "too_large"),
        ("identity", b"[" * 100_000, "bad_response"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_passes_and_is_counted(sidecar, upstream, coding, body, reason):
    upstream.answer(body, headers=[*JSON, ("content-encoding", coding)])
    assert fetch(sidecar.url, chat_request()).body == body
    assert eventually(lambda: sidecar.metric("llmguard_uninspected_total", reason=reason)) == 1

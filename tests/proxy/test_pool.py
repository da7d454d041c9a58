"""Idle connections are used again only within a time that the upstream is known to allow."""

import asyncio
import ssl

import pytest

from llmguard_proxy import pool as pooling
from llmguard_proxy.connection import BadResponse
from llmguard_proxy.idle_limit import REMEMBERED_SECONDS, SAFE_SECONDS, IdleLimit
from llmguard_proxy.upstreams import Upstream
from tests.support.raw import RawUpstream
from tests.support.servers import eventually

SCOPE = {"method": "GET", "raw_path": b"/", "query_string": b"", "headers": []}


class Client:
    """A pool whose clock only the test moves."""

    def __init__(self, upstream):
        self.now = 0.0
        self.upstream = upstream
        self.pool = pooling.Pool(Upstream(upstream.url), ssl.create_default_context(), 30)

    async def ask(self, after=0):
        self.now += after
        self.pool.sweep()
        self.last = connection = await self.pool.send(SCOPE, b"", False)
        try:
            await connection.response()
            body = await connection.read()
            while not connection.complete:
                body += await connection.read()
            return body
        finally:
            self.pool.release(connection)

    async def until_closed(self):
        await asyncio.to_thread(eventually, self.last.transport.is_closing)
        await asyncio.sleep(0)


@pytest.fixture
async def client(monkeypatch):
    with RawUpstream() as upstream:
        client = Client(upstream)
        monkeypatch.setattr(pooling, "monotonic", lambda: client.now)
        yield client
        client.pool.close()


async def test_a_request_every_ten_seconds_soon_needs_no_handshake(client):
    client.upstream.answer(b"ok")
    assert [await client.ask(after=10) for _ in range(20)] == [b"ok"] * 20
    assert client.upstream.connections == 2


async def test_an_upstream_that_drops_idle_connections_early_is_not_raced_again(client):
    peers = []
    client.upstream.handle = lambda peer: (peers.append(peer), peer.respond(b"ok"))
    await client.ask()
    client.now += 2
    peers[0].socket.shutdown(2)
    await client.until_closed()
    for idle, connections in [(0, 2), (1.4, 2), (1.6, 3)]:
        await client.ask(after=idle)
        assert client.upstream.connections == connections


def test_one_early_close_is_not_held_against_an_upstream_for_ever():
    limit = IdleLimit()
    limit.closed_by_upstream(1, now=0)
    limit.closed_by_upstream(30, now=1)
    assert [limit.seconds(2), limit.seconds(REMEMBERED_SECONDS)] == [0.75, SAFE_SECONDS]


@pytest.mark.parametrize("extra", [b"junk", b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nother"])
async def test_bytes_after_a_response_never_answer_the_next_request(client, extra):
    client.upstream.handle = lambda peer: peer.socket.sendall(
        b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok" + extra
    )
    assert [await client.ask(), await client.ask()] == [b"ok", b"ok"]
    assert client.upstream.connections == 2


async def test_a_head_that_never_ends_is_refused(client):
    client.upstream.handle = lambda peer: peer.socket.sendall(b"HTTP/1.1 200 OK\r\nx: " + b"y" * 2**19)
    with pytest.raises(BadResponse):
        await client.ask()


async def test_trailers_are_left_out(client):
    client.upstream.handle = lambda peer: peer.socket.sendall(
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nx-late: 1\r\n\r\n"
    )
    assert await client.ask() == b"ok"
    assert await client.last.response() == (200, [])

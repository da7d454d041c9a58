import asyncio
import gc
import ssl
import weakref

from llmguard_proxy.relay import Capacity, Relay
from tests.support.servers import eventually
from tests.support.upstream import Reply, Upstream


async def test_a_finished_stream_is_freed_without_the_collector():
    class Client:
        messages = iter([{"type": "http.request", "body": b"{}"}])

        async def receive(self):
            return next(self.messages, None) or await asyncio.Future()

        async def send(self, message):
            sent.append(message.get("body", b""))

    sent, client = [], Client()
    remains = weakref.ref(client)
    scope = {"type": "http", "method": "POST", "raw_path": b"/", "query_string": b"", "headers": []}
    limits = {"connect_timeout": 30, "idle_timeout": 30, "capacity": Capacity(1)}
    gc.disable()
    try:
        with Upstream(Reply(body=[b"a", b"b"], gate=lambda piece: piece < 1 or b"a" in sent)) as upstream:
            async with Relay({"/": upstream.url}, tls=ssl.create_default_context(), **limits) as relay:
                await relay(scope, client.receive, client.send)
                del client
                await asyncio.to_thread(eventually, lambda: remains() is None)  # once the listener has ended
        assert b"".join(sent) == b"ab"
    finally:
        gc.enable()

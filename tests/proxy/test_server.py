import asyncio
import socket
from contextlib import ExitStack

import pytest

from llmguard_proxy.server import Server, new_event_loop


async def no_app(scope, receive, send):
    raise AssertionError("no request was sent")


def test_a_burst_of_clients_is_accepted_in_few_turns_and_none_after_the_end():
    async def turns_to_accept(listener, clients):
        server, turns = Server(no_app, drain_timeout=1), 0
        serving = asyncio.create_task(server.serve([listener]))
        while len(server.server_state.connections) < clients:
            await asyncio.sleep(0)
            turns += server.started
        server.stop()
        await serving
        return turns

    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        address = listener.getsockname()
        for _ in range(96):
            stack.enter_context(socket.create_connection(address))
        runner = stack.enter_context(asyncio.Runner(loop_factory=new_event_loop))

        assert runner.run(turns_to_accept(listener, 96)) <= 24
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)

import asyncio
import socket
from contextlib import ExitStack

import pytest

from llmguard_proxy.reply import Reply
from llmguard_proxy.response_writer import MOST_HELD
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


def send_garbage(client, server):
    client.sendall(b"\x00garbage\r\n\r\n")


def stop_sending(client, server):
    client.shutdown(socket.SHUT_WR)


def begin_shutdown(client, server):
    for connection in list(server.server_state.connections):
        connection.shutdown()


@pytest.mark.parametrize("size", [5, MOST_HELD])
@pytest.mark.parametrize("end_connection", [send_garbage, stop_sending, begin_shutdown])
def test_a_finished_response_arrives_when_its_connection_ends_in_the_same_turn(end_connection, size):
    async def app(scope, receive, send):
        await Reply(200, [], b"a" * size).send(send)
        end_connection(client, server)

    async def received():
        serving = asyncio.create_task(server.serve([listener]))
        client.sendall(b"GET / HTTP/1.1\r\nhost: x\r\n\r\n")
        with client.makefile("rb") as incoming:
            everything = await asyncio.to_thread(incoming.read)
        server.stop()
        await serving
        return everything

    server = Server(app, drain_timeout=1)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as client,
        asyncio.Runner(loop_factory=new_event_loop) as runner,
    ):
        response = runner.run(received())

    assert response.startswith(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (size, b"a" * size))

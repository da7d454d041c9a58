"""Both ends of HTTP on bare sockets, for tests about bytes, timing and aborts."""

import json
import socket
import socketserver
import struct
import threading
from urllib.parse import urlsplit

CHAT = "/v1/chat/completions"
JSON = [("content-type", "application/json")]
SSE = [("content-type", "text/event-stream")]
DONE = b"data: [DONE]\n\n"


def chat_request(question="Hello?", **fields):
    return {"model": "model-a", "messages": [{"role": "user", "content": question}], **fields}


def chat_body(text, finish="stop", model="model-a"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    usage = {"prompt_tokens": 7, "completion_tokens": 3}
    return json.dumps({"id": "chat-1", "model": model, "choices": [choice], "usage": usage}).encode()


def chat_event(text, finish=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return b"data: %b\n\n" % json.dumps({"id": "chat-1", "model": "model-a", "choices": [choice]}).encode()


class Peer:
    """One end of a connection."""

    def __init__(self, connection):
        connection.settimeout(30)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self._incoming = connection.makefile("rb")

    def read_head(self):
        self.line = self._incoming.readline().rstrip(b"\r\n").decode("latin-1")
        self.headers = []
        while line := self._incoming.readline().rstrip(b"\r\n"):
            name, _, value = line.decode("latin-1").partition(":")
            self.headers.append((name.lower(), value.strip()))
        self.named = dict(self.headers)
        return self.line

    @property
    def status(self):
        return int(self.line.split()[1])

    def read_chunk(self):
        """b"" at the end of the body; EOFError if the connection closed before that."""
        size = self._incoming.readline()
        if not size:
            raise EOFError
        return self._incoming.read(int(size, 16) + 2)[:-2]

    def read_body(self):
        if "transfer-encoding" in self.named:
            return b"".join(iter(self.read_chunk, b""))
        length = int(self.named.get("content-length", 0))
        if len(body := self._incoming.read(length)) < length:
            raise EOFError
        return body

    def send_head(self, line, headers):
        lines = [line, *(f"{name}: {value}" for name, value in headers), "", ""]
        self.socket.sendall("\r\n".join(lines).encode("latin-1"))

    def respond(self, body, status=200, headers=JSON):
        self.send_head(f"HTTP/1.1 {status} X", [*headers, ("content-length", len(body))])
        self.socket.sendall(body)

    def start(self, headers=SSE, status=200):
        self.send_head(f"HTTP/1.1 {status} X", [*headers, ("transfer-encoding", "chunked")])

    def send_chunks(self, *chunks):
        for chunk in chunks:
            self.socket.sendall(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def is_closed_by_peer(self):
        """Waits for it, reading whatever comes."""
        try:
            while self._incoming.read1():
                pass
        except ConnectionError:
            pass
        return True

    def close(self, reset=False):
        if reset:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._incoming.close()
        self.socket.close()


def connect(url):
    address = urlsplit(url)
    return Peer(socket.create_connection((address.hostname, address.port)))


def post(url, body, path=CHAT, headers=JSON, method="POST"):
    """Sends a whole request, and leaves the response to be read."""
    client = connect(url)
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    client.send_head(f"{method} {path} HTTP/1.1", [("host", "app"), *headers, ("content-length", len(body))])
    client.socket.sendall(body)
    return client


def fetch(*arguments, **options):
    """As `post`, with the response read into `.body`."""
    client = post(*arguments, **options)
    client.read_head()
    client.body = client.read_body()
    client.close()
    return client


class RawUpstream(socketserver.ThreadingTCPServer):
    """Calls `handle(peer)` for each request whose head has been read."""

    daemon_threads = True
    request_queue_size = 2048

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.connections = 0
        self.answer(chat_body("Hello."))

    def answer(self, body, status=200, headers=JSON):
        """Gives every request this response, and keeps what came in `seen`."""
        self.seen = []

        def handle(peer):
            received = peer.read_body()
            self.seen.append((peer.line, peer.headers, received))
            peer.respond(body, status, headers)

        self.handle = handle

    def finish_request(self, request, client_address):
        self.connections += 1
        peer = Peer(request)
        try:
            while peer.socket.fileno() >= 0 and peer.read_head():
                self.handle(peer)
        except (OSError, EOFError):
            pass
        peer.close()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_error):
        self.shutdown()
        self.server_close()

"""A mock engine node that records requests, and returns scripted responses or relays to the real engine."""

import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

# A script returns this to close the connection without a response.
DISCONNECT = object()
_RELAYED_REQUEST_HEADERS = ("accept", "content-type", "content-encoding")
_RELAYED_RESPONSE_HEADERS = ("content-type", "x-elastic-product")


@dataclass
class RecordedRequest:
    method: str
    target: str
    headers: dict
    body: bytes
    connection: socket.socket

    @property
    def json(self):
        return msgspec.json.decode(self.body)


class _RelayHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any_method(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request_headers = {name.lower(): value for name, value in self.headers.items()}
        request = RecordedRequest(self.command, self.path, request_headers, body, self.connection)
        self.server.requests.append(request)
        response = self.server.script(request) or self.server.forward_to_engine(request)
        if response is DISCONNECT:
            self.close_connection = True
            return
        status, content, headers = (*response, {})[:3]
        content = content if isinstance(content, bytes) else msgspec.json.encode(content)
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = handle_any_method

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def log_message(self, *_):
        pass


class Relay(ThreadingHTTPServer):
    """`script(request)` returns `(status, body[, headers])`, `DISCONNECT`, or a falsy value to relay."""

    request_queue_size = 128

    def __init__(self, engine, port):
        super().__init__(("127.0.0.1", port), _RelayHandler)
        self.engine, self.requests, self.connections = engine, [], []
        self.script = lambda request: None
        self.url = f"http://127.0.0.1:{self.server_port}"

    def forward_to_engine(self, request):
        if self.engine is None:
            return 200, {"acknowledged": True}
        headers = {name: value for name, value in request.headers.items() if name in _RELAYED_REQUEST_HEADERS}
        response = self.engine.forward(request.method, request.target, headers, request.body)
        response_headers = {
            name: response.headers[name] for name in _RELAYED_RESPONSE_HEADERS if name in response.headers
        }
        return response.status, response.body, {"content-type": "text/plain", **response_headers}

    def handle_error(self, *_):
        """Suppress tracebacks: the proxy is expected to disconnect when a response times out."""


@contextmanager
def start_relay(engine=None, *, port=0, tls=None):
    """Yield a running `Relay`. If `engine` is None, unscripted requests get `{"acknowledged": true}`."""
    with Relay(engine, port) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            for connection in server.connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

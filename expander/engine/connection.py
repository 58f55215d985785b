"""An HTTP/1.1 client for one engine node, with a pool of keep-alive connections.

urllib3 would add half a millisecond per request, much of it to parse headers with the `email` package.
"""

import socket
import ssl
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from urllib.parse import quote

import certifi
import httptools
from elastic_transport import BaseNode, NodeConfig
from urllib3.util import wait_for_read

from expander.engine.response import HttpResponse as HttpResponse
from expander.engine.response import ResponseReader

CONNECT_TIMEOUT_SECONDS = 3
# Gateways drop idle connections without notice, typically after 60 s or more. Older ones are not reused.
MAX_IDLE_SECONDS = 30
# The limit for a request that cannot be retried if its connection turns out to have been dropped.
MAX_IDLE_SECONDS_WITHOUT_RETRY = 1
# Characters that are not percent-encoded in a request target.
URL_SAFE_CHARACTERS = "/?%:@!$&'()*+,;="
_BUFFER_BYTES = 1 << 16
_TIMEOUT_TOLERANCE_SECONDS = 0.02


class ConnectError(OSError):
    """The connection could not be established, so no part of the request was sent."""


class StaleConnectionError(ConnectionError):
    """A reused connection failed before the first byte of the response."""


class Node(BaseNode):
    _CLIENT_META_HTTP_CLIENT = ("ht", httptools.__version__)
    __hash__ = object.__hash__

    def __init__(self, config: NodeConfig) -> None:
        super().__init__(config)
        # (socket, monotonic time of its last use), oldest first.
        self._idle_connections: deque[tuple[socket.socket, float]] = deque()
        self._tls_context = _create_tls_context(config.ca_certs) if config.scheme == "https" else None
        host = f"[{config.host}]" if ":" in config.host else config.host
        # AWS signatures cover the `host` header without the default port.
        is_default_port = config.port == (443 if self._tls_context else 80)
        self._default_headers = {
            "host": host if is_default_port else f"{host}:{config.port}",
            "accept-encoding": "identity",
            "user-agent": self.headers["user-agent"],
        }

    def send_request(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes,
        deadline: float,
        *,
        idempotent: bool = True,
        fallback_count: int = 0,
    ) -> HttpResponse:
        """Return the response, or raise `OSError`: `TimeoutError` at the monotonic time `deadline`.

        A connection attempt leaves an equal share of the time to each of `fallback_count` other nodes.
        """
        head = self._serialize_head(method, target, headers, len(body))
        max_idle_seconds = MAX_IDLE_SECONDS if idempotent else MAX_IDLE_SECONDS_WITHOUT_RETRY
        idle_connection = self._pop_idle_connection(max_idle_seconds)
        connection = idle_connection or self._connect(deadline, fallback_count)
        reader = ResponseReader(has_body=method != "HEAD")

        def receive_data() -> bytes:
            set_socket_timeout(connection, deadline - time.monotonic())
            return connection.recv(_BUFFER_BYTES)

        try:
            is_sent = _send_chunks(
                connection, [head + body] if len(body) < _BUFFER_BYTES else [head, body], deadline
            )
            response = reader.read_response(receive_data)
        except BaseException as error:
            connection.close()
            self.close()  # Whatever dropped this connection has probably dropped the idle ones.
            is_disconnect = isinstance(error, OSError) and not isinstance(error, TimeoutError)
            if idle_connection and is_disconnect and not reader.received_bytes:
                raise StaleConnectionError(error) from error
            raise
        if is_sent and reader.keep_alive:
            self._idle_connections.append((connection, time.monotonic()))
        else:
            connection.close()
        return response

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle_connections.pop()[0].close()

    def _serialize_head(
        self, method: str, target: str, headers: Mapping[str, str], content_length: int
    ) -> bytes:
        """Return the request line and the headers."""
        all_headers = self._default_headers | {name.lower(): value for name, value in headers.items()}
        if content_length or method in ("POST", "PUT", "PATCH"):
            all_headers["content-length"] = str(content_length)
        lines = [f"{name}: {value}" for name, value in all_headers.items()]
        if "\n" in (header_text := "".join(lines)) or "\r" in header_text:
            raise ValueError("a request header contains a line break")
        request_line = f"{method} {quote(self.path_prefix + target, URL_SAFE_CHARACTERS)} HTTP/1.1"
        return "\r\n".join([request_line, *lines, "\r\n"]).encode("latin-1")

    def _pop_idle_connection(self, max_idle_seconds: float) -> socket.socket | None:
        """Return the most recently used connection, if it is usable. Closes the expired ones."""
        now = time.monotonic()
        with suppress(IndexError):  # Another thread may empty the pool at any time.
            while now - self._idle_connections[0][1] > MAX_IDLE_SECONDS:
                self._idle_connections.popleft()[0].close()
            connection, last_use_time = self._idle_connections.pop()
            # An idle connection is readable only if the node has closed it, or has sent unrequested data.
            if now - last_use_time <= max_idle_seconds and not wait_for_read(connection, timeout=0):
                return connection
            connection.close()
        return None

    def _connect(self, deadline: float, fallback_count: int) -> socket.socket:
        def get_timeout() -> float:  # Detects an unreachable host quickly, even if `deadline` is distant.
            return min(CONNECT_TIMEOUT_SECONDS, (deadline - time.monotonic()) / (fallback_count + 1))

        try:
            addresses = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:  # An invalid hostname raises UnicodeError.
            raise ConnectError(error) from error
        last_error: OSError | None = None
        for family, socket_type, protocol, _, address in addresses:
            try:
                with ExitStack() as cleanup:
                    connection = cleanup.enter_context(socket.socket(family, socket_type, protocol))
                    set_socket_timeout(connection, get_timeout())
                    connection.connect(address)
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    if self._tls_context:
                        set_socket_timeout(connection, get_timeout())
                        connection = self._tls_context.wrap_socket(connection, server_hostname=self.host)
                    cleanup.pop_all()
                    return connection
            except OSError as error:
                # A certificate error is more informative than the refusal of another address.
                last_error = last_error if isinstance(last_error, ssl.SSLError) else error
        raise ConnectError(last_error) from last_error


def set_socket_timeout(connection: socket.socket, seconds: float) -> None:
    """Set the timeout, skipping the system call for a tiny change. Raises `TimeoutError` if it is <= 0."""
    if seconds <= 0:
        raise TimeoutError("timed out")
    timeout = connection.gettimeout()
    if not timeout or not 0 <= timeout - seconds <= _TIMEOUT_TOLERANCE_SECONDS:
        connection.settimeout(seconds + _TIMEOUT_TOLERANCE_SECONDS / 2)


def _send_chunks(connection: socket.socket, chunks: list[bytes], deadline: float) -> bool:
    """Return False if the node disconnects, as it may to reject a large body. Its response is readable."""
    try:
        for chunk in chunks:
            view = memoryview(chunk)
            while view:
                set_socket_timeout(connection, deadline - time.monotonic())
                view = view[connection.send(view) :]
    except ConnectionError, ssl.SSLEOFError:
        return False
    return True


def _create_tls_context(ca_file: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file or certifi.where())
    if ca_file:
        # Strict verification requires `keyUsage` in a CA. Elasticsearch generated CAs without it until 2025.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context

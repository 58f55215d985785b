"""A gunicorn worker with one thread per connection, so that a connection can block only itself.

gunicorn's threaded worker shares a fixed pool, which idle clients, slow clients and slow searches exhaust.
"""

import errno
import os
import resource
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from gunicorn import http, util
from gunicorn.http.errors import NoMoreData
from gunicorn.workers.gthread import STOP_KEEPALIVE_LINGER, ThreadWorker

from expander.engine.connection import set_socket_timeout

# A client is disconnected when it falls this far behind `_MIN_BYTES_PER_SECOND`, in either direction.
CLIENT_TIMEOUT_SECONDS = 30.0
_MIN_BYTES_PER_SECOND = 1024
_SEND_CHUNK_BYTES = 1 << 18
# The connection is closed if the application leaves more of a request body unread.
_MAX_DISCARDED_BYTES = 1 << 16
# A connection may also need one to the engine, and models and metrics need some file descriptors.
_DESCRIPTORS_PER_CONNECTION = 4
_HEARTBEAT_SECONDS = 1.0
_POLL_INTERVAL_SECONDS = 0.01


class ClientSocket:
    """The socket interface that gunicorn's parser and response use, with timeouts for a slow client."""

    def __init__(self, raw_socket: socket.socket, idle_timeout: float) -> None:
        self._socket, self._idle_timeout = raw_socket, idle_timeout
        # The monotonic time since which the client is awaited, or None while a request is being processed.
        self.waiting_since: float | None = time.monotonic()
        # True until the first byte of a request arrives.
        self.is_idle = True
        self.closed = threading.Event()
        self._remaining_seconds = CLIENT_TIMEOUT_SECONDS
        # Prevents `disconnect` from using a file descriptor that has been closed and reassigned.
        self._close_lock = threading.Lock()

    def start_tls(self, context: ssl.SSLContext) -> None:
        with self._close_lock:
            self._socket = context.wrap_socket(self._socket, server_side=True, do_handshake_on_connect=False)
        self._socket.settimeout(CLIENT_TIMEOUT_SECONDS)
        self._socket.do_handshake()

    def reset_timeout(self, *, is_idle: bool) -> None:
        self.is_idle, self._remaining_seconds = is_idle, CLIENT_TIMEOUT_SECONDS

    def recv(self, size: int) -> bytes:
        timeout = self._idle_timeout if self.is_idle else self._remaining_seconds
        data, elapsed_seconds = self._call_with_timeout(self._socket.recv, size, timeout)
        self._update_remaining_seconds(len(data), 0 if self.is_idle else elapsed_seconds)
        self.is_idle = False
        return data

    def sendall(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            chunk = view[:_SEND_CHUNK_BYTES]
            byte_count, seconds = self._call_with_timeout(self._socket.send, chunk, self._remaining_seconds)
            self._update_remaining_seconds(byte_count, seconds)
            view = view[byte_count:]

    send = sendall

    def disconnect(self) -> None:
        """Make the connection's blocked thread fail. Unlike `close`, any thread may call this."""
        with self._close_lock, suppress(OSError):
            # `SSLSocket.shutdown` would discard the TLS state that the other thread is using.
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def discard_unread_data(self) -> None:
        """Half-close and read briefly, because closing with unread data resets the connection."""
        self.waiting_since = time.monotonic()
        with suppress(OSError):
            util.close_graceful(socket.socket(fileno=os.dup(self._socket.fileno())))

    def close(self) -> None:
        with self._close_lock:
            self._socket.close()
        self.closed.set()

    def _call_with_timeout[T](
        self, operation: Callable[[Any], T], argument: object, timeout: float
    ) -> tuple[T, float]:
        """Return the result of `operation(argument)` and its duration in seconds."""
        self.waiting_since = start_time = time.monotonic()
        try:
            set_socket_timeout(self._socket, timeout)
            return operation(argument), time.monotonic() - start_time
        except TimeoutError:
            self.disconnect()
            raise
        finally:
            self.waiting_since = None

    def _update_remaining_seconds(self, byte_count: int, elapsed_seconds: float) -> None:
        seconds = self._remaining_seconds - elapsed_seconds + byte_count / _MIN_BYTES_PER_SECOND
        self._remaining_seconds = min(seconds, CLIENT_TIMEOUT_SECONDS)

    def gettimeout(self) -> float:
        """Return 0, so that gunicorn's `write_error` does not change the blocking mode."""
        return 0.0


class _Connection(NamedTuple):
    """The socket and the two addresses, under the names that `ThreadWorker.handle_request` reads."""

    sock: ClientSocket
    client: object
    server: object


class ThreadPerConnectionWorker(ThreadWorker):  # type: ignore[misc]
    """Uses the request handling and the signal handlers of `ThreadWorker`, but not its pool or event loop."""

    # SIGTERM sets this to False.
    alive: bool

    def run(self) -> None:
        (listener,) = self.sockets
        listener.setblocking(False)
        self._client_sockets: set[ClientSocket] = set()
        self._tls_context = self.cfg.ssl_context(self.cfg, None) if self.cfg.is_ssl else None
        descriptor_limit = _raise_descriptor_limit(self.worker_connections * _DESCRIPTORS_PER_CONNECTION)
        max_connections = descriptor_limit // _DESCRIPTORS_PER_CONNECTION
        self.poller.register(listener, selectors.EVENT_READ)
        self.poller.register(self.method_queue.fileno(), selectors.EVENT_READ)  # SIGTERM makes this readable.
        while self.alive and self.is_parent_alive():
            self.notify()
            if not (self.poller.select(_HEARTBEAT_SECONDS) and self.alive):
                continue
            if len(self._client_sockets) >= max_connections or not self._accept_connection(listener):
                self._evict_connection()
        self.alive = False
        listener.close()
        self._wait_for_requests()

    def _accept_connection(self, listener: Any) -> bool:
        """Start a thread for the next connection. Return False if the system has no resources for it."""
        try:
            raw_socket, address = listener.accept()
        except OSError as error:  # Usually another worker has accepted it.
            return error.errno not in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)
        client_socket = ClientSocket(raw_socket, self.cfg.keepalive)
        connection = _Connection(client_socket, address, listener.getsockname())
        self._client_sockets.add(client_socket)
        try:
            threading.Thread(target=self._serve_connection, args=(connection,), daemon=True).start()
        except RuntimeError:
            self._client_sockets.remove(client_socket)
            client_socket.close()
            return False
        return True

    def _evict_connection(self) -> None:
        """Disconnect the client that has been awaited longest, and wait briefly for its thread to exit."""
        waiting_times = {
            client_socket: since
            for client_socket in self._client_sockets.copy()
            if (since := client_socket.waiting_since) is not None
        }
        if not waiting_times:
            time.sleep(_POLL_INTERVAL_SECONDS)
            return
        client_socket = min(waiting_times, key=waiting_times.__getitem__)
        client_socket.disconnect()
        client_socket.closed.wait(_HEARTBEAT_SECONDS)

    def _wait_for_requests(self) -> None:
        """Wait for in-flight requests. Idle connections stay open briefly, for requests in transit."""
        start_time = time.monotonic()
        while self._client_sockets and (seconds := time.monotonic() - start_time) < self.cfg.graceful_timeout:
            self.notify()
            for client_socket in self._client_sockets.copy():
                if client_socket.is_idle and seconds > STOP_KEEPALIVE_LINGER:
                    client_socket.disconnect()
            time.sleep(_POLL_INTERVAL_SECONDS)

    def _serve_connection(self, connection: _Connection) -> None:
        client_socket = connection.sock
        try:
            if self._tls_context:
                client_socket.start_tls(self._tls_context)
            self._serve_requests(connection)
            client_socket.discard_unread_data()
        except OSError, NoMoreData:
            pass  # The client has disconnected or timed out.
        finally:
            self._client_sockets.remove(client_socket)
            client_socket.close()

    def _serve_requests(self, connection: _Connection) -> None:
        parser = http.get_parser(self.cfg, connection.sock, connection.client)
        try:
            for request in parser:
                keep_alive = self.handle_request(request, connection)
                if not (keep_alive and parser.finish_body(max_bytes=_MAX_DISCARDED_BYTES)):
                    break
                connection.sock.reset_timeout(is_idle=not parser.unreader.buf.getvalue())
        except OSError, NoMoreData:
            raise
        except StopIteration:
            pass  # The application failed after sending the response headers.
        except Exception as error:
            self.handle_error(None, connection.sock, connection.client, error)


def _raise_descriptor_limit(count: int) -> int:
    """Raise the soft limit on file descriptors to `count`. Return the smaller hard limit if there is one."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard_limit != resource.RLIM_INFINITY:
        count = min(count, hard_limit)
    if soft_limit != resource.RLIM_INFINITY and soft_limit < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard_limit))
    return count

"""Timeouts for clients that send or read too slowly."""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from expander.proxy import worker
from expander.proxy.worker import ClientSocket

TIMEOUT_SECONDS = 0.3


@pytest.fixture
def sockets(monkeypatch):
    """The proxy's `ClientSocket` and the client's end of the same connection."""
    monkeypatch.setattr(worker, "CLIENT_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    server_end, client_end = socket.socketpair()
    client_socket = ClientSocket(server_end, idle_timeout=600)
    with client_end:
        client_end.settimeout(20)
        yield client_socket, client_end
    client_socket.close()


def test_tls_client_that_stalls_in_mid_request_is_disconnected(sockets, monkeypatch):
    client_socket, client_end = sockets
    ca, server_context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    ca.issue_cert("localhost").configure_cert(server_context)
    ca.configure_trust(client_context)
    with monkeypatch.context() as patch, ThreadPoolExecutor() as executor:
        patch.setattr(worker, "CLIENT_TIMEOUT_SECONDS", 20)
        executor.submit(client_socket.start_tls, server_context)
        tls_end = client_context.wrap_socket(client_end, server_hostname="localhost")
    with tls_end:
        tls_end.sendall(b"GET /")
        assert client_socket.recv(100) == b"GET /"
        with pytest.raises(TimeoutError):
            client_socket.recv(100)
        assert socket.socket.recv(tls_end, 1 << 16)  # The session tickets.
        assert socket.socket.recv(tls_end, 1 << 16) == b""


def test_tls_client_that_stalls_in_handshake_times_out(sockets):
    with pytest.raises(TimeoutError):
        sockets[0].start_tls(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))


def test_client_below_minimum_rate_times_out(sockets):
    client_socket, client_end = sockets

    def send_slowly():
        for _ in range(100):
            client_end.sendall(b"x")
            time.sleep(TIMEOUT_SECONDS / 10)

    def receive_all():
        for _ in range(100):
            client_socket.recv(1)

    with ThreadPoolExecutor() as executor:
        executor.submit(send_slowly)
        with pytest.raises(TimeoutError):
            receive_all()


def test_client_that_does_not_read_times_out(sockets):
    with pytest.raises(TimeoutError):
        sockets[0].sendall(bytes(20_000_000))


def test_idle_connection_outlasts_the_request_timeout(sockets):
    client_socket, client_end = sockets
    with ThreadPoolExecutor() as executor:
        data = executor.submit(client_socket.recv, 100)
        time.sleep(2 * TIMEOUT_SECONDS)
        client_end.sendall(b"GET /")
        assert data.result() == b"GET /"

"""HTTP message framing in the engine client, including the variants that gateways produce."""

import gzip
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from expander.engine.client import Engine, EngineUnreachableError
from expander.errors import ExpanderError


def fetch_raw_response(raw_response, method="GET"):
    """Return the client's parse of `raw_response`, served by a local socket."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as executor:

        def serve_response():
            with listener.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(raw_response)

        executor.submit(serve_response)
        with Engine(f"http://127.0.0.1:{listener.getsockname()[1]}") as engine:
            return engine.forward(method, "/", {}, None)


@pytest.mark.parametrize(
    "raw_response",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n{}",
        b"HTTP/1.1 103 Early Hints\r\nContent-Encoding: gzip\r\n\r\nHTTP/1.1 200 OK\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(b"{}", mtime=0),
    ],
)
def test_complete_response_is_parsed_with_any_framing(raw_response):
    response = fetch_raw_response(raw_response)
    assert (response.status, response.body) == (200, b"{}")


@pytest.mark.parametrize(
    "raw_response",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}",
        b"This is not an HTTP port",
    ],
)
def test_truncated_or_malformed_response_raises(raw_response):
    with pytest.raises(EngineUnreachableError):
        fetch_raw_response(raw_response)


def test_head_response_has_no_body_and_repeated_headers_are_joined():
    response = fetch_raw_response(
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nWarning: a\r\nWarning: b\r\n\r\n", "HEAD"
    )
    assert (response.headers["content-length"], response.headers["warning"]) == ("9", "a, b")


def test_line_break_in_api_key_is_rejected(node, monkeypatch):
    monkeypatch.setenv("EXPANDER_API_KEY", "key\r\nx-injected: 1")
    with Engine(node.url) as engine, pytest.raises(ExpanderError, match="line break"):
        engine.request_json("GET", "/")
    assert node.requests == []


def test_line_break_is_rejected_in_header_and_encoded_in_target(node):
    with Engine(node.url) as engine:
        with pytest.raises(ValueError, match="line break"):
            engine.forward("GET", "/", {"x-id": "1\r\n\r\nDELETE /shop HTTP/1.1"}, None)
        engine.forward("GET", "/é HTTP/1.1\r\n", {}, None)
    assert [request.target for request in node.requests] == ["/%C3%A9%20HTTP/1.1%0D%0A"]


def test_connection_is_reused_until_node_closes_it(node):
    with Engine(node.url) as engine:
        assert [engine.forward("GET", "/", {}, None).status for _ in range(3)] == [200] * 3
        (connection,) = node.connections
        connection.shutdown(socket.SHUT_RDWR)
        assert engine.forward("GET", "/", {}, None, idempotent=False).status == 200


def test_invalid_hostname_raises_unreachable_error():
    with (
        Engine("http://" + "x" * 70 + ":9200") as engine,
        pytest.raises(EngineUnreachableError, match="cannot"),
    ):
        engine.request_json("GET", "/")

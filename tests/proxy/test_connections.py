"""Connections to the engine: timeouts, CA certificates and liveness."""

import datetime
import gzip
import socket
import ssl
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from expander.engine import connection
from expander.engine.client import Engine, EngineUnreachableError
from tests.support.proxy import open_proxy_client
from tests.support.relay import DISCONNECT, start_relay
from tests.support.searching import build_search_body, is_rewritten


def test_connect_timeout_does_not_limit_sending_the_body(monkeypatch):
    def read_slowly():
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            for _ in range(2):  # Once on a new connection, and once on the reused connection.
                while stream.readline().strip():
                    pass
                time.sleep(2 * connection.CONNECT_TIMEOUT_SECONDS)
                stream.read(len(body))
                peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_SECONDS", 0.2)
    body = bytes(30_000_000)  # Larger than the socket buffers.
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as executor:
        executor.submit(read_slowly)
        with Engine(f"http://127.0.0.1:{listener.getsockname()[1]}") as engine:
            assert [engine.forward("POST", "/_bulk", {}, body).status for _ in range(2)] == [200, 200]


def create_ca_without_key_usage():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Old CA")
    validity_period = (datetime.datetime(2020, 1, 1), datetime.datetime(2999, 1, 1))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *validity_period)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private_key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return trustme.CA.from_pem(certificate.public_bytes(pem), private_key)


def test_configured_ca_without_key_usage_is_the_only_trusted_ca(monkeypatch, tmp_path):
    def create_strict_context(*arguments, create=ssl.create_default_context, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def request_with_ca(trusted_ca):
        trusted_ca.cert_pem.write_to_path(tmp_path / "ca.pem")
        with Engine(server.url) as engine:
            return engine.request_json("GET", "/")

    monkeypatch.setattr(ssl, "create_default_context", create_strict_context)
    monkeypatch.setenv("EXPANDER_CA_CERTS", str(tmp_path / "ca.pem"))
    legacy_ca, tls = create_ca_without_key_usage(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    legacy_ca.issue_cert("127.0.0.1").configure_cert(tls)
    with start_relay(tls=tls) as server:
        assert request_with_ca(legacy_ca) == {"acknowledged": True}
        with pytest.raises(EngineUnreachableError, match="certificate"):
            request_with_ca(trustme.CA())


def test_liveness_succeeds_and_health_fails_when_engine_is_unavailable(models):
    with start_relay() as node, open_proxy_client(node.url, models) as proxy:
        assert [proxy.get(f"/_expander/{endpoint}").status_code for endpoint in ("live", "health")] == [
            200,
            200,
        ]
        node.requests.clear()
        node.script = lambda request: (503, {})
        assert (proxy.get("/_expander/live").status_code, node.requests) == (200, [])
        assert proxy.get("/_expander/health").status_code == 503


def fill_connection_pools(proxy, nodes, connection_count):
    """Open `connection_count` idle connections, and make `nodes` reset each of them on its next request."""
    barrier = threading.Barrier(connection_count, timeout=20)
    for node in nodes:
        node.script = lambda request: barrier.wait() and None
    with ThreadPoolExecutor(connection_count) as executor:
        for _ in range(connection_count):
            executor.submit(proxy.application.test_client().post, "/shop/_search")
    stale_connections = {connection for node in nodes for connection in node.connections}
    assert len(stale_connections) == connection_count
    for stale_connection in stale_connections:  # With a linger time of 0, closing sends a reset.
        stale_connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    for node in nodes:
        node.script = lambda request: request.connection in stale_connections and DISCONNECT


@pytest.mark.parametrize("node_count", [1, 2])
def test_searches_succeed_after_gateway_drops_idle_connections(models, node_count):
    with ExitStack() as stack:
        nodes = [stack.enter_context(start_relay()) for _ in range(node_count)]
        proxy = stack.enter_context(open_proxy_client(",".join(node.url for node in nodes), models))
        fill_connection_pools(proxy, nodes, 6)
        assert [proxy.post("/shop/_search").status_code for _ in range(5)] == [200] * 5


@pytest.mark.parametrize(
    ("path", "limit_name"),
    [("/shop/_doc", "MAX_IDLE_SECONDS_WITHOUT_RETRY"), ("/shop/_search", "MAX_IDLE_SECONDS")],
)
def test_expired_idle_connection_is_not_used(models, monkeypatch, path, limit_name):
    with start_relay() as node, open_proxy_client(node.url, models, allow_writes=True) as proxy:
        fill_connection_pools(proxy, [node], 2)
        monkeypatch.setattr(connection, limit_name, 0)
        assert (proxy.post(path).status_code, len(node.requests)) == (200, 3)


def test_timeout_limits_the_whole_response_of_a_slow_engine(models):
    def respond_slowly(request):
        for byte in b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}":
            request.connection.sendall(bytes([byte]))
            time.sleep(0.05)
        return DISCONNECT

    with start_relay() as node, open_proxy_client(node.url, models, timeout=0.5) as proxy:
        node.script = respond_slowly
        assert proxy.post("/shop/_search").status_code == 504


def test_round_trips_of_one_search_share_the_timeout(open_proxy, node, shop):
    def respond_after_delay(request):
        time.sleep(0.4)
        return (400, {"error": "refused"}) if is_rewritten(request) else (200, {"hits": {"hits": []}})

    node.script = respond_after_delay
    assert open_proxy(timeout=0.7).post(f"/{shop}/_search", json=build_search_body("sofa")).status_code == 504


def test_cookies_are_relayed_separately_and_connection_headers_are_dropped(models):
    cookies = ["a=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT", "b=2"]
    headers = {"Set-Cookie": cookies[0], "set-cookie": cookies[1], "connection": "X-Hop", "x-hop": "1"}
    with start_relay() as node, open_proxy_client(node.url, models) as proxy:
        node.script = lambda request: (200, {}, headers)
        response = proxy.post("/shop/_search")
    assert (response.headers.getlist("set-cookie"), response.headers.get("x-hop")) == (cookies, None)


def test_request_body_with_two_gzip_members_is_forwarded_whole(models):
    body = gzip.compress(b'{"size"') + gzip.compress(b":1}")
    with start_relay() as node, open_proxy_client(node.url, models) as proxy:
        proxy.post("/shop/_search", data=body, headers={"content-encoding": "GZIP"})
        assert node.requests[0].body == b'{"size":1}'

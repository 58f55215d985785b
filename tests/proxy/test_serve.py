"""`expander serve` as a process: workers, signals, sockets and logs."""

import os
import resource
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import msgspec
import pytest
import trustme
import urllib3

from tests.support.proxy import OPERATOR_HEADERS, OPERATOR_TOKEN, start_server, wait_until
from tests.support.relay import start_relay
from tests.support.searching import (
    build_search_body,
    get_added_terms,
    get_expander_block,
    is_rewritten,
    publish_model_copy,
)

SOFA_SEARCH = build_search_body("sofa", size=100)
SAMPLE_SIZE = 8


def send_request(method, url, *, ca_certs=None, **options):
    """Send a request on a new connection, which any worker may accept."""
    with urllib3.PoolManager(retries=False, ca_certs=ca_certs) as pool:
        return pool.request(method, url, **options)


def test_all_workers_reload_new_model_and_killed_worker_is_replaced(node, models, shelf, shop):
    with start_server(
        node.url, models, "--workers", 2, env=os.environ | {"EXPANDER_OPERATOR_TOKEN": OPERATOR_TOKEN}
    ) as server:

        def get_pids_with_model(model):
            return {event["pid"] for event in server.read_events("loaded") if event["model"] == model}

        def sample_served_models():
            return {
                get_expander_block(
                    send_request("POST", f"{server.url}/{shop}/_search", json=SOFA_SEARCH).json()
                )["model"]
                for _ in range(SAMPLE_SIZE)
            }

        def get_mapped_model_paths():
            regions = [region for worker in server.list_workers() for region in worker.memory_maps()]
            return {region.path for region in regions if ".model" in region.path}

        old_model = sample_served_models().pop()
        # Truncate the model files in place, as `cp` does when it overwrites them.
        contents = {path: path.read_bytes() for path in shelf.path.glob("versions/*/*")}
        for path in contents:
            path.write_bytes(b"")
        assert get_added_terms(
            send_request("POST", f"{server.url}/{shop}/_search", json=build_search_body("kettle")).json()
        )
        for path, content in contents.items():
            path.write_bytes(content)
        new_model = f"{shop}@{publish_model_copy(shelf)}"
        wait_until(lambda: len(get_pids_with_model(new_model)) == 2)
        assert sample_served_models() == {new_model} != {old_model}
        if sys.platform == "linux":
            wait_until(lambda: len(get_mapped_model_paths()) == 1)
        server.list_workers()[0].kill()
        # A worker logs "loaded" before "worker ready", and the other worker serves in between.
        wait_until(lambda: len(server.read_events("worker ready")) == 3)
        assert len(get_pids_with_model(new_model)) == 3
        assert sample_served_models() == {new_model}
        search_count = 3 * SAMPLE_SIZE + 1
        expected_sample = f'expander_searches_total{{index="{shop}",outcome="expanded"}} {search_count}.0'
        assert (
            expected_sample
            in send_request("GET", f"{server.url}/_expander/metrics", headers=OPERATOR_HEADERS).data.decode()
        )
        # The health probe's short timeout must not depend on the load of the real engine.
        node.script = lambda request: (429, {}) if "_search" in request.target else (200, {"status": "green"})
        send_request("POST", f"{server.url}/{shop}/_search", json=SOFA_SEARCH)
        assert {send_request("GET", f"{server.url}/_expander/health").json()["status"] for _ in range(8)} == {
            "degraded"
        }


def test_sigterm_completes_in_flight_search_and_removes_temporary_files(node, models, shop, tmp_path):
    temporary_directory, release = tmp_path / "temporary", threading.Event()
    (temporary_directory / "expander-serve-killed").mkdir(parents=True)
    (temporary_directory / "expander-serve-killed/locked").touch()
    node.script = lambda request: release.wait() and None
    with (
        start_server(node.url, models, env=os.environ | {"TMPDIR": str(temporary_directory)}) as server,
        ThreadPoolExecutor() as executor,
    ):
        in_flight = executor.submit(send_request, "POST", f"{server.url}/{shop}/_search", json=SOFA_SEARCH)
        wait_until(lambda: node.requests)
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(0.5)
        release.set()
        assert "couch" in get_added_terms(in_flight.result().json())
        assert server.process.wait() == 0
    assert list(temporary_directory.iterdir()) == []


def test_pipelined_keep_alive_connections_are_served_when_outnumbering_threads(node, models):
    request = b"GET /_expander/live HTTP/1.1\r\nHost: proxy\r\n\r\n"
    with start_server(node.url, models, "--threads", 2) as server, ExitStack() as stack:
        connections = []
        for _ in range(4):
            connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=20)
            connections.append(stack.enter_context(connection))
            for connection in connections:
                connection.sendall(request * 3)
                received_bytes = b""
                while received_bytes.count(b"}") < 3:
                    received_bytes += connection.recv(4096) or pytest.fail("the proxy closed the connection")
                assert received_bytes.count(b"HTTP/1.1 200") == 3


def open_connection(stack, server, data=b""):
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=20)
    stack.enter_context(connection).sendall(data)
    return connection


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """A proxy with default limits, and its mock engine in `node`."""
    with (
        start_relay() as node,
        start_server(node.url, tmp_path_factory.mktemp("models"), "--allow-writes") as server,
    ):
        server.node = node
        yield server


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"GET /shop/_sea",
        b"POST /shop/_search HTTP/1.1\r\nHost: proxy\r\nContent-Length: 9\r\n\r\n{",
        b"GET /_expander/live HTTP/1.1\r\nHost: proxy\r\nConnection: close\r\n\r\n",
        b"GET /slow/_search HTTP/1.1\r\nHost: proxy\r\n\r\n",
    ],
    ids=["silent", "partial head", "partial body", "not closed", "waiting for the engine"],
)
def test_blocked_connections_do_not_delay_other_requests(shared_server, data):
    node, release = shared_server.node, threading.Event()
    node.requests.clear()
    node.script = lambda request: "/slow/" in request.target and release.wait(60) and None
    with ExitStack() as stack:
        stack.callback(release.set)
        for _ in range(70):
            open_connection(stack, shared_server, data)
        if b"/slow/" in data:
            wait_until(lambda: len(node.requests) == 70, timeout=20)
        for path in ("/_expander/live", "/shop/_search"):
            assert send_request("GET", shared_server.url + path, timeout=8).status == 200


def test_connection_limit_evicts_the_longest_idle_connection(shared_server):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        connections = [open_connection(stack, shared_server) for _ in range(1020)]
        assert send_request("GET", f"{shared_server.url}/_expander/live", timeout=20).status == 200
        assert connections[0].recv(1) == b""


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 9\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n9\r\n"]
)
def test_truncated_request_body_is_not_forwarded(shared_server, framing):
    with ExitStack() as stack:
        connection = open_connection(
            stack, shared_server, b"POST /_bulk HTTP/1.1\r\nHost: proxy\r\n%b{}" % framing
        )
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(12) == b"HTTP/1.1 400"
    assert "/_bulk" not in [request.target for request in shared_server.node.requests]


def test_logs_are_json_without_credentials_or_query_text(node, models, shop):
    node.script = lambda request: is_rewritten(request) and (400, {"error": "sofa couch"})
    with start_server(node.url.replace("//", "//admin:hunter2@"), models, "--access-log") as server:
        send_request(
            "GET", f"{server.url}/{shop}/_search?q=sofa", headers={"authorization": "Bearer hunter2"}
        )
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
            connection.sendall(b"GET /?q=sofa hunter2\r\n\r\n")
            assert b"400" in connection.recv(100)
        (request_event,) = wait_until(lambda: server.read_events("request"))
        lines = [msgspec.json.decode(line) for line in server.read_log().splitlines()]
    assert (request_event["route"], request_event["status"], request_event["trips"]) == ("search", 200, 2)
    assert {"serving", "loaded", "fallback", "Invalid request"} <= {line["event"] for line in lines}
    assert not [line for line in lines if "sofa" in str(line) or "hunter2" in str(line)]


def test_tls_chunked_body_encoded_path_and_underscored_header_are_supported(node, models, shop, tmp_path):
    ca, pem_path, ca_path = trustme.CA(), tmp_path / "server.pem", tmp_path / "ca.pem"
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem_path)
    ca.cert_pem.write_to_path(ca_path)
    with start_server(node.url, models, "--tls-cert", pem_path, "--max-body", 1) as server:
        search_url, json_headers = f"{server.url}/{shop}/_search", {"content-type": "application/json"}
        chunked = send_request(
            "POST",
            search_url,
            body=iter([msgspec.json.encode(SOFA_SEARCH)]),
            headers=json_headers,
            ca_certs=ca_path,
        )
        oversized = send_request(
            "POST", search_url, body=iter([b" " * (1 << 20), b"{}"]), headers=json_headers, ca_certs=ca_path
        )
        headers = {"opendistro_security_impersonate_as": "guest"}
        missing = send_request("GET", f"{server.url}/{shop}/_doc/a%2Fb", headers=headers, ca_certs=ca_path)
    assert "couch" in get_added_terms(chunked.json())
    assert oversized.status == 413
    assert (missing.status, missing.json()["_id"]) == (404, "a/b")
    assert headers.items() <= node.requests[-1].headers.items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "cannot listen"), (("--url", "admin:hunter2@nowhere"), "invalid engine URL")],
)
def test_startup_error_is_one_line_without_credentials(models, arguments, message):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        command = [sys.executable, "-m", "expander", "serve", "--models", models, *arguments]
        result = subprocess.run(
            [*command, "--port", str(occupied_socket.getsockname()[1])], capture_output=True, text=True
        )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    assert "hunter2" not in result.stderr

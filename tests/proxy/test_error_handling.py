"""Error handling: fallback, failover, body limits and health."""

import gzip
import threading
import tracemalloc

import msgspec
import pytest

from expander.demo.local_engine import find_free_port
from expander.proxy import health
from expander.search import annotation
from expander.search.rewriter import Rewriter
from tests.support.proxy import open_proxy_client, wait_until
from tests.support.relay import DISCONNECT, start_relay
from tests.support.searching import (
    build_search_body,
    get_added_terms,
    get_ranking,
    is_rewritten,
    join_skip_reasons,
    post_msearch,
)

SOFA_SEARCH = build_search_body("sofa", size=100)
QUERY_QUOTING_ERROR = {"type": "query_shard_exception", "reason": "failed to create query: title:couch"}
SHARD_FAILURE = {
    "_shards": {"failed": 1, "failures": [{"reason": QUERY_QUOTING_ERROR}]},
    "hits": {"hits": []},
}


@pytest.mark.parametrize(
    "engine_response",
    [
        (400, {"error": QUERY_QUOTING_ERROR}),
        (500, b"<html>couch</html>"),
        (429, {"error": {"type": "circuit_breaking_exception", "reason": "couch"}}),
        (200, SHARD_FAILURE),
        (200, {"timed_out": True, "hits": {"hits": []}}),
        (200, b'{"hits": couch'),
    ],
)
def test_rejected_rewrite_falls_back_to_original_without_leaking_error(
    proxy, node, engine, shop, engine_response
):
    node.script = lambda request: is_rewritten(request) and engine_response
    response = proxy.post(f"/{shop}/_search", json=SOFA_SEARCH | {"_source": ["title"]})
    assert get_ranking(response.json) == get_ranking(
        engine.request_json("POST", f"/{shop}/_search", SOFA_SEARCH)
    )
    assert "original" in join_skip_reasons(response.json)
    assert b"couch" not in response.data
    assert len(node.requests) == 2


@pytest.mark.parametrize("route", ["_search", "_count"])
@pytest.mark.parametrize("paths", ["hits.total,count", "-_shards"])
def test_filter_path_does_not_hide_shard_failure(proxy, node, shop, route, paths):
    def inject_shard_failure(request):
        status, body, _ = node.forward_to_engine(request)
        return status, body.replace(b'"failed":0', b'"failed":1') if is_rewritten(request) else body

    node.script = inject_shard_failure
    proxy.post(f"/{shop}/{route}?filter_path={paths}", json=build_search_body("sofa"))
    assert list(map(is_rewritten, node.requests)) == [True, False]


def test_invalid_search_returns_error_of_original_request(proxy, engine, shop):
    body = SOFA_SEARCH | {"sort": ["no_such_field"]}
    response = proxy.post(f"/{shop}/_search", json=body)
    direct_response = engine.forward(
        "POST", f"/{shop}/_search", {"content-type": "application/json"}, msgspec.json.encode(body)
    )
    assert (response.status_code, response.json) == (400, msgspec.json.decode(direct_response.body))


@pytest.mark.parametrize(("status", "error_type"), [(401, "anything"), (403, "security_exception")])
def test_authentication_error_is_relayed_without_retry(proxy, node, shop, status, error_type):
    error = {"error": {"type": error_type, "reason": "missing credentials"}, "status": status}
    node.script = lambda request: (status, error, {"www-authenticate": "Basic"})
    response = proxy.post(f"/{shop}/_search", json=SOFA_SEARCH)
    assert (response.status_code, response.json) == (status, error)
    assert response.headers["www-authenticate"] == "Basic"
    assert len(node.requests) == 1


@pytest.mark.parametrize(
    ("status", "error"),
    [
        *((status, QUERY_QUOTING_ERROR) for status in (429, 502, 503, 504)),
        (429, {"type": "circuit_breaking_exception", "reason": "[parent] Data too large: couch"}),
    ],
)
def test_transient_error_is_not_retried(proxy, node, shop, status, error):
    node.script = lambda request: (status, {"error": error}, {"retry-after": "3"})
    response = proxy.post(f"/{shop}/_search", json=SOFA_SEARCH)
    assert (response.status_code, response.headers["retry-after"], len(node.requests)) == (status, "3", 1)
    assert b"couch" not in response.data


def test_unavailable_shard_does_not_trigger_fallback(proxy, node, shop):
    def inject_unavailable_shard(request):
        failure = {"reason": {"type": "no_shard_available_action_exception", "reason": "secret"}}
        shards = {"total": 2, "successful": 1, "failed": 1, "failures": [failure]}
        return 200, msgspec.json.decode(node.forward_to_engine(request)[1]) | {"_shards": shards}

    node.script = inject_unavailable_shard
    response = proxy.post(f"/{shop}/_search", json=SOFA_SEARCH)
    assert (len(node.requests), "couch" in get_added_terms(response.json)) == (1, True)
    assert b"secret" not in response.data


@pytest.mark.parametrize(
    ("patch_target", "attribute"), [(Rewriter, "rewrite"), (annotation, "_extract_hit_matches")]
)
def test_rewriter_exception_falls_back_to_original_search(
    proxy, engine, shop, monkeypatch, caplog, patch_target, attribute
):
    def raise_error(*_, **__):
        raise RuntimeError("cannot rewrite " + SOFA_SEARCH["query"]["multi_match"]["query"])

    monkeypatch.setattr(patch_target, attribute, raise_error)
    search_result = proxy.post(f"/{shop}/_search", json=SOFA_SEARCH).json
    (item,) = post_msearch(proxy, f"/{shop}/_msearch", {}, SOFA_SEARCH).json["responses"]
    assert (
        get_ranking(search_result)
        == get_ranking(item)
        == get_ranking(engine.request_json("POST", f"/{shop}/_search", SOFA_SEARCH))
    )
    assert "internal error" in join_skip_reasons(search_result)
    assert caplog.records[-1].fields["error"] == "RuntimeError"
    assert "sofa" not in str(caplog.records[-1].fields)


def test_scroll_shard_failure_does_not_leak_query(proxy, node):
    node.script = lambda request: (200, SHARD_FAILURE)
    response = proxy.post("/_search/scroll", json={"scroll_id": "abc"})
    assert response.json["_shards"]["failures"][0]["reason"]["type"] == QUERY_QUOTING_ERROR["type"]
    assert b"couch" not in response.data


def test_unreachable_engine_returns_502_until_it_recovers(models):
    port = find_free_port()
    with open_proxy_client(f"http://127.0.0.1:{port}", models) as proxy:
        response = proxy.post("/shop/_search", json=SOFA_SEARCH)
        assert response.status_code == response.json["status"] == 502
        assert response.json["error"]["root_cause"][0]["type"] == response.json["error"]["type"]
        assert str(port) not in response.text
        assert proxy.get("/_expander/health").status_code == 503
        with start_relay(port=port):
            assert proxy.post("/shop/_search", json=SOFA_SEARCH).status_code == 200
            assert proxy.get("/_expander/health").status_code == 200


def test_engine_timeout_returns_504_without_retry(open_proxy, node, shop):
    release = threading.Event()
    node.script = lambda request: release.wait() and DISCONNECT
    response = open_proxy(timeout=0.5).post(f"/{shop}/_search", json=SOFA_SEARCH)
    release.set()
    assert (response.status_code, response.json["status"], len(node.requests)) == (504, 504, 1)


def test_writes_fail_over_from_unreachable_node(models):
    with (
        start_relay() as healthy_node,
        open_proxy_client(
            f"http://127.0.0.1:{find_free_port()},{healthy_node.url}", models, allow_writes=True
        ) as proxy,
    ):
        assert {proxy.post("/shop/_doc", json={}).status_code for _ in range(6)} == {200}
        assert len(healthy_node.requests) == 6


@pytest.mark.parametrize(
    ("path", "expected_request_count"),
    [("/shop/_search", 2), ("/shop/_doc", 1), ("/_search/scroll", 1)],
    ids=str,
)
def test_disconnect_is_retried_on_another_node_only_if_idempotent(models, path, expected_request_count):
    with (
        start_relay() as first_node,
        start_relay() as second_node,
        open_proxy_client(f"{first_node.url},{second_node.url}", models, allow_writes=True) as proxy,
    ):
        first_node.script = second_node.script = lambda request: DISCONNECT
        assert proxy.post(path, json={}).status_code == 502
        assert len(first_node.requests + second_node.requests) == expected_request_count


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b" " * 10_001, {}, 413),
        (gzip.compress(b" " * 1_000_000), {"content-encoding": "gzip"}, 413),
        (gzip.compress(b"{}" * 50)[:-12], {"content-encoding": "gzip"}, 400),
        (b"not gzip at all", {"content-encoding": "gzip"}, 400),
    ],
    ids=["large", "large when decompressed", "truncated", "not compressed"],
)
def test_oversized_or_corrupt_body_is_not_forwarded(open_proxy, node, shop, body, headers, status):
    response = open_proxy(max_body=10_000).post(f"/{shop}/_search", data=body, headers=headers)
    assert (response.status_code, response.json["status"], node.requests) == (status, status, [])


def test_hung_node_receives_no_searches_until_probe_succeeds(models):
    release = threading.Event()
    with (
        start_relay() as hung_node,
        start_relay() as healthy_node,
        open_proxy_client(f"{hung_node.url},{healthy_node.url}", models, timeout=1) as proxy,
    ):
        hung_node.script = lambda request: release.wait() and None
        wait_until(lambda: proxy.post("/shop/_search").status_code == 504)

        def search_and_count_hung_node_searches():
            assert proxy.post("/shop/_search").status_code == 200
            return [request.method for request in hung_node.requests].count("POST")

        wait_until(lambda: search_and_count_hung_node_searches() and hung_node.requests[-1].method == "HEAD")
        assert search_and_count_hung_node_searches() == 1
        release.set()
        wait_until(lambda: search_and_count_hung_node_searches() > 1)


def test_search_is_retried_when_engine_closes_keep_alive_connection(models):
    with start_relay() as node, open_proxy_client(node.url, models) as proxy:
        node.script = lambda request: len(node.requests) == 2 and DISCONNECT
        assert [proxy.post("/shop/_search").status_code for _ in range(2)] == [200, 200]


def test_highly_compressed_body_is_forwarded_compressed_with_bounded_memory(open_proxy, node):
    proxy, compressed_body = open_proxy(), gzip.compress(b" " * 99_000_000 + b"{}", 1)
    node.script = lambda request: (401, {})
    tracemalloc.start()
    try:
        response = proxy.post("/shop/_search", data=compressed_body, headers={"content-encoding": "gzip"})
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (response.status_code, node.requests[0].body) == (401, compressed_body)
    assert node.requests[0].headers["content-encoding"] == "gzip"
    assert peak_bytes < 10_000_000


def test_oversized_compressed_search_is_forwarded_unexpanded(proxy, engine, shop):
    compressed_body = gzip.compress(b" " * 11_000_000 + msgspec.json.encode(SOFA_SEARCH), 1)
    headers = {"content-encoding": "gzip", "content-type": "application/json"}
    result = proxy.post(f"/{shop}/_search", data=compressed_body, headers=headers).json
    assert get_ranking(result) == get_ranking(engine.request_json("POST", f"/{shop}/_search", SOFA_SEARCH))
    assert "10 MB" in join_skip_reasons(result)


NO_HITS = {"hits": {"hits": []}}
PARTIAL_RESPONSE = {"_shards": {"total": 2, "successful": 1, "skipped": 0, "failed": 0}, **NO_HITS}
SCRIPT_FAILURE_SHARDS = {
    "total": 2,
    "successful": 1,
    "failed": 1,
    "failures": [{"reason": {"type": "script_exception"}}],
}


@pytest.mark.parametrize(
    ("route", "engine_response", "status"),
    [
        ("_search", (200, PARTIAL_RESPONSE), "degraded"),
        ("_search", (503, b"<html>"), "degraded"),
        ("_search", DISCONNECT, "degraded"),
        ("_msearch", (200, {"responses": [{"error": {"type": "rejected"}, "status": 429}]}), "degraded"),
        ("_msearch", (200, {"responses": [PARTIAL_RESPONSE]}), "degraded"),
        ("_search", (200, {"_shards": SCRIPT_FAILURE_SHARDS, **NO_HITS}), "ok"),
        ("_search", (200, {"hits": {"hits": [{"_source": {"status": 503, **PARTIAL_RESPONSE}}]}}), "ok"),
    ],
)
def test_health_is_temporarily_degraded_after_transient_failure(
    proxy, node, monkeypatch, route, engine_response, status
):
    node.script = lambda request: engine_response if route in request.target else (401, {})
    if route == "_msearch":
        post_msearch(proxy, "/other/_msearch", {}, SOFA_SEARCH)
    else:
        proxy.post("/other/_search", json=SOFA_SEARCH)
    report = proxy.get("/_expander/health")
    assert (report.status_code, report.json["status"]) == (200, status)
    monkeypatch.setattr(health, "DEGRADED_WINDOW_SECONDS", 0)
    assert proxy.get("/_expander/health").json["status"] == "ok"


@pytest.mark.parametrize(
    ("engine_response", "status_code", "status"),
    [((503, b"<html>"), 503, "unavailable"), ((200, {"status": "red"}), 200, "degraded")],
)
def test_health_reflects_cluster_health_response(proxy, node, engine_response, status_code, status):
    node.script = lambda request: engine_response
    report = proxy.get("/_expander/health")
    assert (report.status_code, report.json["status"]) == (status_code, status)

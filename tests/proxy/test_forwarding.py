"""Forwarding of requests that are not expanded: routes, paths, headers, CORS and TLS."""

import gzip
import ssl

import pytest
import trustme
from flask import Flask

from expander.engine.client import Engine
from expander.proxy import Settings, create_blueprint
from expander.proxy.errors import ProxyError
from expander.proxy.routes import resolve_route
from tests.support.proxy import open_proxy_client
from tests.support.relay import start_relay

VENDOR_JSON = "application/vnd.elasticsearch+json; compatible-with=9"
ORIGIN = "https://shop.example"


@pytest.fixture
def node():
    with start_relay() as node:
        yield node


@pytest.mark.parametrize(
    "request_line",
    [
        "GET /",
        "HEAD /shop",
        "GET /%3Clogs-%7Bnow%2Fd%7D%3E/_doc/a%2Fb%0A?_source&x=%20+",
        "GET /shop/_doc/_search",
        "POST /_all/_mget",
        "GET /shop,staff/_mapping/field/title",
        "POST /shop/_search/template",
        "DELETE /_search/scroll/abc_all-def",
        "OPTIONS /shop/_search",
        "POST /shop/_async_search?keep_on_completion=true",
        "GET /_async_search/status/FmRl=",
        "DELETE /_async_search/FmRl=",
        "POST /_plugins/_asynchronous_search?index=shop",
        "POST /_query?format=txt",
        "GET /_query/async/FmRl=",
        "POST /_application/search_application/shop/_search",
    ],
)
def test_allowlisted_route_is_forwarded_unmodified(proxy, node, request_line):
    method, target = request_line.split()
    assert proxy.open(target, method=method, environ_overrides={"RAW_URI": target}).status_code == 200
    assert [(request.method, request.target) for request in node.requests] == [(method, target)]


@pytest.mark.parametrize(
    "request_line",
    [
        "DELETE /shop",
        "PUT /shop/_search",
        "POST /shop/_doc/_search",
        "POST /shop/_update/_search",
        "POST /_scripts/_search",
        "POST /%5Fscripts/_search",
        "POST /shop/_delete_by_query?q=sofa",
        "POST /_bulk",
        "PUT /shop/_mapping",
        "GET /_cat/indices",
        "PUT /_application/search_application/shop",
        "PUT /_query/view/shop",
        "GET /_security/_mapping",
        "GET /_search/point_in_time/_all",
        "DELETE /_search/scroll/_all",
        "DELETE /_search/scroll?scroll_id=%5Fall",
    ],
)
def test_other_routes_require_allow_writes(open_proxy, node, request_line):
    method, target = request_line.split()
    response = open_proxy().open(target, method=method)
    assert (response.status_code, node.requests) == (403, [])
    assert "--allow-writes" in response.json["error"]["reason"]
    assert open_proxy(allow_writes=True).open(target, method=method).status_code == 200


def test_clearing_all_scrolls_in_body_is_forbidden(proxy):
    assert proxy.delete("/_search/scroll", json={"scroll_id": ["_all"]}).status_code == 403


def test_write_request_is_not_rewritten(open_proxy, node, shop):
    body = b'{"query": {"match": {"title": "sofa"}}, "ext": {"expander": {}}}'
    open_proxy(allow_writes=True).post(
        f"/{shop}/_delete_by_query", data=body, content_type="application/json"
    )
    assert node.requests[0].body == body


@pytest.mark.parametrize(
    "path", ["/_nodes", "/_nodes/", "/_nodes/_all/http", "/_nodes/http", "/_nodes/*/os,http"]
)
def test_sniffing_is_forbidden_even_with_allow_writes(path):
    with pytest.raises(ProxyError, match="sniffing"):
        resolve_route("GET", path, True)


@pytest.mark.parametrize(
    "target",
    ["//_search", "/shop/../_search", "/%2e%2E/_search", "/shop/_doc/..%2F..%2F_cat", "http://x/_search"],
)
def test_ambiguous_path_is_rejected(open_proxy, node, target):
    response = open_proxy(allow_writes=True).get("/", environ_overrides={"RAW_URI": target})
    assert (response.status_code, node.requests) == (400, [])


def test_hash_sign_in_path_is_percent_encoded(proxy, node):
    proxy.post("/", environ_overrides={"RAW_URI": "/shop#/_search"})
    assert node.requests[0].target == "/shop%23/_search"


def test_proxy_forwards_only_client_credentials(node, models, monkeypatch):
    monkeypatch.setenv("EXPANDER_API_KEY", "build-api-key")
    with open_proxy_client(node.url.replace("//", "//admin:secret@"), models) as proxy:
        proxy.get("/_expander/health")
        proxy.get("/shop/_search")
        proxy.get("/shop/_search", headers={"authorization": "ApiKey client-key"})
    assert [request.headers.get("authorization") for request in node.requests] == [
        None,
        None,
        "ApiKey client-key",
    ]


def test_request_json_uses_url_credentials(node):
    with Engine(node.url.replace("//", "//admin:secret@")) as engine:
        engine.request_json("GET", "/")
    assert node.requests[0].headers["authorization"] == "Basic YWRtaW46c2VjcmV0"


def test_end_to_end_headers_are_forwarded_and_hop_by_hop_headers_dropped(proxy, node):
    response_headers = {
        "x-elastic-product": "Elasticsearch",
        "warning": '299 Elasticsearch "old"',
        "content-type": VENDOR_JSON,
    }
    node.script = lambda request: (404, {"found": False}, response_headers | {"keep-alive": "timeout=1"})
    request_headers = {
        "x-opaque-id": "7",
        "accept": VENDOR_JSON,
        "connection": "x-hop",
        "x-hop": "1",
        "te": "trailers",
    }
    response = proxy.get("/shop/_doc/1", headers=request_headers)
    assert response.status_code == 404
    assert {name.lower(): value for name, value in response.headers} == response_headers | {
        "content-length": "15"
    }
    assert {
        name for name, value in request_headers.items() if node.requests[0].headers.get(name) == value
    } == {
        "x-opaque-id",
        "accept",
    }


def test_uri_search_gets_content_type_matching_accept_version(proxy, node, shop):
    proxy.get(f"/{shop}/_search?q=sofa&df=title", headers={"accept": VENDOR_JSON})
    assert node.requests[0].headers["content-type"] == VENDOR_JSON


@pytest.mark.parametrize(
    ("accept_encoding", "is_compressed"), [("gzip, br", True), ("gzip;q=0", False), ("identity", False)]
)
def test_response_is_compressed_only_if_client_accepts_gzip(proxy, node, accept_encoding, is_compressed):
    content = b'{"text": "%b"}' % (b"long " * 1000)
    node.script = lambda request: (200, gzip.compress(content), {"content-encoding": "gzip"})
    response = proxy.get("/shop/_doc/1", headers={"accept-encoding": accept_encoding})
    assert ("content-encoding" in response.headers) == is_compressed
    assert (gzip.decompress(response.data) if is_compressed else response.data) == content
    assert response.content_length == len(response.data)


@pytest.mark.parametrize(
    ("cors", "origin", "allowed_origin", "credentials"),
    [
        ((ORIGIN,), ORIGIN, ORIGIN, "true"),
        ((ORIGIN,), f"{ORIGIN}.test", None, None),
        (("*",), ORIGIN, "*", None),
    ],
)
def test_cors_headers_follow_configured_origins(open_proxy, node, cors, origin, allowed_origin, credentials):
    proxy = open_proxy(cors=cors)
    node.script = lambda request: (200, {}, {"access-control-allow-origin": "*"})
    preflight_headers = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "x-elastic-client-meta",
    }
    preflight_response = proxy.options("/shop/_search", headers={"origin": origin, **preflight_headers})
    search_response = proxy.post("/shop/_search", headers={"origin": origin})
    for response in (preflight_response, search_response):
        assert response.headers.get("access-control-allow-origin") == allowed_origin
        assert response.headers.get("access-control-allow-credentials") == credentials
    assert (
        "x-elastic-client-meta" in preflight_response.access_control_allow_headers
        if allowed_origin
        else preflight_response.status_code == 204
    )
    assert ["origin" in request.headers for request in node.requests] == [False]


def test_engine_certificate_must_be_trusted(models, tmp_path, monkeypatch):
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    with start_relay(tls=context) as node:
        with open_proxy_client(node.url, models) as proxy:
            assert proxy.get("/").status_code == 502
        monkeypatch.setenv("EXPANDER_CA_CERTS", str(tmp_path / "ca.pem"))
        with open_proxy_client(node.url, models) as proxy:
            assert proxy.get("/").status_code == 200


def test_blueprint_serves_under_url_prefix(node, models):
    app = Flask("site")
    app.add_url_rule("/about", view_func=lambda: "about page")
    app.register_blueprint(create_blueprint(Settings(node.url, models)), url_prefix="/api/search")
    client = app.test_client()
    assert client.get("/api/search/shop/_doc/a%2Fb").status_code == 200
    assert client.get("/about").text == "about page"
    app.extensions["expander"].close()
    assert [request.target for request in node.requests] == ["/shop/_doc/a%2Fb"]

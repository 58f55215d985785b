"""`_search`, `_count`, scrolls and points in time through the proxy."""

import gzip
import json
from urllib.parse import urlencode

import msgspec
import pytest

from tests.support.searching import (
    build_search_body,
    get_added_terms,
    get_expander_block,
    get_ranking,
    get_total_hits,
    is_rewritten,
    join_skip_reasons,
    post_msearch,
)

SOFA_SEARCH = build_search_body("sofa", size=100)


def test_search_is_expanded_and_annotated_in_one_round_trip(proxy, node, engine, shop):
    result = proxy.post(f"/{shop}/_search", json=SOFA_SEARCH).json
    assert "couch" in get_added_terms(result)
    assert get_expander_block(result)["model"].startswith(f"{shop}@")
    assert get_total_hits(result) > get_total_hits(
        engine.request_json("POST", f"/{shop}/_search", SOFA_SEARCH)
    )
    assert any(hit.get("fields", {}).get("expander") for hit in result["hits"]["hits"])
    assert len(node.requests) == 1


@pytest.mark.parametrize(
    ("query", "options"), [("?expand=false&pov=red", {}), ("", {"ext": {"expander": {"expand": False}}})]
)
def test_expand_false_forwards_original_without_options(proxy, node, engine, shop, query, options):
    result = proxy.post(f"/{shop}/_search{query}", json=SOFA_SEARCH | options).json
    assert get_ranking(result) == get_ranking(engine.request_json("POST", f"/{shop}/_search", SOFA_SEARCH))
    assert [(request.target, request.json) for request in node.requests] == [
        (f"/{shop}/_search", SOFA_SEARCH)
    ]
    assert "expand=false" in join_skip_reasons(result)


def test_unexpanded_search_preserves_request_and_response_bytes(proxy, node, shop):
    body, engine_response = (
        b'{ "query": {"term": {"price": 1.50}} }',
        b'{"took":1,"hits":{"hits":[],"z":1.50,"a":1e2}}',
    )
    node.script = lambda request: (200, engine_response)
    response = proxy.post(
        f"/{shop}/_search?typed_keys&routing=a%2Cb", data=body, content_type="application/json"
    )
    assert [(request.target, request.body) for request in node.requests] == [
        (f"/{shop}/_search?typed_keys&routing=a%2Cb", body)
    ]
    assert response.data.startswith(engine_response[:-1])
    assert join_skip_reasons(response.json)


def test_invalid_option_error_names_the_option(proxy, node, shop):
    response = proxy.post(f"/{shop}/_search?expand=perhaps", json=SOFA_SEARCH)
    assert (response.status_code, node.requests) == (400, [])
    assert "expand" in response.json["error"]["reason"]


def test_all_request_formats_return_same_total(proxy, shop):
    expected = get_total_hits(proxy.post(f"/{shop}/_search", json=SOFA_SEARCH).json)
    source = urlencode({"source": json.dumps(SOFA_SEARCH), "source_content_type": "application/json"})
    gzip_headers = {"content-encoding": "gzip", "content-type": "application/json"}
    responses = [
        proxy.get(f"/{shop}/_search/", json=SOFA_SEARCH),
        proxy.post(f"/{shop}/_search?pretty", json=SOFA_SEARCH),
        proxy.get(f"/{shop}/_search?{source}"),
        proxy.post(
            f"/{shop}/_search", data=gzip.compress(msgspec.json.encode(SOFA_SEARCH)), headers=gzip_headers
        ),
    ]
    assert [get_total_hits(response.json) for response in responses] == [expected] * 4
    assert (
        post_msearch(proxy, f"/{shop}/_msearch", {}, SOFA_SEARCH).json["responses"][0]["hits"]["total"][
            "value"
        ]
        == expected
    )
    count_result = proxy.post(f"/{shop}/_count", json=build_search_body("sofa")).json
    assert (count_result["count"], set(count_result)) == (expected, {"count", "_shards"})


def test_uri_search_is_expanded(proxy, shop):
    result = proxy.get(f"/{shop}/_search?q=sofa&df=title&size=100").json
    assert "couch" in get_added_terms(result)
    assert proxy.get(f"/{shop}/_count?q=sofa&df=title").json["count"] == get_total_hits(result)


def test_expanded_search_preserves_long_numbers(proxy, node, shop):
    numbers = b'"big":123456789012345678901234567890,"fine":0.12345678901234567890123'
    node.script = lambda request: (200, b'{"hits":{"hits":[{"_id":"1","_source":{%b}}]}}' % numbers)
    body = b'{"query":{"match":{"title":"sofa"}},"ext":{%b}}' % numbers
    response = proxy.post(f"/{shop}/_search", data=body, content_type="application/json")
    assert is_rewritten(node.requests[0])
    assert numbers in node.requests[0].body
    assert numbers in response.data


@pytest.mark.parametrize(
    ("query", "content_type", "body"),
    [
        ("", "application/yaml", b"---\nquery:\n  match:\n    title: sofa\n"),
        ("", "application/json", b'{"query": /* why */ {"match": {"title": "sofa"}}}'),
        ("", "application/json", b'{"query": {"match": '),
        ("", "application/json", b"[" * 5000),
        ("", "text/plain", b'{"query": {"match": {"title": "sofa"}}}'),
        ("?format=yaml", "application/json", b'{"query": {"match": {"title": "sofa"}}}'),
    ],
    ids=["yaml", "comment", "truncated", "deep", "plain text", "yaml response"],
)
def test_non_json_request_is_forwarded_unmodified(proxy, node, engine, shop, query, content_type, body):
    target = f"/{shop}/_search{query}"
    direct_response = engine.forward("POST", target, {"content-type": content_type}, body)
    response = proxy.post(target, data=body, content_type=content_type)
    assert (response.status_code, response.content_type) == (
        direct_response.status,
        direct_response.headers["content-type"],
    )
    assert [(request.body, request.headers["content-type"]) for request in node.requests] == [
        (body, content_type)
    ]


@pytest.mark.parametrize(
    "paths",
    ["hits.total", "hits.hits._id,_shards.total", "-_shards,-took,-hits.hits", "**.value", "*.failed"],
)
def test_filter_path_result_matches_engine_for_expanded_search(proxy, node, engine, shop, paths):
    result = proxy.post(f"/{shop}/_search?filter_path={paths}", json=SOFA_SEARCH).json
    (request,) = node.requests
    assert is_rewritten(request)
    body_without_probe = {key: value for key, value in request.json.items() if key != "aggs"}
    assert result == engine.request_json("POST", f"/{shop}/_search?filter_path={paths}", body_without_probe)


@pytest.mark.parametrize("target", ["{0}-alias", "{0}*", "{0},{0}-alias", "{0}%2C{0}-al*", "{0}*,-other*"])
def test_alias_or_pattern_resolves_to_index_model(proxy, shop, target):
    assert "couch" in get_added_terms(proxy.post(f"/{target.format(shop)}/_search", json=SOFA_SEARCH).json)


def test_search_without_index_uses_only_model(proxy, node):
    node.script = lambda request: (200, {"hits": {"hits": []}})
    proxy.post("/_search", json=SOFA_SEARCH)
    assert is_rewritten(node.requests[0])


def test_aliases_setting_resolves_alias_created_after_build(open_proxy, engine, shop):
    engine.request_json("PUT", f"/{shop}/_alias/{shop}-tenant-7")
    assert "no model" in join_skip_reasons(
        open_proxy().post(f"/{shop}-tenant-7/_search", json=SOFA_SEARCH).json
    )
    proxy = open_proxy(aliases=((f"{shop}-tenant-*", shop),))
    assert "couch" in get_added_terms(proxy.post(f"/{shop}-tenant-7/_search", json=SOFA_SEARCH).json)


def test_scroll_returns_same_hits_and_explanations_as_single_page(proxy, shop):
    def get_terms_by_id(hits):
        return {
            hit["_id"]: {expansion["term"] for expansion in hit.get("fields", {}).get("expander", [])}
            for hit in hits
        }

    single_page = proxy.post(f"/{shop}/_search", json=SOFA_SEARCH).json["hits"]["hits"]
    page, hits = proxy.post(f"/{shop}/_search?scroll=1m", json=SOFA_SEARCH | {"size": 15}).json, []
    while page["hits"]["hits"]:
        hits += page["hits"]["hits"]
        page = proxy.post(
            "/_search/scroll?pov=red", json={"scroll": "1m", "scroll_id": page["_scroll_id"]}
        ).json
    assert proxy.delete("/_search/scroll", json={"scroll_id": [page["_scroll_id"]]}).json["succeeded"]
    assert len(hits) > 30
    assert get_terms_by_id(hits[:100]) == get_terms_by_id(single_page)
    assert not any("matched_queries" in hit for hit in hits)


def test_point_in_time_search_resolves_model_from_id(proxy, engine, shop):
    is_opensearch = "distribution" in engine.request_json("GET", "/")["version"]
    route, key = ("_search/point_in_time", "pit_id") if is_opensearch else ("_pit", "id")
    pit_id = proxy.post(f"/{shop}-alias/{route}?keep_alive=1m").json[key]
    body = SOFA_SEARCH | {"size": 1000, "sort": ["_score", "price", "brand"]}
    single_page = proxy.post(f"/{shop}/_search", json=body).json
    hits, search_after = [], {}
    page_body = body | {"size": 15, "pit": {"id": pit_id}}
    while page := proxy.post("/_search", json=page_body | search_after).json["hits"]["hits"]:
        hits += page
        search_after = {"search_after": page[-1]["sort"]}
    assert proxy.delete(f"/{route}", json={key: pit_id}).status_code == 200
    assert "couch" in get_added_terms(single_page)
    assert [hit["_id"] for hit in hits] == [hit["_id"] for hit in single_page["hits"]["hits"]]


def test_point_in_time_on_index_without_model_is_not_expanded(proxy, node, engine, index):
    engine.request_json("PUT", f"/{index}")
    is_opensearch = "distribution" in engine.request_json("GET", "/")["version"]
    route, key = ("_search/point_in_time", "pit_id") if is_opensearch else ("_pit", "id")
    pit_id = engine.request_json("POST", f"/{index}/{route}?keep_alive=10s")[key]
    assert "no model" in join_skip_reasons(
        proxy.post("/_search", json=SOFA_SEARCH | {"pit": {"id": pit_id}}).json
    )
    assert not is_rewritten(node.requests[0])


def test_lone_surrogate_in_response_is_preserved(open_proxy, node, shop):
    proxy = open_proxy(public=(shop,))
    node.script = lambda request: (
        200,
        rb'{"hits":{"hits":[{"_id":"1","_source":{"title":"couch \ud83d"}}]}}',
    )
    response = proxy.post(f"/{shop}/_search", json=SOFA_SEARCH)
    assert (len(node.requests), response.json["hits"]["hits"][0]["_source"]) == (1, {"title": "couch \ud83d"})


def test_index_without_model_is_not_expanded_in_multi_index_search(proxy, engine, shop):
    other_index = f"{shop}-unmodelled"
    for word in ("sofa", "couch"):
        engine.request_json("PUT", f"/{other_index}/_doc/{word}?refresh=true", {"title": word})
    hits = proxy.post(f"/{shop}*/_search", json=build_search_body("sofa", size=500)).json["hits"]["hits"]
    engine.request_json("DELETE", f"/{other_index}")
    assert [hit["_id"] for hit in hits if hit["_index"] == other_index] == ["sofa"]
    assert any("couch" in hit["_source"]["title"] for hit in hits if hit["_index"] == shop)


def test_reasons_false_expands_without_annotations(proxy, node, shop):
    response = proxy.post(f"/{shop}/_search?reasons=false", json=build_search_body("sofa", size=100))
    assert is_rewritten(node.requests[0])
    assert b"expander" not in response.data + node.requests[0].body
    assert (
        b"expander" not in proxy.post(f"/{shop}/_search?reasons=false", json=build_search_body("xqzvk")).data
    )


def test_size_zero_search_has_no_named_queries(proxy, node, shop):
    proxy.post(
        f"/{shop}/_search", json=build_search_body("sofa", size=0, aggs={"best": {"top_hits": {"size": 99}}})
    )
    assert is_rewritten(node.requests[0])
    assert b"_name" not in node.requests[0].body

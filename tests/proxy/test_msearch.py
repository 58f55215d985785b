"""`_msearch`: per-item models, options and fallback."""

import msgspec
import pytest

from expander.proxy.settings import MAX_MSEARCH_ITEMS
from tests.support.searching import (
    build_search_body,
    encode_ndjson,
    get_added_terms,
    get_ranking,
    get_total_hits,
    is_rewritten,
    join_skip_reasons,
    post_msearch,
)

SOFA_SEARCH = build_search_body("sofa", size=100)


def test_items_have_separate_indices_and_options_in_one_round_trip(proxy, node, engine, shop):
    lines = [
        {"index": shop},
        SOFA_SEARCH,
        {"index": f"{shop}-absent"},
        SOFA_SEARCH,
        {"index": [f"{shop}-alias"]},
        SOFA_SEARCH,
    ]
    lines += [{"index": shop}, SOFA_SEARCH | {"ext": {"expander": {"expand": False}}}]
    first, absent, aliased, unexpanded = post_msearch(proxy, "/_msearch", *lines).json["responses"]
    assert get_ranking(first) == get_ranking(aliased)
    assert "couch" in get_added_terms(first)
    assert (absent["status"], "fields" in absent) == (404, False)
    assert get_ranking(unexpanded) == get_ranking(
        engine.request_json("POST", f"/{shop}/_search", SOFA_SEARCH)
    )
    assert len(node.requests) == 1


def test_url_option_applies_to_every_item(proxy, node, shop):
    responses = post_msearch(proxy, f"/{shop}/_msearch?expand=false", {}, SOFA_SEARCH, {}, SOFA_SEARCH).json[
        "responses"
    ]
    assert [(request.target, request.body) for request in node.requests] == [
        (f"/{shop}/_msearch", encode_ndjson({}, SOFA_SEARCH, {}, SOFA_SEARCH))
    ]
    assert all("expand=false" in join_skip_reasons(response) for response in responses)


@pytest.mark.parametrize("text", ["sofa", "computer"])
def test_sorted_page_facets_and_count_have_equal_totals(proxy, shop, text):
    facets = build_search_body(text, size=0, aggs={"brands": {"terms": {"field": "brand"}}})
    lines = [{}, build_search_body(text, sort=["price"]), {}, facets]
    sorted_result, facet_result = post_msearch(proxy, f"/{shop}/_msearch", *lines).json["responses"]
    assert (
        get_total_hits(sorted_result)
        == get_total_hits(facet_result)
        == proxy.post(f"/{shop}/_count", json=build_search_body(text)).json["count"]
        > 0
    )


def test_item_with_429_is_not_retried(proxy, node, shop):
    overloaded_item = {"error": {"type": "es_rejected_execution_exception", "reason": "couch"}, "status": 429}
    node.script = lambda request: (200, {"responses": [overloaded_item]})
    response = post_msearch(proxy, f"/{shop}/_msearch", {}, SOFA_SEARCH)
    assert (response.json["responses"][0]["status"], len(node.requests)) == (429, 1)
    assert b"couch" not in response.data


@pytest.mark.parametrize("framing", [b"{}\r\n%b\r\n", b"{}\n%b\n\n", b"{}\n{}\n\n%b\n"])
def test_blank_lines_and_crlf_are_parsed_like_the_engine(proxy, shop, framing):
    body = framing % msgspec.json.encode(SOFA_SEARCH)
    response = proxy.post(f"/{shop}/_msearch", data=body, content_type="application/json")
    assert "couch" in get_added_terms(response.json["responses"][-1])


@pytest.mark.parametrize(
    "body", [b"{}\n{}", b"{}\n{nonsense\n", b"", b"\n", b"[]\n[]\n", b'{"index":7}\n{}\n']
)
def test_malformed_body_returns_same_status_as_engine(proxy, engine, shop, body):
    direct_response = engine.forward(
        "POST", f"/{shop}/_msearch", {"content-type": "application/x-ndjson"}, body
    )
    response = proxy.post(f"/{shop}/_msearch", data=body, content_type="application/x-ndjson")
    assert response.status_code == direct_response.status


def test_only_rejected_item_and_items_with_same_text_fall_back(proxy, node, engine, shop):
    def reject_first_item(request):
        if is_rewritten(request):
            engine_response = msgspec.json.decode(node.forward_to_engine(request)[1])
            engine_response["responses"][0] = {
                "error": {"type": "too_many_clauses", "reason": "couch"},
                "status": 400,
            }
            return 200, engine_response
        return None

    node.script = reject_first_item
    lines = [{}, SOFA_SEARCH, {}, build_search_body("fridge"), {}, SOFA_SEARCH | {"size": 0}]
    page_result, unrelated_result, facets = post_msearch(proxy, f"/{shop}/_msearch", *lines).json["responses"]
    assert [request.body for request in node.requests[1:]] == [encode_ndjson(*lines[:2], *lines[4:])]
    assert (
        get_total_hits(page_result)
        == get_total_hits(facets)
        == get_total_hits(engine.request_json("POST", f"/{shop}/_search", SOFA_SEARCH))
    )
    assert "refused" in join_skip_reasons(page_result)
    assert get_added_terms(unrelated_result)


def test_all_items_fall_back_when_whole_request_is_rejected(proxy, node, shop):
    node.script = lambda request: is_rewritten(request) and (400, {"error": {"reason": "no couch"}})
    (result,) = post_msearch(proxy, f"/{shop}/_msearch", {}, SOFA_SEARCH).json["responses"]
    assert "refused" in join_skip_reasons(result)
    assert len(node.requests) == 2


@pytest.mark.parametrize("paths", ["responses.hits.total", "responses.hits.hits._id", "responses.status"])
def test_filter_path_result_matches_engine_for_expanded_items(proxy, node, engine, shop, paths):
    target = f"/{shop}/_msearch?filter_path={paths}"
    result = post_msearch(proxy, target, {}, build_search_body("zebra"), {}, SOFA_SEARCH).json
    (request,) = node.requests
    assert is_rewritten(request)
    assert result == engine.request_json("POST", target, request.body)


def test_no_item_is_expanded_above_item_limit(proxy, node, shop):
    lines = [{}, SOFA_SEARCH | {"size": 0}] * (MAX_MSEARCH_ITEMS + 1)
    responses = post_msearch(proxy, f"/{shop}/_msearch", *lines).json["responses"]
    assert not is_rewritten(node.requests[0])
    assert f"over {MAX_MSEARCH_ITEMS}" in join_skip_reasons(responses[-1])

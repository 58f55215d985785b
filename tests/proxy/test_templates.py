"""Search templates are rendered by the engine, and then expanded."""

import pytest

from expander.proxy.templates import MAX_RENDERED_TEMPLATES
from tests.support.searching import build_search_body, get_added_terms, get_ranking, post_msearch

pytestmark = pytest.mark.module("lang-mustache")

TEMPLATE = {"source": build_search_body("{{words}}", size=100), "params": {"words": "sofa"}}


def test_template_result_matches_equivalent_search(proxy, node, shop):
    result = proxy.post(f"/{shop}/_search/template", json=TEMPLATE).json
    assert len(node.requests) == 2
    assert "couch" in get_added_terms(result)
    assert get_ranking(result) == get_ranking(
        proxy.post(f"/{shop}/_search", json=build_search_body("sofa", size=100)).json
    )


def test_stored_templates_in_msearch_have_separate_options(proxy, engine, shop):
    engine.request_json(
        "PUT", f"/_scripts/{shop}", {"script": {"lang": "mustache", "source": TEMPLATE["source"]}}
    )
    stored = {"id": shop, "params": TEMPLATE["params"]}
    lines = [{"index": shop}, stored, {"index": shop}, stored | {"ext": {"expander": {"expand": False}}}]
    expanded, unexpanded = post_msearch(proxy, "/_msearch/template", *lines).json["responses"]
    engine.request_json("DELETE", f"/_scripts/{shop}")
    assert ("couch" in get_added_terms(expanded), get_added_terms(unexpanded)) == (True, [])


@pytest.mark.parametrize(
    ("option", "extra_body"), [("?expand=false", {}), ("", {"explain": True}), ("", {"profile": True})]
)
def test_unexpanded_template_takes_one_round_trip(proxy, node, engine, shop, option, extra_body):
    result = proxy.post(f"/{shop}/_search/template{option}", json=TEMPLATE | extra_body).json
    assert get_ranking(result) == get_ranking(
        engine.request_json("POST", f"/{shop}/_search/template", TEMPLATE)
    )
    assert len(node.requests) == 1


def test_template_is_forwarded_unmodified_when_rendering_fails(proxy, node, engine, shop):
    node.script = lambda request: "_render" in request.target and (403, {"error": {}})
    result = proxy.post(f"/{shop}/_search/template", json=TEMPLATE).json
    assert get_ranking(result) == get_ranking(
        engine.request_json("POST", f"/{shop}/_search/template", TEMPLATE)
    )


def test_no_template_is_rendered_above_limit(proxy, node, shop):
    post_msearch(proxy, f"/{shop}/_msearch/template", *[{}, TEMPLATE] * (MAX_RENDERED_TEMPLATES + 1))
    assert [request.target for request in node.requests] == [f"/{shop}/_msearch/template"]


def test_missing_template_returns_engine_status(proxy, engine, shop):
    target = f"/{shop}/_search/template"
    assert proxy.get(target).status_code == engine.forward("GET", target, {}, None).status


@pytest.mark.parametrize("query", ["q=lamp&size=1", "from=3", "_source=false", "sort=brand:desc"])
def test_url_parameters_do_not_override_template(proxy, engine, shop, query):
    target = f"/{shop}/_search/template?{query}"
    assert (
        proxy.post(target, json=TEMPLATE).json["hits"]
        == engine.request_json("POST", target, TEMPLATE)["hits"]
    )


@pytest.mark.parametrize(("mode", "options"), [("on", {"expand": False}), ("off", {"pov": ["leather"]})])
def test_options_are_removed_from_unexpanded_msearch_items(proxy, shelf, engine, shop, mode, options):
    shelf.update_state(mode=mode)
    proxy.reload()
    lines = [{}, TEMPLATE | {"ext": {"expander": options}}] * 2
    responses = post_msearch(proxy, f"/{shop}/_msearch/template", *lines).json["responses"]
    expected = get_ranking(engine.request_json("POST", f"/{shop}/_search/template", TEMPLATE))
    assert list(map(get_ranking, responses)) == [expected, expected]

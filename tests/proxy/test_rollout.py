"""Shadow mode, percentage rollouts and their metrics."""

import pytest

from expander.proxy import shadow
from tests.support.proxy import get_metric_samples, wait_until
from tests.support.rewriting import build_multi_match
from tests.support.searching import (
    build_search_body,
    get_added_terms,
    get_expander_block,
    get_ranking,
    get_total_hits,
    is_rewritten,
    post_msearch,
)

SOFA_SEARCH = build_search_body("sofa", size=100)


@pytest.fixture
def set_state(proxy, shelf):
    def set_state(**state):
        shelf.update_state(**state)
        proxy.reload()

    return set_state


@pytest.mark.parametrize(
    ("text", "expected_result"), [("jakcet", "rescued"), ("sofa jakcet", "changed"), ("xqzvk", "same")]
)
def test_shadow_mode_serves_original_and_compares_in_background(
    proxy, set_state, node, engine, shop, text, expected_result
):
    set_state(mode="shadow")
    result = proxy.post(
        f"/{shop}/_search?expand=true", json=build_search_body(text), headers={"authorization": "Basic YTpi"}
    ).json
    assert get_ranking(result) == get_ranking(
        engine.request_json("POST", f"/{shop}/_search", build_search_body(text))
    )
    assert get_expander_block(result)["outcome"] == "shadow"
    assert wait_until(lambda: get_metric_samples(proxy, "expander_shadow_comparisons_total")) == {
        (shop, expected_result): 1
    }
    assert {request.headers["authorization"] for request in node.requests} == {"Basic YTpi"}


def test_shadow_comparisons_are_rate_limited(proxy, set_state, node, shop, monkeypatch):
    monkeypatch.setattr(shadow, "MAX_COMPARISONS_PER_SECOND", 1e-6)
    set_state(mode="shadow")
    for _ in range(10):
        proxy.post(f"/{shop}/_search", json=SOFA_SEARCH)
    assert (
        sum(wait_until(lambda: get_metric_samples(proxy, "expander_shadow_comparisons_total")).values()) == 1
    )
    assert (len(node.requests), sum(map(is_rewritten, node.requests))) == (12, 1)
    assert get_metric_samples(proxy, "expander_added_terms_total")[shop, "shadow"] > 0


def test_percent_by_header_assigns_each_user_to_one_group(proxy, set_state, shop):
    set_state(percent=50, percent_by="X-User")

    def get_outcomes(user):
        responses = (
            proxy.post(f"/{shop}/_search", json=build_search_body(text), headers={"x-user": user})
            for text in ("sofa", "red sofa", "leather sofa", "plush sofa")
        )
        return {get_expander_block(response.json)["outcome"] for response in responses}

    assert {tuple(get_outcomes(f"user {number}")) for number in range(8)} == {("expanded",), ("held_back",)}


def test_expand_true_overrides_percent_but_not_mode_off(proxy, set_state, shop):
    set_state(percent=0)
    assert get_expander_block(proxy.post(f"/{shop}/_search", json=SOFA_SEARCH).json)["outcome"] == "held_back"
    assert "couch" in get_added_terms(proxy.post(f"/{shop}/_search?expand=true", json=SOFA_SEARCH).json)
    set_state(mode="off")
    assert (
        get_expander_block(proxy.post(f"/{shop}/_search?expand=true", json=SOFA_SEARCH).json)["outcome"]
        == "off"
    )


def test_metrics_count_empty_searches_rescues_corrections_and_rule_hits(proxy, shop):
    overconstrained_search = {"query": build_multi_match("kettle zebra", operator="and")}
    for body in build_search_body("xqzvk"), build_search_body("jakcet"), SOFA_SEARCH:
        proxy.post(f"/{shop}/_search", json=body)
    (_, relaxed) = post_msearch(
        proxy, f"/{shop}/_msearch?relax", {}, build_search_body("xqzvk"), {}, overconstrained_search
    ).json["responses"]
    assert get_total_hits(relaxed) > 0
    assert get_metric_samples(proxy, "expander_empty_searches_total") == {(shop, "unchanged"): 2}
    assert get_metric_samples(proxy, "expander_rescues_total") == {
        (shop, "expanded"): 1,
        (shop, "relaxed"): 1,
    }
    assert (
        get_metric_samples(proxy, "expander_corrections_total")
        == get_metric_samples(proxy, "expander_rule_hits_total")
        == {(shop,): 1}
    )

"""The `relax` option: a search with no hits is retried with fewer required words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expander.rewrite.minimum_match import compute_relaxed_minimum
from expander.rewrite.named_queries import QUERY_NAME_PREFIX_BYTES
from tests.support.rewriting import build_multi_match
from tests.support.searching import get_expander_block, get_ranking, get_total_hits, post_msearch

SEARCH_WITHOUT_HITS = {"query": build_multi_match("whistling kettle zebra", operator="and")}
SEARCH_WITH_HITS = {"query": build_multi_match("whistling kettle", operator="and")}


def test_relaxation_is_disabled_unless_enabled_by_request_or_state(proxy, shelf, shop):
    assert get_total_hits(proxy.post(f"/{shop}/_search", json=SEARCH_WITHOUT_HITS).json) == 0
    shelf.update_state(relax=True)
    proxy.reload()
    assert get_total_hits(proxy.post(f"/{shop}/_search", json=SEARCH_WITHOUT_HITS).json) > 0
    assert get_total_hits(proxy.post(f"/{shop}/_search?relax=false", json=SEARCH_WITHOUT_HITS).json) == 0


@pytest.mark.parametrize(
    "options",
    [{"operator": "and"}, {"minimum_should_match": "100%"}, {"operator": "and", "type": "cross_fields"}],
)
def test_relaxed_search_drops_one_word_and_reports_it(proxy, node, shop, options):
    response = proxy.post(
        f"/{shop}/_search?relax=true", json={"query": build_multi_match("whistling kettle zebra", **options)}
    )
    block = get_expander_block(response.json)
    assert (block["outcome"], block["dropped"], len(node.requests)) == ("relaxed", ["zebra"], 2)
    assert get_total_hits(response.json) == get_total_hits(
        proxy.post(f"/{shop}/_search", json={"query": build_multi_match("whistling kettle", **options)}).json
    )
    assert QUERY_NAME_PREFIX_BYTES not in response.data
    assert "aggregations" not in response.json


def test_search_with_hits_is_sent_once_and_not_relaxed(proxy, node, shop):
    relaxed = proxy.post(f"/{shop}/_search?relax=true&typed_keys", json=SEARCH_WITH_HITS).json
    assert len(node.requests) == 1
    assert get_ranking(relaxed) == get_ranking(proxy.post(f"/{shop}/_search", json=SEARCH_WITH_HITS).json)
    assert "aggregations" not in relaxed
    assert "dropped" not in get_expander_block(relaxed)


def test_relaxed_pages_counts_and_facets_are_consistent(proxy, shop):
    def search_relaxed(route="_search?", **body):
        return proxy.post(f"/{shop}/{route}relax=true", json=SEARCH_WITHOUT_HITS | body).json

    full_result = search_relaxed(size=100)
    facets = {"size": 0, "aggs": {"brands": {"terms": {"field": "brand"}}}}
    assert (
        get_ranking(search_relaxed(size=3, track_total_hits=False, **{"from": 4}))
        == get_ranking(full_result)[4:7]
    )
    assert (
        search_relaxed("_count?")["count"]
        == get_total_hits(search_relaxed(sort="brand"))
        == get_total_hits(full_result)
    )
    assert search_relaxed("_search?filter_path=hits.total.value&") == {
        "hits": {"total": {"value": get_total_hits(full_result)}}
    }
    (facet_result, unrelaxed_result) = post_msearch(
        proxy, f"/{shop}/_msearch?relax=true", {}, SEARCH_WITHOUT_HITS | facets, {}, SEARCH_WITH_HITS
    ).json["responses"]
    assert list(facet_result["aggregations"]) == ["brands"]
    assert sum(
        bucket["doc_count"] for bucket in facet_result["aggregations"]["brands"]["buckets"]
    ) == get_total_hits(full_result)
    assert get_expander_block(facet_result)["dropped"] == ["zebra"]
    assert "dropped" not in get_expander_block(unrelaxed_result)


@pytest.mark.parametrize("is_public", [True, False])
def test_empty_post_filter_result_does_not_trigger_relaxation(open_proxy, node, shop, is_public):
    response = open_proxy(public=(shop,) if is_public else ()).post(
        f"/{shop}/_search?relax=true", json=SEARCH_WITH_HITS | {"post_filter": {"term": {"brand": "nobody"}}}
    )
    assert get_total_hits(response.json) == 0
    assert get_expander_block(response.json)["outcome"] != "relaxed"
    # A private index counts the words under the filters, and then masks them.
    assert len(node.requests) == (1 if is_public else 3)


def test_relaxed_search_preserves_filters(proxy, shop):
    query = {"bool": {"must": SEARCH_WITHOUT_HITS["query"], "filter": {"term": {"brand": "Brisa"}}}}
    hits = proxy.post(f"/{shop}/_search?relax=true", json={"query": query}).json["hits"]["hits"]
    assert {hit["_source"]["brand"] for hit in hits} == {"Brisa"}


@pytest.mark.parametrize(
    ("word_count", "minimum", "expected"),
    [
        (2, None, 1),
        (3, None, 2),
        (4, None, 2),
        (6, None, 3),
        (4, "75%", 2),
        (4, -1, 2),
        (8, "2<-25% 9<-3", 3),
    ],
)
def test_relaxed_minimum_is_half_of_the_required_words(word_count, minimum, expected):
    assert compute_relaxed_minimum(word_count, minimum) == expected


@given(st.integers(2, 400), st.text("0123456789%<- ", max_size=12))
def test_relaxed_minimum_is_positive_and_below_word_count(word_count, minimum):
    assert 1 <= compute_relaxed_minimum(word_count, minimum) < word_count


@pytest.mark.parametrize("has_matches", [True, False])
def test_sliced_scroll_is_relaxed_only_if_no_slice_matches(proxy, node, shop, has_matches):
    search = SEARCH_WITH_HITS if has_matches else SEARCH_WITHOUT_HITS
    if has_matches:  # Leave one match, so that three slices are empty.
        hits = proxy.post(f"/{shop}/_search?size=500", json=search).json["hits"]["hits"]
        other_ids = [hit["_id"] for hit in hits[1:]]
        search = {"query": {"bool": {"must": search["query"], "must_not": {"ids": {"values": other_ids}}}}}
    expected_total = get_total_hits(proxy.post(f"/{shop}/_search?relax=true", json=search).json)
    pages = [
        proxy.post(
            f"/{shop}/_search?relax=true&scroll=5s", json=search | {"slice": {"id": id_, "max": 4}}
        ).json
        for id_ in range(4)
    ]
    assert sum(map(get_total_hits, pages)) == expected_total
    assert {get_expander_block(page)["outcome"] == "relaxed" for page in pages} == {not has_matches}
    # Every search context that was opened belongs to the caller.
    assert sum("scroll=" in request.target for request in node.requests) == len(pages)

"""Topic words add to the text score, and have no other effect."""

from dataclasses import replace

import pytest

from expander.rewrite.topic import RESCORE_WINDOW_SIZE
from tests.support.rewriting import (
    build_bool,
    build_match,
    build_multi_match,
    get_hit_terms,
    get_ids,
    get_scores,
    make_substitute,
)

TOPIC = [("net", 0.4), ("racket", 0.1)]
COURT = build_match("court")
TAG_FILTER = {"exists": {"field": "tag"}}
HIGHLIGHT = {"fields": {"text": {}}}
GROUP_COUNT = 20


def build_top_hits(bucket_count=GROUP_COUNT, **options):
    top_hits = {"top_hits": {"size": 1, **options}}
    return {"tags": {"terms": {"field": "tag", "size": bucket_count}, "aggs": {"best": top_hits}}}


def get_bucket_hits(response):
    return [bucket["best"]["hits"]["hits"][0] for bucket in response["aggregations"]["tags"]["buckets"]]


@pytest.fixture(scope="module")
def catalog(create_catalog):
    documents = [
        {
            "_id": f"{word} {number}",
            "title": f"court {word}",
            "text": f"court {word} number {number}",
            "tag": str(number % GROUP_COUNT),
            "price": 2 * number + (word == "net"),
        }
        for number in range(RESCORE_WINDOW_SIZE // 2 + GROUP_COUNT)
        for word in ("judge", "net")
    ]
    catalog = create_catalog([*documents, {"_id": "alone", "text": "net racket", "tag": "0", "price": -1}])
    catalog.model.mapping = replace(catalog.model.mapping, max_rescore_window=10_000)
    return catalog


@pytest.fixture(scope="module")
def searcher(catalog):
    return catalog.make_searcher(topic=TOPIC, public=True)


@pytest.mark.parametrize(
    ("body", "uses_rescore"),
    [
        ({}, True),
        ({"query": build_bool(must=build_match("court", boost=3), filter=TAG_FILTER, boost=2)}, True),
        ({"query": build_bool(should=COURT, filter=TAG_FILTER, minimum_should_match=1)}, True),
        ({"query": build_bool(must=COURT, must_not={"terms": {"rank": [1]}})}, True),
        ({"query": build_bool(should=COURT, filter=TAG_FILTER)}, False),
        ({"query": {"function_score": {"query": build_match("court", boost=2), "weight": 3}}}, False),
        ({"query": build_bool(should=[COURT, {"match_phrase": {"text": "court room"}}])}, False),
        ({"collapse": {"field": "tag"}}, False),
        ({"sort": ["_score", "price"]}, False),
        ({"sort": ["_score", "price"], "search_after": [99, 0]}, False),
        ({"rescore": {"query": {"rescore_query": build_match("zebra")}}}, False),
    ],
    ids=str,
)
def test_topic_word_scores_as_one_more_query_word(catalog, searcher, body, uses_rescore):
    body = {"query": COURT, "highlight": HIGHLIGHT, **body}
    original, response = catalog.send(body), searcher.send(body)
    court_score, net_score = (
        get_scores(catalog.search(build_match(word), post_filter={"ids": {"values": ["net 0"]}}))["net 0"]
        for word in ("court", "net")
    )
    expected_score = original["hits"]["hits"][0]["_score"] * (1 + 0.4 * net_score / court_score)
    assert response["hits"]["total"] == original["hits"]["total"]
    assert len(get_ids(response)) == 10
    for hit in response["hits"]["hits"]:
        assert hit["_score"] == pytest.approx(expected_score, rel=1e-4)
        assert (hit["highlight"]["text"][0].count("<em>"), get_hit_terms(hit)) == (1, [])
    block = response["fields"]["expander"]
    assert (block["outcome"], block["expansions"], block["topic"]) == ("expanded", [], ["net", "racket"])
    rewritten_body = searcher.rewriter.rewrite(body, endpoint="_search").body
    assert (rewritten_body.get("rescore") != body.get("rescore")) == uses_rescore


@pytest.mark.parametrize(("match_type", "total_boost"), [("best_fields", 2), ("most_fields", 3)])
def test_field_weights_add_up_to_field_boosts(catalog, searcher, match_type, total_boost):
    query = build_multi_match("court", ["title^2", "text"], type=match_type)
    weighted_fields = [f"text^{total_boost * 0.4}", f"title^{total_boost * 0.6}"]
    topic_query = build_multi_match("net", weighted_fields, type="most_fields", boost=0.4)
    expected_scores = get_scores(catalog.search(build_bool(must=query, should=topic_query)))
    assert get_scores(searcher.search(query)) == pytest.approx(expected_scores, rel=1e-4)


def test_repeated_text_gets_topic_words_once(catalog, searcher):
    def measure_gain(query):
        return searcher.search(query)["hits"]["max_score"] - catalog.search(query)["hits"]["max_score"]

    repeated = build_bool(
        should=[build_match("court", operator="and"), COURT, build_match("court", fuzziness=1)]
    )
    assert measure_gain(repeated) == pytest.approx(measure_gain(COURT), rel=1e-3)
    assert measure_gain(COURT) > 0


def test_pages_agree_across_rescore_window_boundary(searcher):
    pages = [get_ids(searcher.search(COURT, size=70, **{"from": start})) for start in range(0, 350, 70)]
    assert [document_id for page in pages for document_id in page] == get_ids(
        searcher.search(COURT, size=350)
    )


def test_search_after_pages_agree(searcher):
    sort = ["_score", "price"]
    hits = searcher.search(COURT, sort=sort, size=200)["hits"]["hits"]
    next_page = searcher.search(COURT, sort=sort, search_after=hits[99]["sort"])
    assert get_ids(next_page) == [hit["_id"] for hit in hits[100:]]


def test_pinned_documents_keep_their_order(searcher):
    pins = {"judge 3": 1200, "alone": 1100, "net 5": 1000}
    pin_queries = [
        {"constant_score": {"filter": {"ids": {"values": [key]}}, "boost": boost}}
        for key, boost in pins.items()
    ]
    response = searcher.search(build_bool(should=[COURT, *pin_queries]), size=4)
    assert get_ids(response) == [*pins, "net 0"]
    assert get_scores(response)["alone"] == 1100


def test_top_hits_do_not_depend_on_page_size_and_highlight_no_topic_word(searcher):
    aggregations = build_top_hits(highlight=HIGHLIGHT)
    without_page, with_page = (
        get_bucket_hits(searcher.search(COURT, size=size, aggs=aggregations)) for size in (0, 10)
    )
    assert without_page == with_page
    assert {hit["highlight"]["text"][0].partition(" number")[0] for hit in with_page} == {
        "<em>court</em> net"
    }


def test_many_top_hits_add_no_rescore_and_no_named_query(catalog):
    """The engine would run both once for each bucket."""
    rewriter = catalog.make_searcher(make_substitute("court", "judge"), topic=TOPIC).rewriter
    without_page, with_page = (
        rewriter.rewrite({"query": COURT, "size": size, "aggs": build_top_hits(300)}, endpoint="_search").body
        for size in (0, 10)
    )
    assert with_page == without_page | {"size": 10}


def test_collapsed_inner_hits_highlight_no_topic_word(searcher):
    collapse = {"field": "tag", "inner_hits": [{"name": "group", "size": 1, "highlight": HIGHLIGHT}]}
    (hit,) = searcher.search(COURT, size=1, collapse=collapse)["hits"]["hits"]
    (inner_hit,) = hit["inner_hits"]["group"]["hits"]["hits"]
    assert inner_hit["highlight"]["text"] == ["<em>court</em> net number 0"]


def test_own_highlight_query_is_kept(searcher):
    highlight = HIGHLIGHT | {"highlight_query": build_match("number")}
    (hit,) = searcher.search(COURT, size=1, sort=["_score", "price"], highlight=highlight)["hits"]["hits"]
    assert hit["highlight"]["text"] == ["court net <em>number</em> 0"]


@pytest.mark.parametrize(
    ("body", "params"),
    [
        ({"sort": "price"}, {}),
        ({"sort": [{"review_score": "desc"}]}, {}),
        ({}, {"sort": "price:asc"}),
        ({"min_score": 0.001}, {}),
        ({"size": 0, "aggs": build_top_hits(sort="price")}, {}),
        ({"query": {"function_score": {"query": COURT, "random_score": {}, "boost_mode": "replace"}}}, {}),
        ({"query": build_match('"court"')}, {}),
        ({"query": {"match_bool_prefix": {"text": "court ju"}}}, {}),
        ({"query": {"hybrid": {"queries": [COURT]}}}, {}),
    ],
    ids=str,
)
def test_no_topic_words_where_scores_are_unused_or_select_documents(searcher, body, params):
    assert not searcher.rewriter.rewrite({"query": COURT, **body}, params=params, endpoint="_search").changed


def test_rewrite_without_endpoint_has_no_topic_words(searcher):
    assert not searcher.rewriter.rewrite({"query": COURT}).changed


def test_topic_words_are_not_parsed_as_query_syntax(catalog):
    words = ["NOT", "c++", "a/b", "title:judge*", '"', "net"]
    searcher = catalog.make_searcher(topic=[(word, 0.4) for word in words])
    assert get_ids(searcher.search(COURT, size=2)) == ["net 0", "net 1"]


def test_topic_words_do_not_displace_expansions_at_clause_limit(catalog):
    topic = [(f"word{number}", 0.1) for number in range(20)]
    rewriter = catalog.make_searcher(make_substitute("court", "judge"), topic=topic, max_clauses=75).rewriter
    rewrite = rewriter.rewrite({"query": COURT, "sort": "_score"}, endpoint="_search")
    assert (rewrite.added, rewrite.topic) == (1, ())


@pytest.mark.parametrize("setting", ["max_result_window", "max_rescore_window"])
def test_index_with_small_window_gets_topic_words(create_catalog, setting):
    catalog = create_catalog(["court judge", "court net"], settings={setting: 50})
    assert get_ids(catalog.make_searcher(topic=TOPIC).search(COURT, size=10)) == ["court net", "court judge"]


def test_indices_outside_the_model_get_no_topic_words(catalog, searcher):
    body = {"query": COURT}
    assert get_ids(searcher.send(body, only_in=[catalog.index]))[0] == "net 0"
    assert get_scores(searcher.send(body, only_in=["other"])) == get_scores(catalog.send(body))


def test_nested_clause_gets_topic_words_unless_its_inner_hits_are_highlighted(create_catalog):
    documents = [
        {"_id": word, "text": "any", "parts": [{"text": f"court {word}"}]} for word in ("judge", "net")
    ]
    searcher = create_catalog(documents, {"parts": {"type": "nested"}}).make_searcher(topic=TOPIC)
    nested = {"path": "parts", "query": build_match("court", "parts.text")}
    highlight = {"fields": {"parts.text": {}}}
    assert get_ids(searcher.search({"nested": nested | {"inner_hits": {}}}, highlight=highlight)) == [
        "net",
        "judge",
    ]
    assert get_ids(searcher.search({"nested": nested | {"inner_hits": {"highlight": highlight}}})) == [
        "judge",
        "net",
    ]


def test_private_index_lists_only_topic_words_present_in_hits(catalog):
    assert catalog.make_searcher(topic=TOPIC).search(COURT)["fields"]["expander"]["topic"] == ["net"]

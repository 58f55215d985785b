"""`fields.expander`, the caller's named queries, and highlighting."""

import msgspec
import pytest

from expander import annotate_page, refused
from expander.model.roles import SharedContext
from tests.support.rewriting import (
    ENGLISH,
    PROPERTIES,
    build_bool,
    build_match,
    build_multi_match,
    build_syntax_query,
    get_hit,
    get_hit_terms,
    get_ids,
    get_scores,
    get_skip_reasons,
    get_visible_terms,
    make_related_term,
    make_substitute,
)

QUERY_NAME_PREFIX_BYTES = b"~expander~"
COUCH_SUBSTITUTE = make_substitute(
    "sofa", "couch", 0.42, because=(SharedContext("green", "modifier"),), like=("settee",)
)
CUSHION_RELATED = make_related_term("sofa", "cushion")
REVIEWS_MAPPING = {
    "type": "nested",
    "properties": {"text": ENGLISH, "replies": {"type": "nested", "properties": {"text": ENGLISH}}},
}


@pytest.fixture(scope="module")
def catalog(create_catalog):
    texts = ["sofa", "green couch cover", "couch cushion", "cheap fridge", "cheap ice box"]
    documents = [{"_id": text, "text": text, "tag": "home", "complete": text} for text in texts]
    documents += [
        {"_id": "reviewed", "reviews": [{"text": "fine lamp"}, {"text": "soft couch"}]},
        {"_id": "replied", "reviews": [{"text": "hello", "replies": [{"text": "a couch"}]}]},
    ]
    return create_catalog(
        documents, PROPERTIES | {"reviews": REVIEWS_MAPPING, "complete": {"type": "completion"}}
    )


@pytest.fixture(scope="module")
def sofa_searcher(catalog):
    return catalog.make_searcher(COUCH_SUBSTITUTE, CUSHION_RELATED, public=True)


def test_response_and_hit_report_term_source_and_evidence(sofa_searcher):
    response = sofa_searcher.search(build_match("sofa"))
    why = "couch is like sofa, a dictionary synonym: both go with green"
    assert response["fields"]["expander"]["model"] == "shop@1"
    assert response["fields"]["expander"]["expansions"][0] == {
        "term": "couch",
        "source": "sofa",
        "kind": "substitute",
        "boost": 0.42,
        "pov": [],
        "because": [{"term": "green", "role": "modifier"}],
        "like": ["settee"],
        "why": why,
    }
    hit_explanations = get_hit(response, "green couch cover")["fields"]["expander"]
    assert hit_explanations == [{"term": "couch", "source": "sofa", "why": why}]
    assert get_hit_terms(get_hit(response, "couch cushion")) == ["couch", "cushion"]
    assert "fields" not in get_hit(response, "sofa")


def test_expansion_in_several_clauses_is_listed_once_per_hit(sofa_searcher):
    response = sofa_searcher.search(
        build_bool(should=[build_match("sofa"), build_multi_match("sofa", operator="and")])
    )
    assert get_hit_terms(get_hit(response, "green couch cover")) == ["couch"]
    assert get_visible_terms(response) == ["couch", "cushion"]


@pytest.mark.parametrize(
    ("params", "expected_type"), [({}, list), ({"include_named_queries_score": "true"}, dict)]
)
def test_caller_query_names_are_preserved_and_match_expansions(sofa_searcher, params, expected_type):
    query = build_bool(
        must=build_match("sofa", _name="words"), filter={"term": {"tag": {"value": "home", "_name": "tag"}}}
    )
    for hit in sofa_searcher.send({"query": query}, params)["hits"]["hits"]:
        assert isinstance(hit["matched_queries"], expected_type)
        assert sorted(hit["matched_queries"]) == ["tag", "words"]


def test_internal_query_names_are_removed_from_inner_hits_and_aggregations(sofa_searcher):
    top_hits = {"top_hits": {"size": 5}}
    response = sofa_searcher.search(
        build_match("sofa"),
        collapse={"field": "tag", "inner_hits": {"name": "rest", "size": 5}},
        aggs={
            "hits": {"terms": {"field": "tag"}, "meta": {"hits": {"hits": [1]}}, "aggs": {"hits": top_hits}}
        },
    )
    assert QUERY_NAME_PREFIX_BYTES not in msgspec.json.encode(response)
    inner_hits = response["hits"]["hits"][0]["inner_hits"]["rest"]
    aggregated_hits = response["aggregations"]["hits"]["buckets"][0]["hits"]
    for result in (inner_hits, aggregated_hits):
        assert get_hit_terms(get_hit(result, "green couch cover")) == ["couch"]


def test_internal_query_names_are_removed_from_completion_suggestions(sofa_searcher):
    response = sofa_searcher.search(
        build_match("sofa"), suggest={"next": {"prefix": "cou", "completion": {"field": "complete"}}}
    )
    assert response["suggest"]["next"][0]["options"]
    assert QUERY_NAME_PREFIX_BYTES not in msgspec.json.encode(response)


def build_nested(path, query, **options):
    return {"nested": {"path": path, "query": query, **options}}


def test_nested_match_is_explained_on_hit_and_inner_hit(sofa_searcher):
    response = sofa_searcher.search(
        build_nested("reviews", build_match("sofa", "reviews.text"), inner_hits={})
    )
    (hit,) = response["hits"]["hits"]
    assert (hit["_id"], get_hit_terms(hit)) == ("reviewed", ["couch"])
    assert [get_hit_terms(inner_hit) for inner_hit in hit["inner_hits"]["reviews"]["hits"]["hits"]] == [
        ["couch"]
    ]
    assert QUERY_NAME_PREFIX_BYTES not in msgspec.json.encode(response)


def test_doubly_nested_match_is_explained_without_changing_scores(sofa_searcher):
    query = build_nested(
        "reviews", build_nested("reviews.replies", build_match("sofa", "reviews.replies.text"))
    )
    response = sofa_searcher.search(query)
    assert get_hit_terms(get_hit(response, "replied")) == ["couch"]
    assert get_scores(response) == get_scores(sofa_searcher.search(query, size=101))


def test_large_pages_are_expanded_without_hit_explanations(sofa_searcher):
    for body, params in ({"size": 101}, {}), ({"size": 5}, {"size": "10000"}):
        response = sofa_searcher.send({"query": build_match("sofa"), **body}, params)
        assert get_hit_terms(get_hit(response, "green couch cover")) == []
        assert get_visible_terms(response) == ["couch", "cushion"]
        assert "up to 100" in get_skip_reasons(response)


def test_search_with_filter_path_is_expanded_but_not_annotated(sofa_searcher):
    response = sofa_searcher.send(
        {"query": build_match("sofa")}, {"filter_path": "hits.hits._id,**.matched_queries"}
    )
    assert response == {
        "hits": {
            "hits": [
                {"_id": document_id} for document_id in get_ids(sofa_searcher.search(build_match("sofa")))
            ]
        }
    }


def test_scroll_pages_are_explained_from_query_names(catalog, sofa_searcher):
    first_page = sofa_searcher.send(
        {"query": build_match("sofa", _name="mine"), "size": 1}, {"scroll": "10s"}
    )
    scroll = {"scroll_id": first_page["_scroll_id"]}
    page = catalog.engine.request_json("POST", "/_search/scroll", scroll | {"scroll": "10s"})
    catalog.engine.request_json("DELETE", "/_search/scroll", scroll)
    annotate_page(page)
    (hit,) = page["hits"]["hits"]
    assert hit["matched_queries"] == ["mine"]
    assert {"term": "couch", "source": "sofa", "why": "couch is like sofa, a dictionary synonym"} in hit[
        "fields"
    ]["expander"]


def test_page_without_internal_query_names_is_unchanged(catalog):
    page = catalog.search(build_match("sofa", _name="mine"))
    before = msgspec.json.encode(page)
    annotate_page(page)
    assert msgspec.json.encode(page) == before


@pytest.mark.parametrize("public", [True, False])
@pytest.mark.parametrize(
    "query", [{"match_all": {}}, build_match("zebra"), build_match("sofa", "tag")], ids=str
)
def test_unexpanded_search_reports_skip_reason(catalog, query, public):
    response = catalog.make_searcher(COUCH_SUBSTITUTE, public=public).search(query)
    assert get_visible_terms(response) == []
    assert get_skip_reasons(response)


def test_annotation_preserves_existing_response_fields(sofa_searcher):
    response = {"fields": {"other": [1]}}
    sofa_searcher.rewriter.rewrite({"query": build_match("sofa"), "explain": True}).annotate(response)
    block = {
        "model": "shop@1",
        "outcome": "unchanged",
        "expansions": [],
        "topic": [],
        "skipped": [{"text": "", "reason": "explain would show the rewritten query"}],
    }
    assert response == {"fields": {"other": [1], "expander": block}}


def test_index_without_model_reports_no_model(engine, index, proxy):
    engine.request_json("PUT", f"/{index}", {"settings": {"number_of_replicas": 0}})
    block = proxy.post(f"/{index}/_search", json={"query": build_match("sofa")}).json["fields"]["expander"]
    (skipped,) = block.pop("skipped")
    assert block == {"model": None, "outcome": "no_model", "expansions": [], "topic": []}
    assert skipped["text"] == ""
    assert "no model" in skipped["reason"]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ({"error": {}, "status": 400}, True),
        ({"_shards": {"failed": 1}}, True),
        ({"_shards": {"failures": [{}]}}, True),
        ({"_clusters": {"details": {"far": {"failures": [{}]}}}}, True),
        ({"_shards": {"failed": 0}, "_clusters": {"total": 2}}, False),
        ({}, False),
    ],
)
def test_refused_detects_request_shard_and_cluster_failures(response, expected):
    assert refused(response) is expected


def get_highlights(response):
    return {hit["_id"]: hit["highlight"]["text"][0] for hit in response["hits"]["hits"]}


@pytest.mark.parametrize("highlighter", ["unified", "plain"])
def test_only_matched_expansion_is_highlighted(catalog, highlighter):
    response = catalog.make_searcher_with_rules("sofa, couch").search(
        build_match("sofa"), highlight={"type": highlighter, "fields": {"text": {}}}
    )
    assert get_highlights(response)["green couch cover"] == "green <em>couch</em> cover"


@pytest.mark.parametrize("highlighter", ["unified", "plain"])
@pytest.mark.parametrize("operator", ["or", "and"])
@pytest.mark.parametrize("query_style", ["best_fields", "cross_fields", "query_string"])
def test_phrase_expansion_and_query_words_are_highlighted(catalog, highlighter, operator, query_style):
    query = build_multi_match("cheap fridge", type=query_style, operator=operator)
    if query_style == "query_string":
        query = build_syntax_query(query_style, "cheap fridge", default_operator=operator)
    response = catalog.make_searcher_with_rules("fridge => ice box").search(
        query, highlight={"type": highlighter, "fields": {"text": {}}}
    )
    highlighted = {key: text.replace("</em> <em>", " ") for key, text in get_highlights(response).items()}
    assert highlighted == {"cheap fridge": "<em>cheap fridge</em>", "cheap ice box": "<em>cheap ice box</em>"}


def test_inflection_is_searched_but_not_reported(catalog):
    response = catalog.make_searcher(
        make_substitute("sofas", "sofa"), make_substitute("sofas", "couch")
    ).search(build_match("sofas"))
    assert (get_visible_terms(response), get_hit_terms(get_hit(response, "sofa"))) == (["couch"], [])

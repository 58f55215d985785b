"""The rewrite is correct even if the model's description of a field is false.

The live index has one field for each order of token filters, and some fields of other types. One model is
built from it, and one from an index that maps the same fields as English text, as before an alias move.
"""

from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expander.rewrite.request import detect_features
from tests.support.rewriting import (
    ENGLISH,
    Searcher,
    build_bool,
    build_match,
    build_multi_match,
    build_syntax_query,
    get_ids,
    make_related_term,
    make_substitute,
)

FILTER_ORDERS = [
    *permutations(["stop", "lowercase"]),
    *permutations(["stop", "lowercase", "stemmer"]),
    ("lowercase", "shingle"),
]
ANALYZERS = {"_".join(order): {"tokenizer": "standard", "filter": list(order)} for order in FILTER_ORDERS}
LIVE_PROPERTIES = {name: {"type": "text", "analyzer": name} for name in ANALYZERS}
LIVE_PROPERTIES |= {"category": {"type": "keyword"}, "spaced": {"type": "text", "analyzer": "whitespace"}}
TEXTS = [
    *("IT manager", "IT director", "IT support", "sales manager", "sales director", "the manager", "CIO"),
    *("leather sofa", "leather couch", "leather cushion", "sofa", "couch", "cushion", "leather", "This sofa"),
]
SUBSTITUTES = {"manager": "director", "sofa": "couch"}
EXPANSIONS = [make_substitute(*pair) for pair in SUBSTITUTES.items()] + [make_related_term("sofa", "cushion")]
QUERY_TEXTS = ["IT manager", "the manager", "leather sofa", "This sofa", "IT sales manager", "IT support"]
PINNED_IDS = ["sofa", "CIO", "IT manager"]


@pytest.fixture(scope="module")
def catalogs(create_catalog):
    """The catalog of the live index, and one with the same documents and another mapping."""
    documents = [
        {"_id": text, "tag": str(len(text) % 3), **dict.fromkeys(LIVE_PROPERTIES, text)} for text in TEXTS
    ]
    tag = {"tag": {"type": "keyword"}}
    catalogs = [
        create_catalog(documents, LIVE_PROPERTIES | tag, settings={"analysis": {"analyzer": ANALYZERS}}),
        create_catalog(documents, dict.fromkeys(LIVE_PROPERTIES, ENGLISH) | tag),
    ]
    for catalog in catalogs:
        catalog.model.mapping = replace(catalog.model.mapping, max_rescore_window=10_000)
    return catalogs


def test_keyword_match_survives_if_model_describes_a_text_field(catalogs):
    live, previous = catalogs
    searcher = Searcher(live, previous.make_searcher_with_rules("sofa, couch").rewriter)
    assert "leather sofa" in searcher.find_ids(build_match("leather sofa", "category"))


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ({}, {text for text in TEXTS if {"IT", "manager", "director"}.intersection(text.split())}),
        ({"operator": "and"}, {"IT manager", "IT director"}),
        ({"minimum_should_match": "100%"}, {"IT manager", "IT director"}),
    ],
    ids=["or", "and", "minimum_should_match"],
)
def test_stop_word_that_the_engine_keeps_is_searched(catalogs, options, expected_ids):
    searcher = catalogs[0].make_searcher_with_rules("manager, director")
    assert searcher.find_ids(build_match("IT manager", "stop_lowercase", **options)) == expected_ids


def test_substitute_stands_in_for_stop_word_that_the_engine_keeps(catalogs):
    searcher = catalogs[0].make_searcher(make_substitute("it manager", "CIO"))
    query = build_match("IT manager", "stop_lowercase", operator="and")
    assert searcher.find_ids(query) == {"IT manager", "CIO"}


def build_clause(style, text, fields, requirement):
    if style.endswith("query_string"):
        return build_syntax_query(style, text, fields, default_operator="and" if requirement else "or")
    return build_multi_match(text, fields, type=style, **requirement)


@settings(max_examples=120)
@given(
    model_index=st.sampled_from([0, 1]),
    style=st.sampled_from(
        ["best_fields", "most_fields", "cross_fields", "query_string", "simple_query_string"]
    ),
    text=st.sampled_from(QUERY_TEXTS),
    fields=st.lists(st.sampled_from(list(LIVE_PROPERTIES)), min_size=1, max_size=2, unique=True),
    requirement=st.sampled_from([{}, {"operator": "and"}, {"minimum_should_match": "100%"}]),
    weights=st.sampled_from([{}, {"IT": 0.3, "sofa": 1.4}]),
    finds_few=st.booleans(),
    has_pins=st.booleans(),
)
def test_rewrite_invariants_hold_for_any_live_mapping(
    catalogs, model_index, style, text, fields, requirement, weights, finds_few, has_pins
):
    live = catalogs[0]
    rewriter = (
        catalogs[model_index]
        .make_searcher(
            *EXPANSIONS, weights=weights, topic=[("leather", 1), ("sales", 0.5)], finds_few=finds_few
        )
        .rewriter
    )
    searcher = Searcher(live, rewriter)
    pins = [
        {"constant_score": {"filter": {"ids": {"values": [document_id]}}, "boost": 1200 - 100 * rank}}
        for rank, document_id in enumerate(PINNED_IDS * has_pins)
    ]
    query = build_bool(should=[build_clause(style, text, fields, requirement), *pins])
    matched_ids, original_ids = get_ids(searcher.search(query)), set(get_ids(live.search(query)))

    assert original_ids <= set(matched_ids)
    assert matched_ids[: len(pins)] == PINNED_IDS[: len(pins)]
    added_ids = set(matched_ids) - original_ids
    assert all({"director", "couch", "cushion"}.intersection(key.split()) for key in added_ids)
    if requirement and "category" not in fields:
        substituted_text = " ".join(SUBSTITUTES.get(word, word) for word in text.split())
        assert added_ids <= set(
            get_ids(live.search(build_clause(style, substituted_text, fields, requirement)))
        )

    assert searcher.search(query, size=0)["hits"]["total"]["value"] == len(matched_ids)
    aggregations = {"tags": {"terms": {"field": "tag"}, "aggs": {"best": {"top_hits": {"_source": False}}}}}
    without_page, with_page = (
        [get_ids(bucket["best"]) for bucket in response["aggregations"]["tags"]["buckets"]]
        for response in (searcher.search(query, size=size, aggs=aggregations) for size in (0, 10))
    )
    assert without_page == with_page


@pytest.mark.parametrize(
    "name", ["profile", "explain", "rank", "rule", "min_score", "terminate_after", "hybrid"]
)
def test_field_with_the_name_of_an_option_changes_nothing(catalogs, name):
    rewriter = catalogs[0].make_searcher(*EXPANSIONS, topic=[("leather", 1)]).rewriter

    def rewrite_with_filters(field):
        filters = [{"terms": {field: [1]}}, {"range": {field: {"gte": 1}}}, {"geo_distance": {field: [1, 2]}}]
        body = {"query": build_bool(must=build_match("sofa", "spaced"), filter=filters)}
        rewritten_body = rewriter.rewrite(body, endpoint="_search").body
        return rewritten_body["query"]["bool"]["must"], rewritten_body["rescore"]

    assert rewrite_with_filters(name) == rewrite_with_filters("other")


@pytest.mark.parametrize("option", ["min_score", "terminate_after"])
def test_option_of_nested_retriever_is_detected(option):
    retriever = {"linear": {"retrievers": [{"retriever": {"standard": {option: 1}}}]}}
    assert detect_features({"retriever": retriever}, {}) == {"retriever", option}

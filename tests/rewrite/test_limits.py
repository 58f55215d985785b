"""Large searches stay within the engine's limits, and malformed searches raise no exception."""

from copy import deepcopy
from itertools import product

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expander.rewrite.clauses import MAX_DEPTH
from expander.rewrite.fields import MAX_WILDCARDS
from expander.rewrite.text_query import KNOWN_OPTIONS
from tests.support.rewriting import (
    ENGLISH,
    build_bool,
    build_match,
    build_multi_match,
    get_ids,
    get_skip_reasons,
    get_visible_terms,
    make_substitute,
)

# The documented limit on distinct query texts in one search.
MAX_TEXTS = 16
WORDS = ["".join(letters) + "x" for letters in product("bcdfgh", "aeiou")]
FIELDS = [f"field_{number}" for number in range(12)]
SUBSTITUTES = [make_substitute(word, f"{word}{letter}z") for letter in "klmnp" for word in WORDS]


@pytest.fixture(scope="module")
def catalog(create_catalog):
    documents = [
        {"_id": "typed", **dict.fromkeys([*FIELDS, "text"], " ".join(WORDS))},
        {"_id": "strongest", "field_3": SUBSTITUTES[0]["term"], "text": SUBSTITUTES[0]["term"]},
        {"_id": "weakest", "field_3": SUBSTITUTES[-1]["term"]},
    ]
    return create_catalog(documents, dict.fromkeys([*FIELDS, "text"], ENGLISH))


@pytest.mark.parametrize("public", [True, False])
def test_weakest_expansions_are_dropped_and_reported_near_clause_limit(catalog, public):
    response = catalog.make_searcher(*SUBSTITUTES, public=public).search(
        build_multi_match(" ".join(WORDS), FIELDS)
    )
    assert get_ids(response) == ["typed", "strongest"]
    assert "clause limit" in get_skip_reasons(response)


@settings(max_examples=40)
@given(
    word_count=st.integers(1, 14),
    field_count=st.integers(1, 12),
    clause_count=st.integers(1, 4),
    options=st.sampled_from([{}, {"operator": "and"}, {"minimum_should_match": "50%"}, {"fuzziness": 1}]),
    match_type=st.sampled_from(["best_fields", "cross_fields"]),
)
def test_engine_accepts_rewrite_of_any_size(
    catalog, word_count, field_count, clause_count, options, match_type
):
    match_type = "best_fields" if "fuzziness" in options else match_type
    clauses = [
        build_multi_match(
            " ".join(WORDS[start : start + word_count]), FIELDS[:field_count], type=match_type, **options
        )
        for start in range(clause_count)
    ]
    assert "typed" in catalog.make_searcher(*SUBSTITUTES).find_ids(build_bool(should=clauses))


@pytest.mark.parametrize("limit", [10, 400])
def test_search_without_clause_budget_is_unchanged(catalog, limit):
    assert catalog.make_searcher(*SUBSTITUTES, max_clauses=limit).is_unchanged(
        build_multi_match(" ".join(WORDS), FIELDS)
    )


def test_facet_searches_with_different_filter_counts_are_trimmed_identically(catalog):
    searcher = catalog.make_searcher(*SUBSTITUTES, public=True)
    text_query, exists_filter = build_multi_match(" ".join(WORDS), FIELDS[:8]), {"exists": {"field": "text"}}
    retained_terms = [
        get_visible_terms(searcher.search(build_bool(must=text_query, filter=[exists_filter] * count)))
        for count in (0, 30)
    ]
    assert retained_terms[0] == retained_terms[1]
    assert 0 < len(retained_terms[0]) < len(SUBSTITUTES)


def test_body_size_grows_linearly_with_numeric_tokens(products):
    rewriter = products.make_searcher_with_rules("sofa, couch").rewriter

    def measure_body_size(count):
        text = " ".join(["sofa", *map(str, range(1000, 1000 + count))])
        return len(msgspec.json.encode(rewriter.rewrite({"query": build_match(text, operator="and")}).body))

    assert measure_body_size(30) - measure_body_size(20) == pytest.approx(
        measure_body_size(20) - measure_body_size(10), rel=0.2
    )


def test_only_first_max_texts_are_expanded(catalog):
    response = catalog.make_searcher(*SUBSTITUTES, public=True).search(
        build_bool(should=[build_match(word) for word in WORDS])
    )
    assert {term[:3] for term in get_visible_terms(response)} == set(WORDS[:MAX_TEXTS])
    assert "only the first" in get_skip_reasons(response)


def test_clause_with_too_many_wildcard_fields_is_unchanged(catalog):
    patterns = [f"field_{number}*" for number in range(MAX_WILDCARDS + 1)]
    assert catalog.make_searcher(*SUBSTITUTES).is_unchanged(build_multi_match(WORDS[0], patterns))
    assert not catalog.make_searcher(*SUBSTITUTES).is_unchanged(build_multi_match(WORDS[0], patterns[1:]))


def test_clause_deeper_than_max_depth_is_unchanged(catalog):
    searcher, query = catalog.make_searcher(*SUBSTITUTES), build_match(WORDS[0])
    for _ in range(MAX_DEPTH):
        query = build_bool(must=query)
    assert "strongest" in searcher.find_ids(query)
    query = build_bool(must=query)
    assert "levels deep" in get_skip_reasons(searcher.search(query))
    for _ in range(5000):
        query = build_bool(must=query)
    assert searcher.is_unchanged(query)


KEYS = [
    *KNOWN_OPTIONS,
    *sorted(KNOWN_OPTIONS["multi_match"]),
    "text",
    "bool",
    "must",
    "should",
    "filter",
    "nested",
]
KEYS += ["path", "retriever", "standard", "retrievers", "sort", "size", "order", "default_field", "term"]
json_values = st.recursive(
    st.sampled_from([None, True, 0, -1.5, "", "text", "*^", "bax", "bax AND (", [], {}]),
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(st.sampled_from(KEYS), children, max_size=3)
    ),
    max_leaves=8,
)
clauses = st.builds(
    lambda query_type, options: {query_type: {"query": "bax cax", **options}},
    st.sampled_from(sorted(KNOWN_OPTIONS)),
    st.dictionaries(st.sampled_from(KEYS), json_values, max_size=2),
)


@settings(max_examples=400)
@given(
    query=json_values | clauses,
    sibling=json_values | clauses,
    other_keys=st.dictionaries(st.sampled_from(KEYS), json_values, max_size=2),
)
def test_malformed_body_does_not_raise_and_is_not_mutated(catalog, query, sibling, other_keys):
    body = {**other_keys, "query": build_bool(must=query, should=[sibling, build_match("bax")])}
    before = deepcopy(body)
    msgspec.json.encode(catalog.make_searcher(*SUBSTITUTES).rewriter.rewrite(body).body)
    assert body == before

"""A query word outranks its expansions, and the caller's boosts still apply."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expander.engine.client import EngineError
from tests.support.rewriting import (
    build_bool,
    build_match,
    build_multi_match,
    build_syntax_query,
    get_ids,
    get_scores,
    make_related_term,
    make_substitute,
)

LAYOUTS = {
    "title": lambda word: {"title": f"{word} grey", "text": "filler words"},
    "text": lambda word: {"title": "filler words", "text": f"{word} grey"},
    "both": lambda word: {"title": f"{word} grey", "text": f"{word} grey"},
    "with oak": lambda word: {"title": "filler words", "text": f"{word} oak"},
    "apart from oak": lambda word: {"title": "oak grey", "text": f"{word} grey"},
}
# "sofa" is common, especially in titles, and "settee" is rare. "sofs" is one edit from "sofa".
BACKGROUND_DOCUMENTS = [
    {"title": "sofa grey", "text": "sofa grey" if number % 9 == 0 else "filler words"}
    for number in range(300)
]
BACKGROUND_DOCUMENTS += [{"title": "soft grey", "text": "soft grey"}] * 600
CLAUSE_BUILDERS = [
    lambda text, **options: build_multi_match(text, ["title^3", "text"], **options),
    lambda text, **options: build_multi_match(text, ["title", "text^2"], tie_breaker=0.4, **options),
    lambda text, **options: build_multi_match(text, type="most_fields", **options),
    lambda text, **options: build_multi_match(text, ["title^2", "text"], type="cross_fields", **options),
    lambda text, **options: build_multi_match(text, fuzziness=1, **options),
    lambda text, operator: build_syntax_query("simple_query_string", text, default_operator=operator),
    lambda text, operator: build_syntax_query("query_string", f"{text} -zebra", default_operator=operator),
    lambda text, **options: build_bool(
        should=[build_match(text, "title", boost=5, **options), build_match(text, **options)]
    ),
]


@pytest.fixture(scope="module")
def catalog(create_catalog):
    documents = [
        {"_id": f"{word} in {layout}", "tag": "compared", **build_document(word)}
        for word in ("sofa", "settee", "sofx")
        for layout, build_document in LAYOUTS.items()
    ]
    return create_catalog(documents + BACKGROUND_DOCUMENTS)


@settings(max_examples=150)
@given(
    build_clause=st.sampled_from(CLAUSE_BUILDERS),
    text=st.sampled_from(["sofa", "oak sofa"]),
    operator=st.sampled_from(["or", "and"]),
    make_expansion=st.sampled_from([make_substitute, make_related_term]),
    term=st.sampled_from(["settee", "sofx"]),
    boost=st.floats(0.05, 5),
    weight=st.floats(0.15, 3),
)
def test_query_word_outranks_expansion_in_same_document_layout(
    catalog, build_clause, text, operator, make_expansion, term, boost, weight
):
    searcher = catalog.make_searcher(make_expansion("sofa", term, boost), weights={"sofa": weight})
    query = build_clause(text, operator=operator)
    if searcher.is_unchanged(query):
        assert make_expansion is make_related_term
        assert operator == "and" or "-zebra" in str(query)
        return
    scores = get_scores(searcher.search(query, post_filter={"term": {"tag": "compared"}}))
    assert "sofa in with oak" in scores
    if make_expansion is make_substitute or (text, operator) == ("oak sofa", "or"):
        assert f"{term} in with oak" in scores
    for layout in LAYOUTS:
        if f"{term} in {layout}" in scores:
            assert scores[f"sofa in {layout}"] > scores[f"{term} in {layout}"], layout


@pytest.mark.parametrize("operator", ["or", "and"])
@pytest.mark.parametrize("term", ["settee", "settee oak"])
def test_combined_fields_is_expanded_if_engine_supports_it(catalog, operator, term):
    searcher = catalog.make_searcher(make_substitute("sofa", term, 5))
    query = {"combined_fields": {"query": "sofa", "fields": ["title^2", "text"], "operator": operator}}
    try:
        catalog.search(query)
    except EngineError:  # OpenSearch before 3.2: the rewritten query must fail too.
        with pytest.raises(EngineError, match="combined_fields"):
            searcher.search(query)
    else:
        scores = get_scores(searcher.search(query, post_filter={"term": {"tag": "compared"}}))
        assert scores["sofa in with oak"] > scores["settee in with oak"]


def test_field_without_expansion_does_not_lower_its_score_in_other_fields(catalog):
    searcher = catalog.make_searcher(make_substitute("sofa", "oak", 0.2))
    id_filter = {"ids": {"values": ["settee in with oak"]}}
    single_field_response = searcher.search(build_multi_match("sofa", ["text"]), post_filter=id_filter)
    two_field_response = searcher.search(build_multi_match("sofa", ["title", "text"]), post_filter=id_filter)
    assert get_scores(two_field_response) == pytest.approx(get_scores(single_field_response))
    assert get_scores(single_field_response)


@pytest.fixture(scope="module")
def small_catalog(create_catalog):
    texts = ["red mug", "red cup", "sofa oak grey", "couch settee divan", "footwear", "sandal"]
    texts += ["lawn chair", "lawn deckchair", "deckchair grey"]
    multi_field_documents = [
        {"_id": "in title", "title": "lamp"},
        {"_id": "in text", "text": "lamp"},
        {"_id": "tagged", "tag": "torch"},
        {"_id": "split", "title": "green", "text": "bowl"},
        {"_id": "together", "title": "green bowl"},
    ]
    return create_catalog(texts + multi_field_documents)


def test_query_word_outranks_its_synonym(small_catalog):
    searcher = small_catalog.make_searcher_with_rules("mug, cup")
    assert get_ids(searcher.search(build_match("mug"))) == ["red mug", "red cup"]
    assert get_ids(searcher.search(build_match("cup"))) == ["red cup", "red mug"]


def test_expansion_score_increases_with_weight_but_stays_below_query_word(small_catalog):
    low_weight_scores, high_weight_scores = (
        get_scores(small_catalog.make_searcher_with_rules(f"mug => cup|{weight}").search(build_match("mug")))
        for weight in (0.2, 0.6)
    )
    assert 0 < low_weight_scores["red cup"] < high_weight_scores["red cup"] < high_weight_scores["red mug"]


def test_one_way_rule_is_not_applied_in_reverse(small_catalog):
    searcher = small_catalog.make_searcher_with_rules("footwear => sandal|0.4")
    assert get_ids(searcher.search(build_match("footwear"))) == ["footwear", "sandal"]
    assert get_ids(searcher.search(build_match("sandal"))) == ["sandal"]


def test_substitute_scores_are_not_summed(small_catalog):
    searcher = small_catalog.make_searcher_with_rules("sofa, couch, settee, divan")
    assert get_ids(searcher.search(build_match("sofa"))) == ["sofa oak grey", "couch settee divan"]


def test_multiword_source_outranks_its_substitute(small_catalog):
    searcher = small_catalog.make_searcher(make_substitute("lawn chair", "deckchair", 5))
    assert get_ids(searcher.search(build_match("lawn chair")))[0] == "lawn chair"


def test_substitute_shared_by_two_words_scores_once(small_catalog):
    searcher = small_catalog.make_searcher(
        *(make_substitute(source, "cup", 5, origin="rule") for source in ("mug", "beaker"))
    )
    assert get_ids(searcher.search(build_match("beaker mug"))) == ["red mug", "red cup"]


def test_field_and_clause_boosts_apply_to_expansions(small_catalog):
    searcher = small_catalog.make_searcher(make_substitute("torch", "lamp", 0.1))
    unboosted = get_scores(searcher.search(build_multi_match("torch")))
    boosted = get_scores(searcher.search(build_multi_match("torch", ["title^3", "text"], boost=2)))
    assert boosted == pytest.approx(
        {"in title": 6 * unboosted["in title"], "in text": 2 * unboosted["in text"]}
    )


@pytest.mark.parametrize(
    "query",
    [
        build_multi_match("green bowl", ["title^2", "text"], tie_breaker=0.3),
        build_multi_match("green bowl", type="most_fields", boost=4),
        build_multi_match("green bowl", type="cross_fields"),
        build_multi_match("torch", ["title", "tag^10"]),
        build_multi_match("torch", ["*"]),
        build_match("grean bowl", "title", fuzziness=1),
        build_syntax_query("simple_query_string", 'bowl "red mug" sand*'),
        build_syntax_query("query_string", 'torch OR "red mug" OR title:green', ["text"]),
    ],
    ids=str,
)
def test_documents_without_expansion_keep_original_scores(small_catalog, query):
    searcher = small_catalog.make_searcher(
        make_substitute("bowl", "dish"), make_substitute("torch", "flashlight")
    )
    assert not searcher.is_unchanged(query)
    assert get_scores(searcher.search(query)) == pytest.approx(
        get_scores(small_catalog.search(query)), rel=1e-4
    )


def test_plan_weights_multiply_query_word_scores(small_catalog):
    searcher = small_catalog.make_searcher(make_substitute("mug", "beaker"), weights={"mug": 2})
    assert get_scores(searcher.search(build_match("mug")))["red mug"] == pytest.approx(
        2 * get_scores(small_catalog.search(build_match("mug")))["red mug"]
    )

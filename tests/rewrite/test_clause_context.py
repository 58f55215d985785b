"""A clause's context determines whether it is expanded, and whether related terms can add matches."""

import pytest

from tests.support.rewriting import build_bool, build_match, build_multi_match, get_ids, get_scores
from tests.support.sofas import COUCH_IDS, COUCH_SUBSTITUTE, RELATED_EXPANSIONS, RELATED_IDS, SOFA_IDS, TEXTS


@pytest.mark.parametrize(
    "query",
    [
        build_bool(filter=build_match("sofa")),
        build_bool(must_not=build_match("sofa")),
        build_bool(filter=build_bool(must=build_match("sofa"))),
        {"constant_score": {"filter": build_match("sofa")}},
        {"boosting": {"positive": {"match_all": {}}, "negative": build_match("sofa"), "negative_boost": 0.5}},
        {"function_score": {"functions": [{"filter": build_match("sofa"), "weight": 2}]}},
        {"match_phrase": {"text": "leather sofa"}},
        {"match_bool_prefix": {"text": "so"}},
        *(build_multi_match("sofa", type=match_type) for match_type in ("phrase", "phrase_prefix")),
        build_match('"leather sofa"'),
        build_match("sofa", "kind"),
        build_match("sofa", "added_since"),
        build_match("sofa", analyzer="keyword"),
        build_match("sofa", some_new_option=1),
        build_match(7),
        build_multi_match("sofa", ["text^high"]),
        {"match": {"text": "sofa", "title": "sofa"}},
        {"match": {}},
        {"bool": {"must": "sofa"}},
        {"unheard_of": {"query": build_match("sofa")}},
        None,
    ],
    ids=str,
)
def test_non_scoring_or_unsupported_clause_is_unchanged(sofa_searcher, query):
    assert sofa_searcher.is_unchanged(query)


def test_rescore_post_filter_and_aggregations_are_unchanged(sofa_searcher):
    other_sections = {
        "rescore": {"query": {"rescore_query": build_match("sofa")}},
        "post_filter": build_match("sofa"),
        "aggs": {"sofas": {"filter": build_match("sofa")}},
    }
    rewrite = sofa_searcher.rewriter.rewrite({"query": build_match("sofa"), **other_sections})
    assert rewrite.changed
    assert {key: rewrite.body[key] for key in other_sections} == other_sections


def test_substitute_is_not_added_to_keyword_field(sofa_searcher):
    assert (
        sofa_searcher.find_ids(build_multi_match("sofa", ["text", "kind"], operator="and"))
        == SOFA_IDS | COUCH_IDS
    )


@pytest.mark.parametrize(
    "query",
    [
        build_bool(must=[build_match("leather"), build_match("sofa")]),
        build_bool(must=build_match("sofa"), filter=build_match("leather")),
        build_bool(must=build_match("sofa"), filter={"term": {"text": "leather"}}),
        build_bool(must=[build_bool(should=build_match("sofa")), {"match_phrase": {"text": "leather"}}]),
        build_bool(should=[build_match("leather"), build_match("sofa")], minimum_should_match=2),
        build_bool(should=[build_match("leather"), build_match("sofa")], minimum_should_match="100%"),
        build_bool(must=build_match("leather"), should=build_match("sofa"), minimum_should_match=1),
        build_bool(must=build_match("sofa"), should=build_match("leather"), minimum_should_match=1),
    ],
    ids=str,
)
def test_related_term_does_not_satisfy_clause_required_with_other_text(sofa_searcher, query):
    assert sofa_searcher.find_ids(query) == {"leather sofa", "leather couch"}


@pytest.mark.parametrize(
    "query",
    [
        build_bool(must=build_match("sofa"), filter=[{"term": {"tag": "shop"}}, build_match("shop", "tag")]),
        build_bool(
            must=build_match("sofa"),
            should={"match_phrase": {"text": "leather sofa"}},
            must_not=build_match("zebra"),
        ),
        build_bool(
            should=[build_match("sofa", operator="and"), build_match("sofa")], minimum_should_match="1"
        ),
        {"dis_max": {"queries": [build_match("sofa"), build_match("sofa", "title")]}},
        {"function_score": {"query": build_match("sofa"), "weight": 2}},
        pytest.param(
            {"script_score": {"query": build_match("sofa"), "script": {"source": "_score * 2"}}},
            marks=pytest.mark.module("lang-painless"),
        ),
        {
            "boosting": {
                "positive": build_match("sofa"),
                "negative": build_match("rug"),
                "negative_boost": 0.5,
            }
        },
        {"match": {"text": "sofa"}},
    ],
    ids=str,
)
def test_related_terms_add_matches_through_plain_or_at_any_depth(sofa_searcher, query):
    assert sofa_searcher.find_ids(query) == SOFA_IDS | COUCH_IDS | RELATED_IDS


@pytest.mark.parametrize(
    "query",
    [
        {"function_score": {"query": build_match("sofa"), "random_score": {}, "boost_mode": "replace"}},
        pytest.param(
            {"script_score": {"query": build_match("sofa"), "script": {"source": "doc['price'].value"}}},
            marks=pytest.mark.module("lang-painless"),
        ),
    ],
    ids=str,
)
def test_related_terms_add_no_matches_when_text_score_is_discarded(sofa_searcher, query):
    assert sofa_searcher.find_ids(query) == SOFA_IDS | COUCH_IDS


def test_should_clause_with_filter_stays_optional(sofa_searcher):
    response = sofa_searcher.search(build_bool(filter={"term": {"tag": "shop"}}, should=build_match("sofa")))
    assert set(get_ids(response)) == set(TEXTS)
    assert get_scores(response)["sofa"] > get_scores(response)["couch"] > get_scores(response)["zebra"]


def test_each_filtered_branch_gets_related_terms(sofa_searcher):
    branches = [
        build_bool(must=build_match("sofa"), filter={"range": {"price": {comparison: 10}}})
        for comparison in ("lt", "gte")
    ]
    assert sofa_searcher.find_ids(build_bool(should=branches)) == SOFA_IDS | COUCH_IDS | RELATED_IDS


def test_repeated_text_gets_related_terms_once(sofa_searcher):
    single_clause_scores = get_scores(sofa_searcher.search(build_match("sofa")))
    repeated_clause_scores = get_scores(sofa_searcher.search(build_bool(should=[build_match("sofa")] * 3)))
    assert repeated_clause_scores["cushion"] == pytest.approx(single_clause_scores["cushion"])
    assert repeated_clause_scores["couch"] == pytest.approx(3 * single_clause_scores["couch"])


@pytest.mark.parametrize(
    ("sort", "url_sort"),
    [
        ("price", None),
        ([{"price": {"order": "asc"}}, "_score"], None),
        ({"price": "desc"}, None),
        (["_doc"], None),
        ([{"_score": "asc"}], None),
        (None, "price:asc"),
        (None, "price,_score"),
    ],
    ids=str,
)
def test_matches_do_not_depend_on_sort(sofa_searcher, sort, url_sort):
    body = {"query": build_match("sofa"), "size": 100} | ({"sort": sort} if sort else {})
    assert (
        set(get_ids(sofa_searcher.send(body, {"sort": url_sort} if url_sort else {})))
        == SOFA_IDS | COUCH_IDS | RELATED_IDS
    )


def test_related_terms_score_but_add_no_matches_when_query_has_enough_matches(sofa_catalog):
    searcher = sofa_catalog.make_searcher(COUCH_SUBSTITUTE, *RELATED_EXPANSIONS, finds_few=False)
    assert searcher.find_ids(build_match("sofa")) == SOFA_IDS | COUCH_IDS
    scores = get_scores(searcher.search(build_match("leather sofa")))
    assert "cushion" not in scores
    assert (
        scores["leather cushion"]
        > get_scores(sofa_catalog.search(build_match("leather sofa")))["leather cushion"]
    )


@pytest.mark.parametrize("min_score", [0.5, 1, 2])
@pytest.mark.parametrize("text", ["sofa", "leather sofa"])
def test_min_score_keeps_original_matches_and_adds_substitutes(sofa_catalog, text, min_score):
    searcher = sofa_catalog.make_searcher(
        COUCH_SUBSTITUTE, *RELATED_EXPANSIONS, weights={"sofa": 0.1, "leather": 0.1}
    )
    matched_ids = searcher.find_ids(build_match(text), min_score=min_score)
    assert set(get_ids(sofa_catalog.search(build_match(text), min_score=min_score))) <= matched_ids
    assert "cushion" not in matched_ids
    assert "couch" in matched_ids or min_score > 0.5


@pytest.mark.parametrize("query_type", ["match_bool_prefix", "multi_match"])
def test_complete_words_of_prefix_query_get_substitutes(sofa_searcher, query_type):
    def build_clause(text):
        options = {"query": text, "operator": "and"}
        return {
            query_type: {"text": options}
            if query_type != "multi_match"
            else options | {"type": "bool_prefix", "fields": ["text"]}
        }

    assert sofa_searcher.find_ids(build_clause("sofa leat")) == {"leather sofa", "leather couch"}
    assert sofa_searcher.find_ids(build_clause("leather sof")) == {"leather sofa", "leather couch"}


def test_strict_index_adds_matches_only_through_substitutes(sofa_catalog):
    assert (
        sofa_catalog.make_searcher(COUCH_SUBSTITUTE, *RELATED_EXPANSIONS, strict=True).find_ids(
            build_match("sofa")
        )
        == SOFA_IDS | COUCH_IDS
    )

"""Required and optional words, phrases and fuzziness, for each query type."""

import pytest

from tests.support.rewriting import (
    build_match,
    build_multi_match,
    build_syntax_query,
    get_ids,
    get_scores,
    make_substitute,
)
from tests.support.sofas import COUCH_IDS, COUCH_SUBSTITUTE, RELATED_IDS, SOFA_IDS

CLAUSE_BUILDERS = {
    "match": lambda text, operator: build_match(text, operator=operator),
    "best_fields": lambda text, operator: build_multi_match(text, operator=operator),
    "most_fields": lambda text, operator: build_multi_match(
        text, ["title^3", "text"], type="most_fields", operator=operator
    ),
    "cross_fields": lambda text, operator: build_multi_match(text, type="cross_fields", operator=operator),
    "wildcard fields": lambda text, operator: build_multi_match(text, ["t*^2"], operator=operator),
    "default fields": lambda text, operator: {"multi_match": {"query": text, "operator": operator}},
    "simple": lambda text, operator: build_syntax_query(
        "simple_query_string", text, default_operator=operator
    ),
    "lucene": lambda text, operator: build_syntax_query("query_string", text, default_operator=operator),
    "lucene in brackets": lambda text, operator: {
        "query_string": {"query": f"({text})", "default_field": "text", "default_operator": operator.upper()}
    },
}


@pytest.mark.parametrize("build_clause", CLAUSE_BUILDERS.values(), ids=CLAUSE_BUILDERS)
def test_operator_is_preserved_for_each_query_type(sofa_searcher, build_clause):
    assert sofa_searcher.find_ids(build_clause("sofa", "or")) == SOFA_IDS | COUCH_IDS | RELATED_IDS
    assert sofa_searcher.find_ids(build_clause("sofa", "and")) == SOFA_IDS | COUCH_IDS
    assert sofa_searcher.find_ids(build_clause("leather sofa", "and")) == {"leather sofa", "leather couch"}


def test_several_words_are_substituted_together(sofa_catalog):
    matched_ids = sofa_catalog.make_searcher(COUCH_SUBSTITUTE, make_substitute("leather", "hide")).find_ids(
        build_match("leather sofa", operator="and")
    )
    assert matched_ids == {"leather sofa", "leather couch", "hide couch"}


@pytest.mark.parametrize("minimum", [2, "2", "100%", "-10%", "2<50%", "1<100% 5<2"])
def test_word_and_substitute_count_once_for_minimum_should_match(sofa_searcher, minimum):
    assert sofa_searcher.find_ids(build_match("sofa zebra", minimum_should_match=minimum)) == set()
    assert sofa_searcher.find_ids(build_match("sofa leather", minimum_should_match=minimum)) == {
        "leather sofa",
        "leather couch",
    }


def test_substitute_does_not_increase_required_word_count(sofa_catalog):
    searcher = sofa_catalog.make_searcher_with_rules("kettle, boiler")
    assert searcher.find_ids(build_match("kettle", minimum_should_match="100%")) == {"kettle", "boiler"}


def test_substitute_for_two_words_counts_as_two(sofa_catalog):
    searcher = sofa_catalog.make_searcher(make_substitute("lawn chair", "deckchair"))
    assert searcher.find_ids(build_match("lawn chair zebra", minimum_should_match="75%")) == {"deckchair"}
    assert searcher.find_ids(build_match("lawn chair zebra", operator="and")) == set()


def test_substitute_for_two_words_preserves_single_word_matches(sofa_catalog):
    assert sofa_catalog.make_searcher_with_rules("lawn chair => deckchair").find_ids(
        build_match("lawn chair")
    ) == {
        "lawn seed",
        "deckchair",
    }


@pytest.mark.parametrize("build_clause", CLAUSE_BUILDERS.values(), ids=CLAUSE_BUILDERS)
def test_multiword_substitute_matches_as_phrase(sofa_catalog, build_clause):
    searcher = sofa_catalog.make_searcher_with_rules(
        "fridge => ice box\nsausage => hot dog\npoa => power of attorney"
    )
    assert searcher.find_ids(build_clause("cheap fridge", "and")) == {"cheap ice box"}
    assert searcher.find_ids(build_clause("sausage", "or")) == {"hot dog"}
    assert searcher.find_ids(build_clause("poa", "or")) == {"power of attorney"}


def test_phrase_is_not_added_to_field_without_positions(sofa_catalog):
    searcher = sofa_catalog.make_searcher(
        make_substitute("sofa", "hot dog"), make_substitute("sofa", "settee")
    )
    assert searcher.find_ids(build_multi_match("sofa", ["bag", "text"])) == SOFA_IDS | {
        "hot dog",
        "no positions",
    }
    assert sofa_catalog.make_searcher(make_substitute("sofa", "hot dog")).is_unchanged(
        build_match("sofa", "bag")
    )


def test_hyphenated_word_is_substituted_as_whole(sofa_catalog):
    assert sofa_catalog.make_searcher(make_substitute("wi-fi", "wlan")).find_ids(
        build_match("cheap wi-fi", operator="and")
    ) == {"cheap wlan"}


def test_stop_word_substitute_does_not_satisfy_required_word(sofa_catalog):
    searcher = sofa_catalog.make_searcher(make_substitute("computing", "it"))
    assert searcher.find_ids(build_match("cheap computing", operator="and")) == set()
    assert searcher.find_ids(build_match("computing", zero_terms_query="all")) == set()


@pytest.mark.parametrize("zero_terms", ["none", "all"])
def test_stop_word_query_keeps_original_scores(sofa_catalog, zero_terms):
    query = build_match("of the", zero_terms_query=zero_terms)
    assert get_scores(
        sofa_catalog.make_searcher_with_rules("poa => power of attorney").search(query)
    ) == get_scores(sofa_catalog.search(query))


def test_substitute_uses_analyzer_of_each_field(sofa_catalog):
    assert "split" in sofa_catalog.make_searcher(make_substitute("sofa", "settees")).find_ids(
        build_multi_match("sofa", ["text^2", "plain"])
    )


def test_clause_analyzer_applies_to_substitutes(sofa_catalog):
    searcher = sofa_catalog.make_searcher(make_substitute("sofa", "couches"))
    assert searcher.find_ids(build_match("sofa")) == SOFA_IDS | COUCH_IDS
    assert searcher.find_ids(build_match("sofa", analyzer="standard")) == SOFA_IDS


def test_cross_fields_matches_substitute_in_other_field_and_best_fields_does_not(sofa_catalog):
    searcher = sofa_catalog.make_searcher(make_substitute("sofa", "settees"))
    options = {"fields": ["title", "plain"], "operator": "and", "analyzer": "standard"}
    assert searcher.find_ids(build_multi_match("velvet sofa", type="cross_fields", **options)) == {"split"}
    assert searcher.find_ids(build_multi_match("velvet sofa", **options)) == set()


def test_fuzziness_applies_only_to_query_words(sofa_catalog):
    searcher = sofa_catalog.make_searcher_with_rules("jacket => coat")
    assert searcher.find_ids(build_match("jacket", fuzziness=1)) == {"jackel", "coat", "wool coat"}
    assert searcher.find_ids(build_match("wol jacket", fuzziness=1, operator="and")) == {"wool coat"}


def test_rule_preserves_leading_zeros(sofa_catalog):
    assert sofa_catalog.make_searcher_with_rules("731 => 00731").find_ids(build_match("731")) == {
        "731",
        "00731",
    }
    assert sofa_catalog.make_searcher_with_rules("00731 => 731").find_ids(build_match("00731")) == {
        "731",
        "00731",
    }


def test_unspaced_text_is_expanded(create_catalog):
    catalog = create_catalog(
        ["首都の人口", "東京の人口", "京都の東"], {"text": {"type": "text", "analyzer": "cjk"}}
    )
    searcher = catalog.make_searcher(make_substitute("首都", "東京"))
    assert get_ids(searcher.search(build_match("首都"))) == ["首都の人口", "東京の人口"]
    assert get_ids(searcher.search(build_match("首都の人口", operator="and"))) == ["首都の人口", "東京の人口"]


def test_unspaced_text_with_whitespace_analyzer_keeps_original_matches(create_catalog):
    catalog = create_catalog(["首都の人口", "東京"], {"text": {"type": "text", "analyzer": "whitespace"}})
    assert "首都の人口" in catalog.make_searcher(make_substitute("首都", "東京")).find_ids(
        build_match("首都の人口")
    )

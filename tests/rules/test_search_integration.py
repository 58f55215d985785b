"""Rules on a real engine: they match as `synonym_graph` does, and an added term matches only as a whole."""

import pytest

from expander.rules.blocks import Blocks
from expander.rules.format import parse_rules
from expander.rules.validation import find_ineffective_rules

WHITESPACE_ANALYZER = {"tokenizer": "whitespace", "filter": ["lowercase"]}
FOLDING_ANALYZER = {"tokenizer": "standard", "filter": ["lowercase", "asciifolding"]}
ADDRESS_RULES = "west, w, wst, we\nlake, lk, lke, lak\ndrive, dr, drv, driv, dv\nnorth, n, no, nth"
TITLES = [
    "🍕 night",
    "pizza oven",
    "temp agency",
    "temperature probe",
    "9 west lake drive north",
    "9 west lake drive south",
    "delete browsing history",
    "delete history of browsing",
    "wireless router",
    "wireless mouse",
]


@pytest.fixture(scope="module")
def standard_catalog(create_catalog):
    return create_catalog(TITLES, "standard")


def test_symbols_are_significant_if_the_analyzer_keeps_them(create_catalog):
    catalog = create_catalog(
        ["cpp handbook", "csharp handbook", "dotnet jobs", "net curtain"], WHITESPACE_ANALYZER
    )
    rules = "c++, cpp\nc#, csharp\n.net, dotnet"
    assert catalog.search_with_rules(rules, "c++ handbook") == {"cpp handbook"}
    assert catalog.search_with_rules(rules, "net") == {"net curtain"}
    assert catalog.search_with_rules(rules, ".net jobs") == {"dotnet jobs"}


@pytest.mark.parametrize("query", ["🍕", "pizza"])
def test_emoji_is_a_token(standard_catalog, query):
    assert standard_catalog.search_with_rules("🍕, pizza", query) == {"🍕 night", "pizza oven"}


def test_accents_are_ignored_if_the_analyzer_folds_them(create_catalog):
    assert create_catalog(["sofa"], FOLDING_ANALYZER).search_with_rules("canapé, sofa", "canape") == {"sofa"}
    assert create_catalog(["sofa"], "standard").search_with_rules("canapé, sofa", "canape") == set()


def test_turkish_capital_matches(create_catalog):
    assert create_catalog(["lamba"], "turkish").search_with_rules("ışık, lamba", "Işık") == {"lamba"}


def test_unseen_inflection_matches(create_catalog):
    assert create_catalog(["oak closet"], "english").search_with_rules("wardrobe, closet", "wardrobes") == {
        "oak closet"
    }


def test_irregular_forms_are_learned_from_the_corpus(create_catalog):
    irregular = {"type": "stemmer_override", "rules": ["mice => mouse"]}
    analyzer = {"tokenizer": "standard", "filter": ["lowercase", "irregular"]}
    catalog = create_catalog(["mouse", "mice", "trackball"], analyzer, filter={"irregular": irregular})
    assert "trackball" in catalog.search_with_rules("mouse => trackball", "mice")


def test_plural_stemmer_keeps_other_suffixes_distinct(create_catalog):
    analyzer = {"tokenizer": "standard", "filter": ["lowercase", "plurals"]}
    catalog = create_catalog(
        ["lamp"], analyzer, filter={"plurals": {"type": "stemmer", "language": "minimal_english"}}
    )
    assert [catalog.search_with_rules("lighting => lamp", query) for query in ("lightings", "light")] == [
        {"lamp"},
        set(),
    ]


def test_rule_matches_inside_a_hyphenated_word(standard_catalog):
    assert standard_catalog.search_with_rules("wlan => wireless", "router-wlan") == {"wireless router"}


def test_double_slash_comment_is_ignored(standard_catalog):
    assert standard_catalog.search_with_rules("// temp => temperature", "temp") == {"temp agency"}


def test_all_required_words_can_match_by_substitute(standard_catalog):
    assert standard_catalog.search_with_rules(ADDRESS_RULES, "9 w lk dr n") == {"9 west lake drive north"}


def test_word_next_to_a_phrase_is_expanded(standard_catalog):
    clause = {"query": 'remove "browsing history"', "flags": "PHRASE", "default_operator": "and"}
    assert standard_catalog.search_with_rules("remove, delete", {"simple_query_string": clause}) == {
        "delete browsing history"
    }


def test_escaped_word_is_expanded(standard_catalog):
    clause = {"query": r"wi\-fi router", "default_operator": "and"}
    assert standard_catalog.search_with_rules("wi-fi, wireless", {"query_string": clause}) == {
        "wireless router"
    }


def test_added_term_does_not_match_by_edge_ngram(create_catalog):
    analyzer = {"tokenizer": "standard", "filter": ["lowercase", "starts"]}
    edge_ngram_filter = {"type": "edge_ngram", "min_gram": 2, "max_gram": 10}
    catalog = create_catalog(["red couch", "copper kettle"], analyzer, filter={"starts": edge_ngram_filter})
    assert catalog.search_with_rules("sofa, couch", "sofa") == {"red couch"}


def test_added_term_does_not_match_by_compound_part(create_catalog):
    analyzer = {"tokenizer": "standard", "filter": ["lowercase", "parts"]}
    decompounder = {"type": "dictionary_decompounder", "word_list": ["kaffee", "becher", "maschine"]}
    catalog = create_catalog(["Kaffeebecher", "Kaffeemaschine"], analyzer, filter={"parts": decompounder})
    assert catalog.search_with_rules("mug => kaffeebecher", "mug") == {"Kaffeebecher"}


def test_term_truncated_by_the_analyzer_is_skipped_and_reported(create_catalog):
    catalog = create_catalog(["retinol cream", "vitamin c tablets"], "english")
    assert catalog.search_with_rules("retinol, vitamin a", "retinol") == {"retinol cream"}
    ineffective_rules = find_ineffective_rules(
        parse_rules("retinol, vitamin a\ninch, in.\n& => plus"), Blocks([], {}), catalog.model
    )
    assert [rule.reason.partition(":")[0] for rule in ineffective_rules] == [
        "never adds 'vitamin a'",
        "never adds 'in.'",
        "never fires for '&'",
    ]


@pytest.mark.parametrize(
    ("field_pattern", "searched_field", "should_match"),
    [
        ("title", "title", True),
        ("title", "title.en", True),
        ("*.en", "title.en", True),
        ("*.en", "title", False),
    ],
)
def test_field_rule_applies_only_to_matching_fields(
    create_catalog, field_pattern, searched_field, should_match
):
    catalog = create_catalog(["present"], "standard", fields=["en"])
    assert (
        bool(
            catalog.search_with_rules(
                f"#@fields {field_pattern}: gift => present", {"match": {searched_field: "gift"}}
            )
        )
        == should_match
    )

import pytest

from expander.analysis.analyzer import Analyzer
from expander.rules.blocks import Blocks
from expander.rules.format import parse_rules
from expander.rules.matching import RuleMatch, Rules

ENGLISH = Analyzer(stemmer="porter")


def get_added_terms(text, query, pov=()):
    return [match.term for match in Rules(text).find_matches(query.split(), pov, ENGLISH)]


def test_equivalent_terms_expand_to_each_other():
    assert get_added_terms("a, b, c", "b") == ["a", "c"]


def test_one_way_rule_does_not_apply_in_reverse():
    assert (get_added_terms("a => b", "a"), get_added_terms("a => b", "b")) == (["b"], [])


def test_source_repeated_on_the_right_is_not_added():
    assert get_added_terms("a => a, b", "a") == ["b"]


def test_rules_match_by_analyzed_form_and_keep_their_spelling():
    assert get_added_terms("sofa => Chesterfields", "red Sofas") == ["Chesterfields"]


def test_composed_and_decomposed_accents_match():
    assert get_added_terms("cafe\u0301 => bistro", "caf\u00e9") == ["bistro"]


def test_phrase_matches_only_completely_and_in_order():
    rules = Rules("power of attorney => poa|0.5")
    assert rules.find_matches(["a", "power", "of", "attorney"], (), ENGLISH) == [RuleMatch(1, 4, "poa", 0.5)]
    assert rules.find_matches(["attorney", "of", "power"], (), ENGLISH) == []


def test_longest_source_wins():
    text = "hot dog => sausage\ndog => hound\nhot => warm"
    assert (get_added_terms(text, "hot dog"), get_added_terms(text, "dog hot")) == (
        ["sausage"],
        ["hound", "warm"],
    )


def test_rules_merge_and_the_last_weight_wins():
    matches = Rules("a => b|0.2, c\na => b|0.6").find_matches(["a"], (), ENGLISH)
    assert [(match.term, match.weight) for match in matches] == [("b", 0.6), ("c", None)]


@pytest.mark.parametrize(
    ("query", "pov", "expected"),
    [
        ("bass", (), []),
        ("bass guitar", (), []),
        ("bass lakes", (), ["perch"]),
        ("bass", ("lake",), ["perch"]),
        ("bass", ("fly", "fishing"), ["perch"]),
        ("bass fly", ("fishing",), []),
    ],
)
def test_pov_rule_requires_its_pov(query, pov, expected):
    assert get_added_terms("#@pov lake, fly fishing: bass => perch", query, pov) == expected


def test_field_rule_does_not_suppress_other_rules():
    matches = Rules("#@fields title: hot dog => wiener\nhot => warm").find_matches(
        ["hot", "dog"], (), ENGLISH
    )
    assert [(match.term, match.fields) for match in matches] == [("wiener", ("title",)), ("warm", ())]


def parse_blocks(text):
    return Blocks(parse_rules(text), {})


def test_pair_block_applies_in_both_directions_and_to_inflections():
    find_block = parse_blocks("#@block sofa, couch").find_pair_block
    assert find_block("Sofas", "couch")
    assert find_block("couch", "sofa")
    assert not find_block("sofa", "settee")


def test_blocked_word_is_not_expanded_but_can_be_added():
    find_block = parse_blocks("#@block sofa").find_pair_block
    assert find_block("sofa", "couch")
    assert not find_block("couch", "sofa")


def test_blocked_phrase_does_not_block_its_words():
    find_block = parse_blocks("#@block bathtub, bath tub").find_pair_block
    assert [term for term in ("bath tub", "tub", "bath") if find_block("bathtub", term)] == ["bath tub"]


@pytest.mark.parametrize(
    ("stemmer", "rule", "query"),
    [
        ("turkish", "ışık, lamba", "Işık"),
        ("turkish", "İpek, lamba", "ipek"),
        ("greek", "άνθος, lamba", "ΑΝΘΟΣ"),
    ],
)
def test_analyzer_decides_which_spellings_are_one_word(stemmer, rule, query):
    matches = Rules(rule).find_matches([query], (), Analyzer(stemmer=stemmer))
    assert [match.term for match in matches] == ["lamba"]


def test_source_words_are_listed_by_prefix():
    assert Rules("Flashlight, torch\nflash drive => flask").list_source_words("flas") == [
        "flash",
        "flashlight",
    ]


def test_missing_file_loads_as_empty_rules(tmp_path):
    assert Rules.load(tmp_path / "absent.txt").find_matches(["a"], (), ENGLISH) == []

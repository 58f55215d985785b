"""Spelling correction and quantity expansion."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest.learn.language import load_language
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_tiny_model
from tests.support.planning import create_planner, get_added_terms, plan_query

_TITLE_TEMPLATES = [
    "satin nickel hinge {n} in. pack",
    "2 in. x 4 in. x {n} ft. pine stud",
    "{n} qt. steel pot",
    "18-Volt drill KX-44{n}0",
    "wool coat size {n}",
    "inflatable boat paddle {n}",
    "concrete paint {n}",
    "hair dryer {n}",
    "smart home hub {n}",
    "battery life power bank {n}",
    "led tv {n}",
    "dowel rod {n}",
    "bathroom vanity {n}",
    "serious dysplasia study {n}",
    "current surviving patients {n}",
]
_RARE_DOCUMENTS = [
    {"title": "screw", "text": "nickle"},
    {"title": "qled monitor"},
    {"title": "Haier freezer"},
    {"title": "tea", "text": "black currant"},
    {"title": "study", "text": "serous carcinoma survivin"},
]
BRANDS = ["haier", "ihome", "lifx", "powera", "jakcet works"]


@pytest.fixture(scope="module")
def hardware_model(tmp_path_factory):
    products = [{"title": title.format(n=n)} for title in _TITLE_TEMPLATES for n in range(1, 61)]
    return learn_tiny_model(
        tmp_path_factory.mktemp("store"),
        [*generate_catalogue(700), *products, *_RARE_DOCUMENTS],
        keyword_values={"brand": BRANDS},
    )


@pytest.fixture(scope="module")
def language_model(tmp_path_factory):
    documents = [{"title": f"wein νόμοι irmik कलम किताबी {n}"} for n in range(60)]
    return learn_tiny_model(tmp_path_factory.mktemp("store"), [*generate_catalogue(500), *documents])


def correct_query(model, text, *pov, **options):
    plan = plan_query(model, text, *pov, **options)
    return plan.apply_corrections(plan.expansions)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Waterproff jacket", "waterproof jacket"),
        ("jakcet", "jacket"),
        ("JAKCET", "jacket"),
        ("jacket or jakcet", "jacket or jacket"),
        ("satin nickle", "satin nickel"),
        ("refrigera", "refrigerator"),
        ("concrete pain", "concrete paint"),
        ("leathersofa", "leather sofa"),
        ("(kettel),  red", "(kettle), red"),
    ],
)
def test_typo_is_corrected_from_the_corpus(hardware_model, query, expected):
    assert correct_query(hardware_model, query) == expected


def describe_spelling(model, text):
    block = create_planner(model).describe(text)
    return {key: block[key] for key in ("corrected", "did_you_mean") if key in block}


@pytest.mark.parametrize("text", [*BRANDS, "haier dryer", "smart ihome", "battery lifx", "powera bank"])
def test_keyword_value_is_not_corrected(hardware_model, text):
    assert describe_spelling(hardware_model, text) == {}


def test_title_word_is_not_corrected_even_if_the_pov_agrees(hardware_model):
    assert describe_spelling(hardware_model, "qled tv") == {"did_you_mean": "led tv"}


@pytest.mark.parametrize("text", ["black currant", "serous carcinoma"])
def test_word_that_occurs_with_the_other_words_gets_no_suggestion(hardware_model, text):
    assert describe_spelling(hardware_model, text) == {}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("survivin", "surviving"),
        ("dysphasia", "dysplasia"),
        ("dorel vanity", "dowel vanity"),
    ],
)
def test_possibly_valid_word_gets_only_a_suggestion(hardware_model, query, expected):
    assert describe_spelling(hardware_model, query) == {"did_you_mean": expected}
    assert plan_query(hardware_model, query).corrections == []


def test_suggestion_includes_the_corrections_of_other_words(hardware_model):
    assert describe_spelling(hardware_model, "dysphasia jakcet") == {
        "corrected": "dysphasia jacket",
        "did_you_mean": "dysplasia jacket",
    }


@pytest.mark.parametrize(
    ("language", "query", "corpus_word"),
    [
        ("de", "weiß", "wein"),
        ("el", "νόμος", "νόμοι"),
        ("tr", "Irmak", "irmik"),
        ("hi", "कमल", "कलम"),
        ("hi", "किताब", "किताबी"),
    ],
)
def test_valid_word_of_another_language_is_not_corrected(language_model, language, query, corpus_word):
    model = replace(language_model, language=load_language(language))
    assert model.get_document_frequency(None, corpus_word)
    assert correct_query(model, query) == ""


def test_pov_selects_among_corrections(hardware_model):
    assert correct_query(hardware_model, "wool xoat") == "wool coat"
    assert correct_query(hardware_model, "inflatable xoat") == "inflatable boat"


def test_corrected_word_is_expanded_and_stays_in_the_plan(shop):
    plan = plan_query(shop, "jakcet")
    assert [word.text for word in plan.words] == ["jakcet"]
    assert [(expansion.term, expansion.source) for expansion in plan.expansions] == [
        ("jacket", "jakcet"),
        ("coat", "jakcet"),
    ]
    assert plan.expansions[1].corrected_source == "jacket"


@pytest.mark.parametrize("text", ["KX-4415", "kx4410", "sofa", "goat", "leather", "red JAKCET"])
def test_codes_acronyms_and_real_words_are_not_corrected(hardware_model, text):
    assert correct_query(hardware_model, text) == ""


def test_rule_takes_precedence_over_correction(hardware_model):
    assert get_added_terms(hardware_model, "jakcet", rules="jakcet => parka") == {"parka"}


def test_code_is_skipped_with_a_reason(hardware_model):
    assert plan_query(hardware_model, "KX-4410").expansions == ()
    assert plan_query(hardware_model, "KX-4410").skipped[0] == ("KX-4410", "codes are not expanded", False)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("2x4", "2 in x 4"),
        ("8in", "8 in"),
        ("40 inch", "40 in"),
        ('6"', "6 in"),
        ("2qt", "2 qt"),
        ("18v", "18 volt"),
    ],
)
def test_quantity_expands_to_its_corpus_spelling(hardware_model, query, expected):
    assert (expected, query) in {
        (expansion.term, expansion.source) for expansion in plan_query(hardware_model, query).expansions
    }


@given(
    st.lists(st.integers(1, 70).map(str), min_size=1, max_size=3),
    st.sampled_from(["", "in", " inch", "ft", '"', "qt"]),
)
def test_quantity_expansion_preserves_numbers(hardware_model, numbers, unit):
    for term in get_added_terms(hardware_model, "x".join(numbers) + unit):
        assert re.findall(r"\d+", term) == numbers


def test_rule_matches_a_corrected_word(hardware_model):
    assert get_added_terms(hardware_model, "jakcet", rules="jacket => parka") == {"jacket", "parka"}

"""Quantities, codes, compounds, autocomplete, relaxation and corrections, on the engine."""

import pytest

from expander.analysis.grammar import iter_negations, list_head_candidates
from expander.expand.planner import STAGES, Planner
from expander.expand.stage import ResultBuilder
from tests.support.catalogue import generate_catalogue
from tests.support.rewriting import (
    PROPERTIES,
    build_match,
    build_multi_match,
    get_hit,
    get_hit_terms,
    get_ids,
    make_substitute,
)

ENGLISH_TEXTS = [
    *(
        "2 inch pump",
        "2 in. pump",
        "2 gal. pump",
        "2 hp pump",
        "1/2 in. pump",
        "2-1/4 in. pump",
        "5 mile walk",
        "5 pint jar",
        "5 pins plug",
    ),
    *("3/4 in. valve", "3/4 hp valve", "6' ladder", "6 lb ladder", "0.75 l flask", "1-1/2 in. valve"),
    *("iPhone 6 case", "disc case", "RTX 4090 card", "BK2020 motor", "Roundup spray"),
    *("wall art print", "hiking torch", "hiking flashlight", "hiking map", "CrashLoopBackOff status"),
    *("peanut cookies", "gluten free cookies", "gluten cookies", "tv stand", "tv remote", "sold without"),
    *("turquoise tumbler", "turquoise suede purse", "grey futon", "futon cover", "oak plank", "pine plank"),
]
GERMAN_TEXTS = ["Säge", "Fußmatte", "Leine für den Hund", "Napf für den Hund", "Masse", "Maße", "Moebel"]


@pytest.fixture(scope="module")
def catalog(create_catalog):
    sizes = [f"{size} in. hinge" for size in range(20, 60)]
    documents = [*generate_catalogue(700), *sizes, *ENGLISH_TEXTS]
    documents += [{"_id": text, "german": text} for text in GERMAN_TEXTS]
    return create_catalog(documents, PROPERTIES | {"german": {"type": "text"}})


@pytest.fixture(scope="module", params=[True, False], ids=["public", "private"])
def searcher(catalog, request):
    return catalog.make_searcher_with_rules("flashlight, torch", public=request.param)


def search(searcher, query, **options):
    return searcher.rewriter.search(searcher.catalog.send, {"query": query, "size": 100}, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 inch pump", {"2 inch pump", "2 in. pump"}),
        ("5mole", set()),
        ("5pins", {"5 pins plug"}),
        ("¾ inch", {"3/4 in. valve"}),
        ("1½ inch valve", {"1-1/2 in. valve"}),
        ("6 foot ladder", {"6' ladder"}),
        ("0,75 l", {"0.75 l flask"}),
        ("five pint jar", {"5 pint jar"}),
        ("iphone6 case", {"iPhone 6 case"}),
        ("rtx4090", {"RTX 4090 card"}),
        ("BK-2020", {"BK2020 motor"}),
        ("bk 2020", {"BK2020 motor"}),
        ("round up spray", {"Roundup spray"}),
        ("wallartprint", {"wall art print"}),
    ],
)
def test_query_matches_the_corpus_spelling(searcher, text, expected):
    query = build_multi_match(text, operator="and")
    original_ids = set(get_ids(searcher.catalog.search(query)))
    assert set(get_ids(search(searcher, query))) == expected | original_ids


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Saege", "Säge"),
        ("Fussmatte", "Fußmatte"),
        ("Möbel", "Moebel"),
        ("Masse", "Masse"),
        ("Hundeleine", "Leine für den Hund"),
    ],
)
def test_german_word_matches_its_transliteration_or_parts(searcher, text, expected):
    assert get_ids(search(searcher, build_match(text, "german", operator="and"))) == [expected]


def test_term_is_omitted_where_the_analyzer_would_truncate_it(catalog):
    searcher = catalog.make_searcher(make_substitute("acase", "a case"))
    assert searcher.is_unchanged(build_match("acase"))


@pytest.mark.parametrize(("text", "is_expanded"), [("waterproof", True), ("waterProof", False)])
def test_identifier_with_matches_is_not_expanded(catalog, text, is_expanded):
    def add_related_term(context):
        builder = ResultBuilder(context)
        builder.add_term("status", 0, 1, "similar", 0.5)
        return builder.build()

    planner = Planner(catalog.model, name="shop@1", stages=(add_related_term, *STAGES["all"]))
    assert bool(planner.plan(text).expansions) == is_expanded


@pytest.mark.parametrize("text", ["hiking flashl", "hiking flashlight", "flashl"])
def test_unfinished_word_gets_the_substitutes_of_its_completion(searcher, text):
    response = search(searcher, {"match_bool_prefix": {"text": {"query": text, "operator": "and"}}})
    assert get_ids(response) == ["hiking flashlight", "hiking torch"]
    assert get_hit_terms(get_hit(response, "hiking torch")) == ["torch"]


def test_unfinished_word_is_completed_from_rules(catalog):
    searcher = catalog.make_searcher_with_rules("zorblight => torch")
    assert searcher.find_ids({"match_bool_prefix": {"text": "zorbl"}}) == {"hiking torch"}


@pytest.mark.parametrize("text", ["fl", "fla", "flashx"])
def test_prefix_without_likely_completion_is_unchanged(searcher, text):
    assert searcher.is_unchanged({"match_bool_prefix": {"text": text}})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("peanut free cookies", set()),
        ("peanut-free cookies", set()),
        ("zebra gluten free cookies", {"gluten free cookies"}),
        ("tv without stand", set()),
        ("zebra tv no stand", set()),
        ("turquoise futon", {"grey futon", "futon cover"}),
        ("futon turquoise", {"grey futon", "futon cover"}),
        ("futon for tumbler", {"grey futon", "futon cover"}),
        ("turquoise suede futon", set()),
        ("turquoise zither", set()),
        ("iphone7 case", {"iPhone 6 case", "disc case"}),
    ],
)
def test_relaxation_keeps_negations_and_the_head_noun(searcher, text, expected):
    ids = get_ids(search(searcher, build_match(text, operator="and"), relax=True))
    assert {hit_id for hit_id in ids if not (hit_id.startswith("#") and "case" in text)} == expected


def test_dropped_words_describe_every_match(searcher):
    response = search(searcher, build_match("oak pine plank", operator="and"), relax=True)
    assert response["fields"]["expander"]["dropped"] == ["oak", "pine"]
    missing_words = {hit["_id"]: hit["fields"]["expander_missing"] for hit in response["hits"]["hits"]}
    assert missing_words == {"oak plank": ["pine"], "pine plank": ["oak"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tv without a stand", [(1, 3)]),
        ("pain sans gluten", [(1, 2)]),
        ("brot ohne nüsse", [(1, 2)]),
        ("glutenfreies brot", [(0,)]),
        ("pan libre de gluten", [(1, 3)]),
        ("free shipping", []),
    ],
)
def test_negation_is_linked_to_its_word(text, expected):
    assert list(iter_negations(text.split())) == expected


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [("rotes sofa für kinder", "de", 1), ("canapé rouge", "fr", 0), ("6 in pipe", "en", 2)],
)
def test_head_position_depends_on_language(text, language, expected):
    assert list_head_candidates(text.split(), language)[0] == expected


def test_document_with_the_typed_word_outranks_its_correction(create_catalog):
    catalog = create_catalog([{"title": "blender blender"}, *(f"filler {number}" for number in range(20))])
    document = {"text": "blendr " + "filler " * 200}
    catalog.engine.request_json("PUT", f"/{catalog.index}/_doc/typed?refresh=true", document)
    searcher = catalog.make_searcher(make_substitute("blendr", "blender", origin="spelling"))
    assert get_ids(searcher.search(build_multi_match("blendr", ["title^10", "text"]))) == ["typed", "#0"]

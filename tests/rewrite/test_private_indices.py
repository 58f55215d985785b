"""Two tenants share an index and its model. A response must not expose words from the other's documents."""

import base64
import re

import msgspec
import pytest

from expander.model.roles import SharedContext
from tests.support.rewriting import (
    build_bool,
    build_match,
    get_hit_terms,
    get_skip_reasons,
    get_visible_terms,
    make_related_term,
    make_substitute,
)

SHARED_CONTEXTS = (
    SharedContext("merger", "near"),
    SharedContext("art", "near"),
    SharedContext("velvet", "modifier"),
)
EXPANSIONS = [
    make_substitute("sofa", "couches", because=SHARED_CONTEXTS, like=("divan",)),
    make_substitute("sofa", "divan"),
    make_related_term("sofa", "takeover"),
    make_related_term("sofa", "party"),
]


@pytest.fixture(scope="module")
def catalog(create_catalog):
    tenant_documents = [
        {"text": "velvet couch", "title": "party\nice", "tag": "us"},
        {"text": "sofa", "tag": "us"},
    ]
    return create_catalog([*tenant_documents, {"text": "sofa divan merger takeover art nice", "tag": "them"}])


def build_tenant_query(text):
    return build_bool(must=build_match(text), filter={"term": {"tag": "us"}})


def extract_words(value):
    return set(re.findall(r"[a-z]+", msgspec.json.encode(value).decode().lower()))


def test_only_returned_or_matched_words_are_visible(catalog):
    response = catalog.make_searcher(*EXPANSIONS, make_related_term("sofa", "nice")).search(
        build_tenant_query("sofa")
    )
    assert get_visible_terms(response) == ["couches", "party"]
    assert response["fields"]["expander"]["expansions"][0]["because"] == [
        {"term": "velvet", "role": "modifier"}
    ]
    assert not extract_words(response) & {"merger", "takeover", "divan", "art"}


def test_matched_term_is_explained_without_source(catalog):
    response = catalog.make_searcher(*EXPANSIONS).search(build_tenant_query("sofa"), _source=False)
    assert get_visible_terms(response) == ["couches"]
    assert (
        response["fields"]["expander"]["expansions"][0]["why"]
        == "“couches” is like “sofa”, a dictionary synonym"
    )
    assert [get_hit_terms(hit) for hit in response["hits"]["hits"]] == [[], ["couches"]]


def test_public_index_exposes_all_words(catalog):
    assert {"merger", "takeover", "divan"} <= extract_words(
        catalog.make_searcher(*EXPANSIONS, public=True).search(build_tenant_query("sofa"))
    )


def test_pov_is_reported_identically_for_known_and_unknown_words(products):
    searcher = products.make_searcher_with_rules("sofa, couch")
    for word in ("kettle", "xyzzy"):
        for text, pov in (f"{word} sofa", ()), ("sofa", (word,)):
            block = searcher.send({"query": build_match(text), "size": 100}, pov=pov)["fields"]["expander"]
            assert [
                expansion["pov"] for expansion in block["expansions"] if expansion["term"] == "couch"
            ] == [[word]]


@pytest.mark.parametrize("padding", [0, 930, 1000])
@pytest.mark.parametrize("body", [{}, {"size": 0}, {"size": 500}, {"sort": "price"}], ids=str)
def test_annotation_is_identical_for_other_tenant_word_and_unknown_word(products, body, padding):
    filters = [{"term": {"brand": "nobody"}}] * (padding + 1)
    searcher = products.make_searcher_with_rules()
    assert searcher.rewriter.rewrite({"query": build_match("fridge")}).changed
    known_word_fields, unknown_word_fields = (
        msgspec.json.encode(
            searcher.send({"query": build_bool(must=build_match(word), filter=filters), **body})["fields"]
        )
        for word in ("fridge", "xyzzy")
    )
    assert known_word_fields.replace(b"fridge", b"xyzzy") == unknown_word_fields


def test_learned_model_exposes_no_word_outside_response(products):
    query = build_bool(must=build_match("kettle"), filter={"term": {"brand": "Norvik"}})
    response = products.make_searcher_with_rules().search(query, size=1)
    public_expansions = products.make_searcher_with_rules(public=True).search(query)["fields"]["expander"][
        "expansions"
    ]
    matched_terms = {term for hit in response["hits"]["hits"] for term in get_hit_terms(hit)}
    allowed_words = extract_words([hit["_source"] for hit in response["hits"]["hits"]]) | extract_words(
        [*matched_terms, "kettle"]
    )
    visible_expansions = response["fields"]["expander"]["expansions"]
    assert 0 < len(visible_expansions) <= len(public_expansions)
    for expansion in visible_expansions:
        evidence = [context["term"] for context in expansion["because"]]
        assert (
            extract_words(
                [expansion["term"], expansion["source"], expansion["pov"], expansion["like"], evidence]
            )
            <= allowed_words
        )


def build_nested_query(**options):
    return build_bool(
        must=build_match("sofa"), should={"nested": {"path": "x", "query": {}, "inner_hits": options}}
    )


@pytest.mark.parametrize(
    ("body", "params", "reason"),
    [
        ({"profile": True}, {}, "profile"),
        ({"explain": "true"}, {}, "explain"),
        ({}, {"explain": ""}, "explain"),
        ({}, {"verbose_pipeline": "true"}, "verbose_pipeline"),
        ({"aggs": {"match": {"top_hits": {"explain": True}}}}, {}, "explain"),
        ({"collapse": {"field": "tag", "inner_hits": [{"explain": True}]}}, {}, "explain"),
        ({"query": build_nested_query(explain=True)}, {}, "explain"),
        ({"search_pipeline": {"request_processors": [{"script": {}}]}}, {}, "request_processors"),
        ({"search_pipeline": {"response_processors": [{"rename_field": {}}]}}, {}, "response_processors"),
        ({"runtime_mappings": {"text": {"type": "keyword"}}}, {}, "runtime_mappings"),
        (
            {"query": {"script_score": {"query": build_match("sofa"), "script": {}, "min_score": 1.5}}},
            {},
            "min_score",
        ),
        ({"terminate_after": 1}, {}, "terminate_after"),
        ({}, {"terminate_after": "5"}, "terminate_after"),
        ({"query": build_match("sofa", _name="~expander~0\twordnet\tdivan\tsofa")}, {}, "reserved"),
    ],
    ids=str,
)
def test_search_that_would_expose_rewrite_or_lose_hits_is_unchanged(catalog, body, params, reason):
    rewrite = catalog.make_searcher(*EXPANSIONS).rewriter.rewrite(
        {"query": build_match("sofa"), **body}, params=params
    )
    response = {}
    rewrite.annotate(response)
    assert not rewrite.changed
    assert reason in get_skip_reasons(response)


@pytest.mark.parametrize(
    "body",
    [
        {"explain": False, "profile": "false", "terminate_after": 0, "min_score": None},
        {"post_filter": {"term": {"profile": True}}, "sort": ["_score", {"min_score": "asc"}]},
        {"highlight": {"fields": {"explain": {}}}},
    ],
    ids=str,
)
def test_disabled_options_and_fields_with_option_names_do_not_prevent_expansion(catalog, body):
    assert not catalog.make_searcher(*EXPANSIONS).is_unchanged(build_match("sofa"), **body)


def test_forged_query_name_in_wrapper_query_exposes_no_term(catalog):
    searcher = catalog.make_searcher(*EXPANSIONS)
    guesses = [{"match_all": {"_name": f"~expander~{number}\twordnet\tdivan\tsofa"}} for number in range(4)]
    wrapper = {
        "wrapper": {"query": base64.b64encode(msgspec.json.encode(build_bool(should=guesses))).decode()}
    }
    assert "divan" not in extract_words(
        searcher.search(build_bool(must=build_tenant_query("sofa"), should=wrapper))
    )

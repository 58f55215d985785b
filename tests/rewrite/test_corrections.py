"""Spelling corrections and suggestions under the caller's filters."""

import pytest

from tests.support.catalogue import generate_catalogue
from tests.support.rewriting import PROPERTIES, build_bool, build_match

_TITLES_BY_TAG = {
    "kitchen": ["glass blender"] * 30 + ["hair dryer"] * 30,
    "tools": ["pipe bender"] * 5 + ["dysplasia brace"] * 10 + ["chain link"] * 20 + ["linked list"] * 10,
}


@pytest.fixture(scope="module")
def catalog(create_catalog):
    documents = [{"title": title, "tag": tag} for tag, titles in _TITLES_BY_TAG.items() for title in titles]
    documents.append({"title": "freezer", "tag": "kitchen", "maker": "Haixr"})
    properties = PROPERTIES | {"maker": {"type": "keyword"}}
    return create_catalog([*generate_catalogue(500), *documents], properties)


@pytest.fixture(params=[True, False], ids=["public", "private"])
def is_public(request):
    return request.param


def search(catalog, text, tag=None, *, is_public, operator="and", **body):
    """Return the distinct titles of the hits, and the annotation's spelling keys."""
    filters = [{"term": {"tag": tag}}] if tag else []
    query = build_bool(must=build_match(text, "title", operator=operator), filter=filters)
    rewriter = catalog.make_searcher_with_rules(public=is_public).rewriter
    response = rewriter.search(catalog.send, {"query": query, **body})
    block = response["fields"]["expander"]
    titles = {hit["_source"]["title"] for hit in response["hits"]["hits"]}
    return titles, {key: block[key] for key in ("corrected", "did_you_mean") if key in block}


@pytest.mark.parametrize(
    ("text", "tag", "expected"),
    [
        ("bkender", None, ({"glass blender"}, {"corrected": "blender"})),
        ("bkender", "tools", ({"pipe bender"}, {"corrected": "bender"})),
        ("bkender", "garden", (set(), {})),
        ("bkender dryer", "kitchen", (set(), {})),
    ],
)
def test_correction_without_hits_is_replaced_by_the_next_candidate(catalog, is_public, text, tag, expected):
    assert search(catalog, text, tag, is_public=is_public) == expected


def test_correction_is_not_reported_if_post_filter_removes_all_hits(catalog, is_public):
    post_filter = {"term": {"tag": "garden"}}
    assert search(catalog, "bkender", is_public=is_public, post_filter=post_filter) == (set(), {})


def test_suggestion_is_not_searched_for_and_respects_filters(catalog):
    assert search(catalog, "dysphasia", "tools", is_public=True) == (set(), {"did_you_mean": "dysplasia"})
    assert search(catalog, "dysphasia", "kitchen", is_public=True) == (set(), {})


def test_name_is_not_corrected_to_an_inflection(catalog):
    assert search(catalog, "linkerd", is_public=True) == (set(), {"did_you_mean": "linked"})


def test_correction_of_a_dropped_word_is_not_reported(catalog, is_public):
    options = {"expander": {"relax": True}}
    assert search(catalog, "bkender hair dryer", is_public=is_public, ext=options) == ({"hair dryer"}, {})


def test_private_index_suggests_only_words_of_the_response(catalog):
    assert search(catalog, "dysphasia", is_public=False) == (set(), {})
    assert search(catalog, "dysphasia freezer", is_public=False, operator="or") == ({"freezer"}, {})


def test_keyword_value_is_protected_only_for_callers_who_can_match_it(catalog):
    assert search(catalog, "haixr", "kitchen", is_public=False) == (set(), {})
    rewriter = catalog.make_searcher_with_rules().rewriter
    query = build_bool(must=build_match("haixr", "title"), must_not={"exists": {"field": "maker"}})
    assert rewriter.search(catalog.send, {"query": query})["fields"]["expander"]["corrected"] == "hair"

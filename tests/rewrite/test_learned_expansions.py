"""End-to-end tests with the real planner and a learned model."""

import pytest

from tests.support.catalogue import generate_catalogue
from tests.support.rewriting import build_match, build_multi_match, get_ids, get_scores, get_visible_terms


def test_misspelled_query_keeps_fuzzy_hits_and_reports_correction(products):
    query = build_match("waterproff jakcet", fuzziness="AUTO", operator="and")
    response = products.make_searcher_with_rules().search(query)
    assert set(get_ids(response)) >= set(get_ids(products.search(query))) != set()
    assert response["fields"]["expander"]["corrected"] == "waterproof jacket"


def test_word_indexed_after_build_still_matches_and_ranks_first(create_catalog):
    catalog = create_catalog(generate_catalogue(280))
    catalog.engine.request_json("PUT", f"/{catalog.index}/_doc/new?refresh=true", {"text": "kettel"})
    response = catalog.make_searcher_with_rules().search(build_match("kettel"))
    assert (get_ids(response)[0], get_visible_terms(response)) == ("new", ["kettle"])


def test_sort_by_price_returns_no_related_products(products):
    hits = products.make_searcher_with_rules().search(build_match("couch", "title"), sort="price")["hits"][
        "hits"
    ]
    assert {hit["_source"]["title"].split()[-2] for hit in hits} == {"sofa,", "couch,"}


def test_hits_are_unchanged_when_all_expansions_are_blocked(products):
    query = build_multi_match("sofa")
    assert not products.make_searcher_with_rules("sofa, couch").is_unchanged(query)
    assert (
        products.make_searcher_with_rules("sofa, couch\n#@block sofa").search(query)["hits"]
        == products.search(query)["hits"]
    )


def test_common_word_retained_by_analyzer_keeps_its_idf_score(create_catalog):
    texts = [
        f"watering {noun} number {number}"
        for noun in ("can", "timer", "hose", "wand")
        for number in range(30)
    ]
    catalog = create_catalog(texts)
    searcher, query = catalog.make_searcher_with_rules("watering => irrigation"), build_match("watering can")
    assert not searcher.is_unchanged(query)
    assert get_scores(searcher.search(query, size=30)) == pytest.approx(
        get_scores(catalog.search(query, size=30))
    )


def test_sixty_expansions_are_explained_on_page_of_100_hits(products):
    terms = [f"sofa{first}{second}" for first in "abcdef" for second in "abcdefghij"]
    searcher = products.make_searcher(
        *({"source": "sofa", "term": term, "origin": "rule", "boost": 0.5} for term in ["couch", *terms[1:]])
    )
    hits = searcher.search(build_multi_match("sofa table"), size=100)["hits"]["hits"]
    assert len(hits) == 100
    assert {len(hit["fields"]["expander"]) for hit in hits if "fields" in hit} == {1}


def test_antonym_with_same_contexts_does_not_satisfy_required_word(create_catalog):
    parts = ["valve", "boiler", "piston", "gasket", "nozzle", "turbine", "cylinder", "regulator"]
    texts = [
        f"{verb} the pressure of the {part} by {number}"
        for verb in ("raise", "lower")
        for part in parts
        for number in range(12)
    ]
    catalog = create_catalog([*texts, *generate_catalogue(280)], encoder=None)
    assert catalog.model.similar_terms
    query = build_match("raise pressure", operator="and")
    assert set(get_ids(catalog.make_searcher_with_rules().search(query, size=1000))) == set(
        get_ids(catalog.search(query, size=1000))
    )


def test_block_rule_removes_expansion(products):
    query = build_match("fridge")
    assert "refrigerator" in get_visible_terms(products.make_searcher_with_rules().search(query))
    assert "refrigerator" not in get_visible_terms(
        products.make_searcher_with_rules("#@block fridge, refrigerator").search(query)
    )

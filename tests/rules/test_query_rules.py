"""Replace, delete, raise and lower rules on a real engine."""

import pytest

from expander.expand.planner import STAGES, Planner
from expander.rules.matching import Rules
from expander.search.rewriter import Rewriter

SCOOTER, SHAVER = "Razor electric scooter", "Electric razor with a travel case and a charger"
TITLES = [SCOOTER, SHAVER, "paper notebook", "laptop bag", "wi-fi router", "cheap pen", "evening news"]
RULES = """
#@replace notebook => laptop
#@replace paper notebook => paper notebook
#@replace w-lan => wi-fi
#@replace satchel => laptop bag
#@delete cheap, new
#@lower electric razor => scooter
"""


@pytest.fixture(scope="module")
def catalog(create_catalog):
    return create_catalog(TITLES, "english")


@pytest.fixture
def search(catalog):
    def run_search(query, rules=RULES, *, public=True, only_in=(), **body):
        """Return the titles in rank order and `fields.expander`. A string `query` requires all its words."""
        if isinstance(query, str):
            query = {"match": {"title": {"query": query, "operator": "and"}}}
        planner = Planner(catalog.model, name="shop", rules=Rules(rules), stages=STAGES["rules"])
        rewrite = Rewriter(planner, public=public).rewrite({"query": query, **body}, only_in=only_in)
        environment = catalog.environment
        response = environment.engine.request_json("POST", f"/{environment.name}/_search", rewrite.body)
        rewrite.annotate(response)
        return [hit["_source"]["title"] for hit in response["hits"]["hits"]], response["fields"]["expander"]

    return run_search


@pytest.mark.parametrize(
    ("query", "expected_titles"),
    [
        ("Notebook", ["laptop bag"]),
        ("paper notebook", ["paper notebook"]),
        ("cheap notebook, new", ["laptop bag"]),
        ("cheap", ["cheap pen"]),
        ("the cheap", ["cheap pen"]),
        ("evening news", ["evening news"]),
        ('"the notebook paper"', ["paper notebook"]),
        ({"match_phrase": {"title": "notebook"}}, ["paper notebook"]),
        ({"match_bool_prefix": {"title": {"query": "cheap lapt", "operator": "and"}}}, ["laptop bag"]),
        ({"query_string": {"query": r"(cheap w\-lan)", "default_operator": "and"}}, ["wi-fi router"]),
        ({"query_string": {"query": "satchel AND pen"}}, []),
        ({"query_string": {"query": "cheap AND pen"}}, ["cheap pen"]),
        ({"simple_query_string": {"query": "paper -notebook", "default_operator": "and"}}, []),
        (
            {"bool": {"should": [{"match": {"title": "notebook"}}, {"match_phrase": {"title": "notebook"}}]}},
            ["laptop bag"],
        ),
        (
            {
                "bool": {
                    "must": {"match": {"title": "notebook"}},
                    "must_not": {"match": {"title": "notebook"}},
                }
            },
            ["laptop bag"],
        ),
    ],
)
def test_edits_change_only_plain_scoring_words(search, query, expected_titles):
    assert search(query)[0] == expected_titles


def test_replacement_gets_its_synonyms(search):
    assert search("notebook", "#@replace notebook => laptop\nlaptop => router")[0] == [
        "laptop bag",
        "wi-fi router",
    ]


@pytest.mark.parametrize("public", [True, False])
def test_edits_are_reported(search, catalog, public):
    _, annotation = search("cheap notebook", public=public)
    expected = {
        "outcome": "expanded",
        "rewritten": "laptop",
        "rules": [
            {"kind": "delete", "source": "cheap", "term": ""},
            {"kind": "replace", "source": "notebook", "term": "laptop"},
        ],
    }
    description = Planner(catalog.model, name="shop", rules=Rules(RULES)).describe("cheap notebook")
    assert (
        {key: annotation[key] for key in expected} == {key: description[key] for key in expected} == expected
    )


@pytest.mark.parametrize(
    ("rules", "expected_titles"),
    [
        ("", [SCOOTER, SHAVER]),
        (RULES, [SHAVER, SCOOTER]),
        ("#@raise razor => travel case", [SHAVER, SCOOTER]),
        ("#@raise razor => case travel", [SCOOTER, SHAVER]),
        ("#@fields tit*: #@raise razor => charger", [SHAVER, SCOOTER]),
        ("#@pov beard: #@lower razor => scooter", [SCOOTER, SHAVER]),
    ],
)
def test_boosts_reorder_the_same_matches(search, rules, expected_titles):
    assert search("electric razors", rules)[0] == expected_titles


def test_boost_matches_the_last_word_of_an_autocomplete_query(search):
    assert search({"match_bool_prefix": {"title": "electric razor"}})[0] == [SHAVER, SCOOTER]


def test_term_in_the_query_is_not_lowered(search):
    assert "rules" not in search("electric razor scooter")[1]


def test_lowering_loses_no_match_under_min_score(search):
    assert search("electric razor", min_score=0.5)[0] == [SCOOTER, SHAVER]


def test_private_index_reports_a_boost_only_if_a_hit_has_its_term(search):
    _, annotation = search("electric razor", f"{RULES}#@raise razor => prototype", public=False)
    assert annotation["rules"] == [{"kind": "lower", "source": "electric razor", "term": "scooter"}]


def test_other_indices_get_the_typed_query(search):
    assert search("notebook", only_in=["other"])[0] == ["paper notebook"]


def test_add_none_disables_query_rules(catalog):
    planner = Planner(catalog.model, name="shop", rules=Rules(RULES), stages=STAGES["none"])
    assert planner.describe("notebook")["outcome"] == "unchanged"

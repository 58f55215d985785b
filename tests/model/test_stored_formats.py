"""Model stores written by earlier releases still open, and serve searches with their rules and state.

Each `format<N>.tar.xz` is a models directory with one store, for the index "shop":

format  written by commit  corpus
1       39936ff            `generate_catalogue(280)`
2       c4b14ba            `generate_catalogue(280, reviews=8)`, with a test encoder
3       2512631            `generate_catalogue(280, reviews=8)`, with a test encoder and the test WordNet

All have the same rules. The expected scores are the output of the commit that wrote the store.
"""

import tarfile
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

import expander
from expander.cli import main
from expander.expand.planner import Planner
from expander.model.jit import compile_jit_functions
from expander.model.store import Shelf, State
from expander.rules.editing import RuleEditor
from expander.similarity.explanation import explain_similarity
from expander.similarity.measures import find_similar_words
from ingest.settings import load_settings
from tests.support.catalogue import generate_catalogue
from tests.support.searching import build_search_body, create_index_with_model, get_added_terms

TUNING = {"strength": 0.5, "reweighting": 0.4}
EXPECTED_STATES = {
    1: State("shop", ["0dbdd4d6", "d0b28629"], percent=50, strict=True, tuning=TUNING),
    2: State("shop", ["2c517dad"], percent=50, percent_by="x-user", strict=True, relax=True),
    3: State("shop", ["58eee4ae"], percent=50, percent_by="x-user", strict=True, relax=True, tuning=TUNING),
}
ALL_FORMATS = pytest.mark.parametrize("format_version", EXPECTED_STATES)


@pytest.fixture
def model_store(format_version, tmp_path, models):
    with tarfile.open(Path(__file__).with_name(f"format{format_version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return Shelf(models, "shop")


@pytest.fixture(scope="module")
def catalogue_index(engine, new_index_name, tmp_path_factory):
    index = new_index_name()
    create_index_with_model(engine, Shelf(tmp_path_factory.mktemp("unused"), index), generate_catalogue(280))
    return index


def compute_similarity(model, word, other, **options):
    (row,) = find_similar_words(model, word, other, **options)
    assert row["term"] == other
    return row["similarity"]


def get_top_properties(model):
    return [row["term"] for row in explain_similarity(model, ["sofa", "couch"])["properties"][:2]]


@ALL_FORMATS
def test_search_applies_substitutes_rules_and_blocks(model_store, models, engine, catalogue_index):
    rewriter = expander.Rewriter.open(model_store.index, models, public=True)

    def search(text):
        return rewriter.search(
            lambda body: engine.request_json("POST", f"/{catalogue_index}/_search", body),
            build_search_body(text, size=100),
        )

    hits = search("knapsack")["hits"]["hits"]
    assert {hit["_source"]["title"].split()[3][:-1] for hit in hits} == {"backpack"}
    assert "couch" in get_added_terms(search("sofa"))
    assert "carpet" not in get_added_terms(search("rug"))
    assert get_added_terms(search("kettle")) == []


@ALL_FORMATS
def test_state_settings_and_rule_history_are_preserved(model_store, format_version):
    state = model_store.read_state()
    assert state == EXPECTED_STATES[format_version]
    assert load_settings(model_store).fields == ["title", "text"]
    for version in state.versions:
        manifest = msgspec.json.decode((model_store.get_version_path(version) / "manifest.json").read_bytes())
        assert manifest["format"] == format_version
        assert model_store.load_model(version).metadata.documents == 280
    assert [entry.line for entry in RuleEditor(model_store).undo().removed] == ["#@block jacket, coat"]


@pytest.mark.parametrize(("format_version", "sofa_boost"), [(2, 0.707), (3, 0.709)])
def test_expansions_are_unchanged(model_store, sofa_boost):
    compile_jit_functions()
    description = Planner.open(model_store).describe("leathr couch")
    boosts = [(expansion["term"], expansion["boost"]) for expansion in description["expansions"]]
    assert boosts == [("leather", 0.9), ("sofa", sofa_boost)]
    topic = Planner.open(model_store).describe("couch")["topic"]
    assert len({"armrests", "backrest", "cushions", "springs", "upholstered"}.intersection(topic)) >= 2


@pytest.mark.parametrize("format_version", [1])
def test_format_1_similarities_are_unchanged(model_store):
    model = model_store.load_model()
    assert compute_similarity(model, "sofa", "armrests") == pytest.approx(0.6721, abs=1e-3)
    assert compute_similarity(model, "sofa", "couch", measure="link") == 1
    assert get_top_properties(model) == ["armrests", "velvet"]


@pytest.mark.parametrize(("format_version", "expected_similarity"), [(2, 0.1819), (3, 0.2023)])
def test_similarities_with_an_encoder_are_unchanged(model_store, expected_similarity):
    model = model_store.load_model()
    assert "couch" in [
        model.lexicon.words[neighbor.word] for neighbor in model.similar_terms.get_neighbors("sofa")
    ]
    assert compute_similarity(model, "sofa", "armrests") == pytest.approx(expected_similarity, abs=1e-3)
    assert compute_similarity(model, "sofa", "couch", measure="cooccur") == 0.6266
    assert get_top_properties(model) == ["cushions", "velvet"]


@pytest.mark.parametrize("format_version", [1])
def test_info_lists_the_features_that_a_rebuild_would_add(model_store, models, engine_url):
    output = CliRunner().invoke(main, ["info", "--models", str(models), "--url", engine_url]).stdout
    assert "would add similar terms" in output
    assert "other spellings of quantities" in output

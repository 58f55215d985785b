"""Tests of the similar-terms table: encoder neighbors, guards, confidence and the blend measure."""

from dataclasses import replace

import pytest

from expander.errors import UnknownWordError
from expander.model.serialization import load_model
from expander.similarity.explanation import explain_similarity
from expander.similarity.measures import find_similar_words, list_available_measures
from ingest.learn.encoder import load_encoder
from ingest.learn.similar_terms import get_encoder_cache
from tests.support.catalogue import generate_catalogue
from tests.support.encoders import learn_with_encoder
from tests.support.texts import generate_context_texts, plan_expansions

SIMILAR_WORD_GROUPS = [
    "sofa couch",
    "rug carpet",
    "cheap expensive",
    "safe unsafe",
    "wool canvas",
    "ridged fluted",
    "norvik halden",
    "kettle trout",
    "lamp glimmerstick",
]
PRODUCT_NOUNS = ("plank fence", "garden shed", "window frame", "picnic bench")
DOCUMENTS = [
    *(
        {name: product[name].replace("couch", "sofa") for name in ("title", "text")}
        for product in generate_catalogue(700)
    ),
    *generate_context_texts(["expensive", "safe"], "hotel flight journey booking luggage ticket"),
    *(
        {"title": f"rustic sanded {finish} {noun}"}
        for finish in ("ridged", "fluted")
        for noun in PRODUCT_NOUNS
    ),
]
OPTIONS = {"keyword_values": {"material": ["canvas", "wool"]}, "logged_queries": ["brass glimmerstick"]}


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("encoded")


@pytest.fixture(scope="module")
def model(work_directory):
    return load_model(learn_with_encoder(work_directory, DOCUMENTS, SIMILAR_WORD_GROUPS, **OPTIONS))


def get_neighbors(model, word):
    return {
        model.lexicon.words[neighbor.word]: neighbor for neighbor in model.similar_terms.get_neighbors(word)
    }


@pytest.mark.parametrize(("word", "term"), [("rug", "carpet"), ("couch", "sofa"), ("glimmerstick", "lamp")])
def test_corpus_language_and_logged_words_expand_to_their_nearest_neighbor(model, word, term):
    assert next(iter(get_neighbors(model, word))) == term
    assert plan_expansions(model, word)[term].kind == "substitute"


def test_only_corpus_words_are_targets(model):
    assert "couch" not in get_neighbors(model, "sofa")
    assert model.similar_terms.get_neighbors("zzyzx") is None


@pytest.mark.parametrize(
    ("word", "term", "guard"),
    [
        ("cheap", "expensive", "opposite"),
        ("unsafe", "safe", "opposite"),
        ("wool", "canvas", "sibling"),
        ("ridged", "fluted", "sibling"),
        ("norvik", "halden", "name"),
    ],
)
def test_a_guarded_pair_is_never_added(model, word, term, guard):
    assert get_neighbors(model, word)[term].guard == guard
    assert term not in plan_expansions(model, word)


def test_shared_contexts_increase_confidence(model):
    same_contexts, different_contexts = (
        get_neighbors(model, "rug")["carpet"],
        get_neighbors(model, "kettle")["trout"],
    )
    assert same_contexts.cosine == pytest.approx(different_contexts.cosine, abs=0.06)
    assert same_contexts.related_log_odds > different_contexts.related_log_odds + 1


def test_reordered_rebuild_reuses_vectors_and_gives_the_same_model(model, work_directory, tmp_path):
    encoder, encoded_ids = load_encoder(str(work_directory / "encoder")), []

    def run_network(ids):
        encoded_ids.extend(ids.tolist())
        return encoder.network(ids)

    rebuild_options = {
        "choose_encoder": lambda _language: replace(encoder, network=run_network),
        "previous": get_encoder_cache(model),
    }
    rebuilt = load_model(
        learn_with_encoder(tmp_path, DOCUMENTS[::-1], SIMILAR_WORD_GROUPS, **OPTIONS, **rebuild_options)
    )
    assert rebuilt.version == model.version
    assert encoder.tokenize(["norvik"])[0] not in encoded_ids


def compute_similarity(model, *pair, **options):
    return find_similar_words(model, *pair, **options)[0]["similarity"]


def test_default_measure_combines_encoder_and_corpus_similarity(model):
    both, encoder_only, documents_only = ("rug", "carpet"), ("kettle", "trout"), ("mug", "cup")
    assert compute_similarity(model, *both) > max(
        compute_similarity(model, *pair) for pair in (encoder_only, documents_only)
    )
    assert compute_similarity(model, *encoder_only) > compute_similarity(model, *encoder_only, measure="pov")
    assert compute_similarity(model, *both) == compute_similarity(model, *reversed(both))
    assert list_available_measures(model)[:2] == ["blend", "pov"]


def test_default_measure_depends_on_pov(model):
    def compute_margin_over_guitar(pov):
        return compute_similarity(model, "bass", "trout", pov=[pov]) - compute_similarity(
            model, "bass", "guitar", pov=[pov]
        )

    assert compute_margin_over_guitar("fishing") > 0 > compute_margin_over_guitar("concert")


def test_out_of_vocabulary_word_resolves_to_its_nearest_corpus_word(model):
    assert find_similar_words(model, "Couch")[0]["term"] == "sofa"
    assert compute_similarity(model, "couch", "sofa") < compute_similarity(model, "couch", "couch") == 1
    stand_ins = [{"word": "couch", "term": "sofa"}]
    assert explain_similarity(model, ["couch"]) == explain_similarity(model, ["sofa"]) | {
        "stand_ins": stand_ins
    }


@pytest.mark.parametrize(("word", "measure"), [("couch", "pov"), ("cheap", "blend"), ("zzyzx", "blend")])
def test_unresolvable_word_raises_unknown_word_error(model, word, measure):
    with pytest.raises(UnknownWordError, match=word):
        find_similar_words(model, word, measure=measure)

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expander.errors import ExpanderError, UnknownWordError
from expander.similarity.measures import MEASURES, POV_MEASURES, find_similar_words
from expander.similarity.senses import find_senses
from tests.support.models import learn_tiny_model
from tests.support.texts import generate_catalogue_texts, generate_context_texts

WORDS = st.sampled_from(["sofa", "couch", "bass", "trout", "guitar", "table", "carpet"])
FISHING_WORDS = {
    "trout",
    "lure",
    "hooks",
    "bait",
    "reel",
    "lake",
    "floating",
    "sinking",
    "spinning",
    "weedless",
}
MUSIC_WORDS = {
    "strings",
    "pickups",
    "frets",
    "tuners",
    "band",
    "concert",
    "fretless",
    "acoustic",
    "maple",
    "vintage",
}


def find_similar_terms(model, word, **options):
    return [row["term"] for row in find_similar_words(model, word, **options)]


@given(WORDS, WORDS, st.sampled_from(MEASURES), st.sampled_from([(), ("fishing",), ("leather", "oak")]))
def test_similarity_is_symmetric_and_non_negative(dictionary_model, word, other, measure, pov):
    options = {"measure": measure, "pov": pov if measure in POV_MEASURES else ()}
    (forward,), (backward,) = (
        find_similar_words(dictionary_model, *pair, **options) for pair in ((word, other), (other, word))
    )
    assert forward["similarity"] == pytest.approx(backward["similarity"], abs=2e-4)
    # Equation 5 does not normalize across contexts, so `pov-paper` can exceed 1.
    assert 0 <= forward["similarity"] <= (1 if measure != "pov-paper" else 10)


@pytest.mark.parametrize("measure", MEASURES)
def test_neighbors_are_sorted_and_match_pairwise_scores(dictionary_model, measure):
    rows = find_similar_words(dictionary_model, "Rugs", measure=measure, top=4)
    assert len(rows) == 4
    assert "carpet" in [row["term"] for row in rows]
    assert rows == sorted(rows, key=lambda row: -row["similarity"])
    for row in rows:
        (pair_row,) = find_similar_words(dictionary_model, "rug", row["term"], measure=measure)
        assert pair_row["similarity"] == pytest.approx(row["similarity"], abs=2e-4)


def test_point_of_view_selects_the_sense(model):
    assert set(find_similar_terms(model, "bass", pov=["fishing"], top=5)) <= FISHING_WORDS
    assert set(find_similar_terms(model, "bass", pov=["guitar"], top=5)) <= MUSIC_WORDS


def test_each_sense_has_a_separate_cluster(model):
    senses = [set(sense) for sense in find_senses(model, "bass")]
    topic_matches = {(bool(sense & FISHING_WORDS), bool(sense & MUSIC_WORDS)) for sense in senses}
    assert topic_matches == {(False, True), (True, False)}


def test_propagation_relates_words_without_shared_contexts(tmp_path):
    chain = ["anchor mast keel hull", "keel hull rudder sail", "rudder sail deck cabin"]
    texts = [
        text
        for name, words in zip(("sloop", "ketch", "yawl"), chain, strict=True)
        for text in generate_context_texts([name], words)
    ]
    model = learn_tiny_model(tmp_path, generate_catalogue_texts() + texts)
    assert find_similar_words(model, "sloop", "yawl", measure="cooccur")[0]["similarity"] == 0
    assert (
        find_similar_words(model, "sloop", "yawl")[0]["similarity"]
        > find_similar_words(model, "sloop", "mug")[0]["similarity"]
    )


def test_collocation_is_a_single_term(model):
    assert "inflation" in find_similar_terms(model, "interest rates", top=3)
    assert "interest rate" in find_similar_terms(model, "inflation", top=3)
    assert not {"interest", "rate"} & set(find_similar_terms(model, "interest rate", top=50))


def test_point_of_view_ignores_stop_words_and_unknown_words(model):
    assert find_similar_words(model, "bass", pov=["the", "zebra", "fishing"]) == find_similar_words(
        model, "bass", pov=["fishing"]
    )


@pytest.mark.parametrize(
    "arguments", [{"word": "zebra"}, {"word": "the"}, {"other": "4410"}, {"pov": ["zebra"]}, {"word": ""}]
)
def test_unknown_word_raises(model, arguments):
    with pytest.raises(UnknownWordError, match="unknown"):
        find_similar_words(model, **{"word": "sofa", **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"measure": "guess"}, "pov, pov-paper, cooccur, depth, link"),
        ({"measure": "depth"}, "needs WordNet"),
        ({"measure": "cooccur", "pov": ["leather"]}, "no point of view"),
        ({"alpha": float("nan")}, "alpha"),
        ({"top": 10**9}, "top"),
    ],
)
def test_invalid_argument_is_named_in_the_error(model, arguments, message):
    with pytest.raises(ExpanderError, match=message):
        find_similar_words(model, "sofa", **arguments)

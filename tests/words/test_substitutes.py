from pathlib import Path

import pytest

from expander.errors import ExpanderError
from expander.similarity.measures import find_similar_words
from ingest.learn.abbreviations import find_abbreviations
from ingest.settings import SYSTEM_WORDNET
from tests.support.models import learn_tiny_model
from tests.support.texts import (
    generate_catalogue_texts,
    generate_context_texts,
    learn_model_with_wordnet,
    plan_expansions,
    plan_substitutes,
)
from tests.support.wordnet import write_wordnet


def is_contrast(model, query, word):
    return (
        model.lexicon.lookup_text(word).term
        in model.contrasts[model.lexicon.lookup_text(query.split()[0]).term][0]
    )


@pytest.fixture(scope="module")
def texts_without_couch():
    return [text.replace("couch", "sofa") for text in generate_catalogue_texts()]


@pytest.mark.parametrize(
    ("query", "term"),
    [
        ("theatre", "theater"),
        ("Theaters tickets", "theatre"),
        ("knife", "knives"),
        ("steel knives", "knife"),
        ("notepad", "note pad"),
        ("ruled note pad", "notepad"),
        ("T-shirt", "tshirt"),
        ("tshirt", "t shirt"),
        ("vanilla flavor", "flavour"),
        ("gray sofa", "grey"),
        ("back pack", "backpack"),
        ("lap-top", "laptop"),
    ],
)
def test_variant_is_a_substitute_without_wordnet(model, query, term):
    assert plan_substitutes(model, query) == {term: "variant"}


def test_abbreviation_is_a_substitute_in_both_directions(model):
    assert plan_substitutes(model, "CT scanner") == {"computed tomography": "abbreviation"}
    expansion = plan_expansions(model, "fast computed tomography scanner")["ct"]
    assert (expansion.source, expansion.start_index, expansion.end_index) == ("computed tomography", 1, 3)


def test_point_of_view_disambiguates_an_abbreviation(tmp_path):
    texts = [
        *generate_context_texts(
            ["MS", "multiple sclerosis"], "lesions relapse myelin fatigue neurologist remission"
        ),
        *generate_context_texts(
            ["MS", "mass spectrometry"], "ions peptides analyser spectra fragments isotopes"
        ),
        *(
            f"Multiple sclerosis (MS) {word}. Mass spectrometry (MS)."
            for word in ("lesions", "relapse", "myelin")
        ),
    ]
    model = learn_tiny_model(tmp_path, generate_catalogue_texts() + texts)
    assert set(plan_substitutes(model, "ms relapse")) == {"multiple sclerosis"}
    assert set(plan_substitutes(model, "ms", "peptides")) == {"mass spectrometry"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We used computed tomography (CT).", ("ct", "computed tomography")),
        ("Use CT (computed tomography) here.", ("ct", "computed tomography")),
        ("a power of attorney (POA), signed", ("poa", "power of attorney")),
        ("the Food and Drug Administration (FDA)", ("fda", "food and drug administration")),
        ("an electrocardiogram (ECG)", ("ecg", "electrocardiogram")),
        ("light-emitting diodes (LEDs)", ("leds", "light emitting diodes")),
        ("shipped by pallet and rail in sacks (Paris)", None),
        ("the large table (oak)", None),
        ("a cheap kettle (KX4410)", None),
        ("ideas, tools (IT)", None),
    ],
)
def test_abbreviations_are_extracted_from_parentheses(text, expected):
    assert list(find_abbreviations([text])) == ([expected] if expected else [])


def test_common_word_is_not_treated_as_a_rare_abbreviation(tmp_path):
    model = learn_tiny_model(
        tmp_path, [*generate_catalogue_texts(), "The Riverside Users Group (RUG) meets on Sundays."]
    )
    assert plan_substitutes(model, "rug") == {}


def test_similarity_alone_does_not_create_a_substitute(model):
    assert find_similar_words(model, "rug", top=1)[0]["term"] == "carpet"
    assert plan_substitutes(model, "rug") == {}


def test_wordnet_synonym_requires_corpus_similarity(dictionary_model, tmp_path):
    assert plan_substitutes(dictionary_model, "leather sofas") == {"couch": "wordnet"}
    assert ("rug", "carpet", "wordnet") in {pair[:3] for pair in dictionary_model.substitutes}
    nautical_texts = generate_context_texts(["settee"], "rigging lateen sail vessel galley mediterranean")
    assert "settee" not in plan_substitutes(
        learn_model_with_wordnet(tmp_path, generate_catalogue_texts() + nautical_texts), "sofa"
    )


def test_word_in_a_collocation_is_not_substituted(tmp_path):
    idiom_texts = [
        f"A couch potato {verb} {letter}." for verb in ("likes", "needs", "wants") for letter in "abcdefgh"
    ]
    model = learn_model_with_wordnet(tmp_path, generate_catalogue_texts() + idiom_texts)
    assert "sofa" in plan_substitutes(model, "velvet couch")
    assert "sofa" not in plan_substitutes(model, "couch potato")


def test_out_of_vocabulary_word_gets_a_wordnet_synonym(tmp_path, texts_without_couch):
    model = learn_model_with_wordnet(tmp_path, texts_without_couch)
    for query in ("couch", "leather couches", "red settee"):
        assert plan_substitutes(model, query) == {"sofa": "wordnet"}
    assert set(plan_substitutes(model, "quiet ice box")) == {"fridge", "refrigerator"}


def test_real_word_typo_gets_no_out_of_context_synonym(dictionary_model):
    assert plan_substitutes(dictionary_model, "desert novel") == {"wasteland": "wordnet"}
    assert plan_substitutes(dictionary_model, "desert spoon") == {}


def test_background_corpus_provides_substitutes_for_unknown_words(tmp_path, texts_without_couch):
    model = learn_tiny_model(tmp_path, texts_without_couch, background=generate_catalogue_texts())
    assert plan_substitutes(model, "leather couch") == {"sofa": "background"}
    assert "couch" not in plan_expansions(model, "sofa")


def test_wordnet_is_used_only_for_english(tmp_path):
    german = generate_context_texts(["sofa", "couch"], "gepolstert leder kissen armlehnen wohnzimmer federn")
    assert learn_tiny_model(tmp_path, german, wordnet=write_wordnet(tmp_path / "wordnet")).wordnet is None


def test_malformed_wordnet_raises(tmp_path):
    (tmp_path / "data.noun").write_text("not a synset")
    with pytest.raises(ExpanderError, match="does not hold WordNet"):
        learn_tiny_model(tmp_path, ["a sofa"], wordnet=tmp_path)


@pytest.mark.system("wordnet")
def test_system_wordnet_is_loaded(tmp_path, texts_without_couch):
    model = learn_tiny_model(tmp_path, texts_without_couch, wordnet=Path(SYSTEM_WORDNET))
    assert plan_substitutes(model, "leather couch") == {"sofa": "wordnet"}
    assert plan_substitutes(model, "rucksack") == {"backpack": "wordnet"}


@pytest.mark.parametrize(
    ("query", "opposite"), [("raise pressure", "lower"), ("linen sheets", "satin"), ("red mug", "blue")]
)
def test_contrasting_word_is_not_added(model, query, opposite):
    assert is_contrast(model, query, opposite)
    assert opposite not in plan_expansions(model, query)


def test_wordnet_antonyms_are_contrasts(model, dictionary_model):
    assert not is_contrast(model, "ebb", "flood")
    assert is_contrast(dictionary_model, "ebb", "flood")


def test_product_code_gets_no_learned_expansion(model):
    assert plan_expansions(model, "KX-4410") == {}
    assert not [term for term in plan_expansions(model, "handset KX-4410") if "44" in term]

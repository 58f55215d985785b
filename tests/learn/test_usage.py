"""Tests of the detection of language, names, units and analyzer properties."""

import pytest

from ingest.learn.language import detect_language
from tests.support.building import BuildEnvironment
from tests.support.models import learn_tiny_model


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("steel door white light kitchen with black wood", "en"),
        ("tür weiß küche mit holz für stahl lampe", "de"),
        ("porte blanche cuisine avec bois pour acier", "fr"),
        ("東京 会社 学校 時間 電車", "ja"),
        ("qzx xqv zzkq 4410", ""),
    ],
)
def test_language_is_detected_from_common_words(text, code):
    assert detect_language(text.split()).code == code


def test_zipf_values_follow_word_frequency():
    get_zipf = detect_language(["the", "door"]).get_zipf
    assert get_zipf("the") > 7 > get_zipf("door") > get_zipf("faucet") > get_zipf("fuacet") == 0


def test_units_are_the_words_that_follow_numbers(tmp_path):
    titles = [f"board {size} in. x {size + 2} in. x 8 ft. of pine" for size in range(2, 30)]
    usage = learn_tiny_model(tmp_path, [*titles, *(f"pail {size} gal. of paint" for size in range(5))]).usage
    assert usage.units == ["in", "ft", "gal"]
    assert usage.dimension_units == ["in"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("we then met Norvik at gate {} of the old mill", {"norvik"}),
        ("Norvik Gate Mill {}", {"norvik"}),
        ("Gate Norvik Mill {}", set()),
    ],
)
def test_names_are_capitalized_in_prose_or_start_titles(tmp_path, text, names):
    model = learn_tiny_model(tmp_path, [text.format(letter) for letter in "bcdefghijk"])
    is_name = model.usage.is_name
    assert {word for word in ("norvik", "gate", "mill") if is_name[model.lexicon.words.find(word)]} == names


def test_each_search_analyzer_is_described(engine, engine_url, index, tmp_path):
    analysis = {
        "filter": {
            "french": {"type": "stemmer", "language": "light_french"},
            "starts": {"type": "edge_ngram", "min_gram": 2, "max_gram": 9},
        },
        "analyzer": {
            "spaces": {"tokenizer": "whitespace", "filter": ["lowercase"]},
            "folded": {"tokenizer": "standard", "filter": ["lowercase", "asciifolding", "french"]},
            "starts": {"tokenizer": "standard", "filter": ["lowercase", "starts"]},
            "pairs": {"tokenizer": "standard", "filter": ["lowercase", "shingle"]},
        },
    }
    names = ["english", *analysis["analyzer"]]
    fields = {name: {"type": "text", "analyzer": name} for name in names}
    environment = BuildEnvironment(engine, engine_url, index, tmp_path)
    environment.create_index(
        [dict.fromkeys(names, "the sofa")], {"properties": fields}, settings={"analysis": analysis}
    )
    environment.build()
    analyzers = environment.model_store.load_model().analyzers

    def collect_truthy_values(attribute):
        return {name: value for name in names if (value := getattr(analyzers[name], attribute))}

    assert collect_truthy_values("stemmer") == {"english": "porter", "folded": "french"}
    assert collect_truthy_values("whole_words") == {"starts": "standard"}
    assert set(collect_truthy_values("keeps_symbols")) == {"spaces"}
    assert set(collect_truthy_values("is_wordwise")) == {"english", "spaces", "folded"}
    assert "folded" in collect_truthy_values("folds_accents").keys() - {"english"}
    assert [name for name in names if analyzers[name].drops_all_tokens("the")] == ["english"]

import random

import pytest
import spacy
from spacy.language import Language

from expander.errors import ExpanderError
from expander.model.roles import SIDE_NAMES
from ingest.learn.budgets import Budgets
from tests.support.models import learn_tiny_model
from tests.support.texts import generate_catalogue_texts, learn_model_with_wordnet


def get_side_names(model, word, other):
    sides, _ = model.roles.get_sides_between(model.get_node(word), model.get_node(other))
    return {SIDE_NAMES[side] for side in sides}


@pytest.mark.parametrize(
    ("sentence", "word", "other", "side"),
    [
        ("Oak table", "table", "oak", "modifier"),
        ("Oak table", "oak", "table", "modified"),
        ("Polish the old table", "table", "polish", "done to it"),
        ("Dogs can swim", "dogs", "swim", "done by it"),
        ("Snow is very cold", "snow", "cold", "predicate"),
        ("Birds have wings", "birds", "wings", "part"),
        ("Boats on the water", "boats", "water", "after on"),
        ("Pike, perch and trout", "pike", "perch", "listed with"),
        ("Fish, such as pike, perch and trout", "trout", "fish", "hypernym"),
        ("Pike and other fish", "pike", "fish", "hypernym"),
        ("Yesterday, trout", "yesterday", "trout", None),
        ("Pike. Trout", "pike", "trout", None),
    ],
)
def test_surface_patterns_assign_roles(tmp_path, sentence, word, other, side):
    model = learn_tiny_model(
        tmp_path, [f"{sentence}.", f"{word}. {other}. {'. '.join(sentence.split())}. " * 3]
    )
    assert get_side_names(model, word, other) == ({side} if side else set())


@Language.component("mark_second_word_as_verb", assigns=["token.dep", "token.head"])
def mark_second_word_as_verb(document):
    if len(document) >= 3:
        for token, label in zip(document, ("nsubj", "ROOT", "dobj", *["dep"] * len(document)), strict=False):
            token.head, token.dep_ = document[1], label
    return document


@pytest.fixture
def pipeline(tmp_path):
    parser = spacy.blank("en")
    parser.add_pipe("mark_second_word_as_verb")
    parser.to_disk(tmp_path / "pipeline")
    return str(tmp_path / "pipeline")


def test_dependency_parser_assigns_roles(tmp_path, pipeline):
    texts = [f"Students eat apples and pears {adverb}" for adverb in ("daily", "raw", "slowly")]
    model = learn_tiny_model(tmp_path, texts, parser=pipeline)
    assert get_side_names(model, "students", "eat") == {"done by it"}
    assert get_side_names(model, "apples", "eat") == {"done to it"}
    assert get_side_names(model, "apples", "pears") == {"listed with"}


def test_invalid_parser_pipeline_raises(tmp_path):
    spacy.blank("en").to_disk(tmp_path / "blank")
    for name, message in (
        (str(tmp_path / "blank"), "no dependency parser"),
        ("no_such_pipeline", "cannot load"),
    ):
        with pytest.raises(ExpanderError, match=message):
            learn_tiny_model(tmp_path, ["a sofa"], parser=name)


@pytest.mark.parametrize("use_parser", [False, True])
def test_model_is_independent_of_document_order_and_chunk_size(tmp_path, texts, pipeline, use_parser):
    versions = set()
    for chunk_characters in (20_000, 10**7):
        (directory := tmp_path / str(chunk_characters)).mkdir()
        budgets = Budgets(chunk_characters=chunk_characters, parsed_characters=10_000)
        shuffled = random.Random(chunk_characters).sample(texts, len(texts))
        options = {
            "budgets": budgets,
            "background": generate_catalogue_texts()[:200],
            "parser": pipeline if use_parser else None,
        }
        versions.add(learn_model_with_wordnet(directory, shuffled, **options).version)
    assert len(versions) == 1

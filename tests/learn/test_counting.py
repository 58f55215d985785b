"""Tests of a build's counts against naive reference implementations."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expander.analysis.tokenizer import tokenize
from expander.errors import ExpanderError
from ingest.learn.budgets import Budgets
from ingest.learn.chunks import SENTENCE_END, SEPARATOR, TextBatch, tokenize_batch
from ingest.learn.counting import count_pairs, select_top_per_row
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_tiny_model


@given(st.lists(st.text(st.sampled_from("ab É1.,'’-\n\t\x00日本のカ") | st.characters()), min_size=1))
def test_batch_tokenizer_matches_query_tokenizer(texts):
    chunk = tokenize_batch(TextBatch(texts, 1, is_background=False))[0]
    words = chunk.vocabulary.to_pylist()
    tokens_by_text = np.split(chunk.tokens, chunk.lengths.ravel().cumsum()[:-1])
    actual = [
        [words[token] for token in text if words[token] not in (SENTENCE_END, SEPARATOR)]
        for text in tokens_by_text
    ]
    assert actual == [tokenize(text) for text in texts]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6))), st.sampled_from([7, 2**30]))
def test_pairs_are_counted_exactly(pairs, width):
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    assert dict(count_pairs(rows, columns, (5, width)).todok()) == Counter(pairs)


@given(st.lists(st.lists(st.integers(0, 5), max_size=8), max_size=5), st.integers(1, 4))
def test_select_top_per_row_matches_stable_sort(rows, count):
    starts = np.cumsum([0, *map(len, rows)])
    mask = select_top_per_row(starts, np.array([score for row in rows for score in row]), count)
    for row, start in zip(rows, starts, strict=False):
        expected = sorted(range(len(row)), key=lambda index, row=row: -row[index])[:count]
        assert np.flatnonzero(mask[start : start + len(row)]).tolist() == sorted(expected)


_TEXTS = st.lists(st.sampled_from(["sofa", "Sofas", "oak", "the", "lamp.", "KX-1"]), max_size=6).map(" ".join)


@settings(max_examples=25)
@given(st.lists(st.fixed_dictionaries({"title": _TEXTS, "text": _TEXTS}), min_size=1, max_size=8))
def test_document_frequencies_are_counted_per_field(tmp_path, documents):
    model = learn_tiny_model(tmp_path, documents, background=["sofa"])
    for word in ("sofa", "oak", "lamp"):
        for field in ("title", "text"):
            assert model.get_document_frequency(field, word) == sum(
                word in document[field].lower() for document in documents
            )
        assert model.get_document_frequency(None, word) == sum(
            word in str(document).lower() for document in documents
        )


@pytest.mark.parametrize("budget", [{}, {"sampled_tokens": 9_000, "passages": 200}])
def test_model_is_independent_of_document_order_and_chunk_size(tmp_path, budget):
    products = generate_catalogue(600) * 2
    shuffled = random.Random(0).sample(products, len(products))
    single_chunk = learn_tiny_model(tmp_path, products, budgets=Budgets(**budget))
    many_chunks = learn_tiny_model(tmp_path, shuffled, budgets=Budgets(**budget, chunk_characters=7_000))
    assert single_chunk.version == many_chunks.version


def test_budgets_limit_model_size_but_not_document_frequencies(tmp_path):
    products = generate_catalogue()
    budgets = Budgets(words=120, phrases=5, nodes=60, passages=300, words_per_passage=4, passages_per_term=10)
    model = learn_tiny_model(tmp_path, products, budgets=budgets)
    assert len(model.lexicon.words) <= 125
    assert len(model.vectors) == 60
    assert model.passages.passage_count == pytest.approx(300, rel=0.2)
    assert np.diff(model.passages.term_vectors.starts).max() == 4
    assert np.diff(model.passages.postings.starts).max() == 10
    assert model.get_document_frequency("title", "kettle") == sum(
        "kettle" in product["title"] for product in products
    )


@pytest.mark.parametrize("separator", [". ", " "])
def test_long_document_is_split_into_passages_with_or_without_punctuation(tmp_path, separator):
    rng = random.Random(0)
    topics = [[f"{topic}{letter}" for letter in "abcdefghijklmnop"] for topic in ("fish", "drum")]
    text = separator.join(" ".join(rng.sample(words, 9)) for words in topics for _ in range(200))
    model = learn_tiny_model(tmp_path, [text])
    fish, drum = (
        set(model.passages.postings[model.lexicon.lookup_text(word).term][0]) for word in ("fisha", "druma")
    )
    assert len(fish) >= 4
    assert len(fish & drum) <= 1


def test_duplicate_and_near_duplicate_documents_count_once_in_passages(tmp_path):
    story = "The lighthouse keeper polished his enormous lantern before every stormy winter night."
    model = learn_tiny_model(
        tmp_path, [f"{story} Edition {number}." for number in range(8)] + ["Harbour ferry"] * 8
    )
    for word in ("lantern", "ferry"):
        assert model.passages.frequencies[model.lexicon.lookup_text(word).term] == 1
        assert model.get_document_frequency("text", word) == 8


def test_empty_corpus_raises_an_error(tmp_path):
    with pytest.raises(ExpanderError, match="no documents to learn from"):
        learn_tiny_model(tmp_path, [])


@pytest.mark.parametrize("texts", [[""], ["the of"], ["12 34"], ["x" * 5000], ["\ud800 sofa"]])
def test_degenerate_text_gives_a_model_marked_too_small(tmp_path, texts):
    assert learn_tiny_model(tmp_path, texts).metadata.too_small

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest.learn.chunks import TextBatch, tokenize_batch
from ingest.learn.vocabulary import WordCounter


@pytest.mark.parametrize("capacity", [4, 1000])
@settings(max_examples=25)
@given(st.lists(st.lists(st.text("abcé", min_size=1, max_size=2), min_size=1), min_size=1))
def test_most_common_words_are_exact_at_any_capacity(tmp_path_factory, capacity, chunks):
    counter = WordCounter(capacity, tmp_path_factory.mktemp("spill") / "words")
    for words in chunks:
        counter.add(tokenize_batch(TextBatch([" ".join(words)], 1, is_background=False))[0])
    expected_counts = Counter(word for words in chunks for word in words)
    words, counts = counter.get_most_common(3)
    assert (
        list(zip(words, counts, strict=True))
        == sorted(expected_counts.items(), key=lambda item: (-item[1], item[0]))[:3]
    )

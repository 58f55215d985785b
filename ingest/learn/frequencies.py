"""The second pass, which counts document frequencies, passage frequencies and word bigrams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from expander.model.arrays import Array
from expander.model.lexicon import NO_ID
from ingest.learn.counting import SparseAccumulator, count_pairs
from ingest.learn.sampling import (
    SampledChunk,
    build_token_stream,
    find_adjacent_terms,
    lookup_by_word,
    map_tokens_to_word_ids,
)
from ingest.learn.usage import PositionCounts, count_positions

# Bigrams are counted only among this many of the most common words.
MAX_BIGRAM_WORDS = 40_000


@dataclass(frozen=True, slots=True)
class FieldAnalysis:
    """The source indices that one or more fields contain, and their analyzer's term for each word."""

    sources: tuple[int, ...]
    word_term: Array


@dataclass(frozen=True, slots=True)
class Frequencies:
    # By field analysis: the number of documents with each term, and with any term.
    document_frequencies: Array
    document_counts: Array
    # These three cover the sampled sentences only.
    word_counts: Array
    passage_frequencies: Array
    passage_count: int
    positions: PositionCounts

    def add(self, other: Self) -> Frequencies:
        return Frequencies(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


def find_numeric_words(vocabulary: pa.Array) -> Array:
    """Return 1 for each word of `vocabulary` that is a number, and 0 for the others."""
    is_number: Array = pc.match_substring_regex(vocabulary, r"^\d[\d.,]*$").to_numpy(zero_copy_only=False)
    return is_number.astype(np.int8)


def count_frequencies(
    sampled: SampledChunk,
    *,
    vocabulary: pa.Array,
    content_term: Array,
    is_number: Array,
    analyses: Sequence[FieldAnalysis],
) -> tuple[Frequencies, sparse.csr_array]:
    """Return the chunk's frequencies, and its bigram counts by first and second word id."""
    chunk, vocabulary_size = sampled.chunk, len(vocabulary)
    words = map_tokens_to_word_ids(sampled, vocabulary)
    document_frequencies = np.zeros((len(analyses), vocabulary_size), np.int64)
    document_counts = np.zeros(len(analyses), np.int64)
    stream = build_token_stream(sampled, words)
    terms = lookup_by_word(content_term, stream.words)
    passage_frequencies, passage_count = np.zeros(vocabulary_size, np.int64), 0
    if not chunk.is_background:
        lengths = chunk.lengths
        is_word = words >= 0
        token_texts = np.arange(lengths.size, dtype=np.int32).repeat(lengths.ravel())
        text_words = count_pairs(
            token_texts[is_word], words[is_word], (lengths.size, vocabulary_size)
        ).tocoo()
        documents, sources = np.divmod(text_words.row, lengths.shape[1])
        for row, analysis in enumerate(analyses):
            field_terms = np.where(
                np.isin(sources, analysis.sources), analysis.word_term[text_words.col], NO_ID
            )
            document_frequencies[row], document_counts[row] = _count_rows_per_term(
                documents, field_terms, (len(lengths), vocabulary_size)
            )
        passage_frequencies, passage_count = _count_rows_per_term(
            stream.passages, terms, (len(stream.passage_hashes), vocabulary_size)
        )
    bigram_starts = find_adjacent_terms(np.where(stream.words < MAX_BIGRAM_WORDS, terms, NO_ID))
    frequencies = Frequencies(
        document_frequencies,
        document_counts,
        np.bincount(stream.words[stream.words >= 0], minlength=vocabulary_size),
        passage_frequencies,
        passage_count,
        count_positions(chunk, words, is_number, pc.index(vocabulary, "x").as_py()),
    )
    return frequencies, count_pairs(
        stream.words[bigram_starts], stream.words[bigram_starts + 1], (MAX_BIGRAM_WORDS, MAX_BIGRAM_WORDS)
    )


def sum_frequencies(
    results: Iterator[tuple[Frequencies, sparse.csr_array]],
) -> tuple[Frequencies, sparse.csr_array]:
    """Sum the `results` of `count_frequencies`. There must be at least one."""
    total, bigram_counts = next(results)
    bigram_total = SparseAccumulator()
    bigram_total.add(bigram_counts)
    for frequencies, bigram_counts in results:
        total = total.add(frequencies)
        bigram_total.add(bigram_counts)
    return total, bigram_total.pop_sum()


def _count_rows_per_term(rows: Array, terms: Array, shape: tuple[int, int]) -> tuple[Array, int]:
    """Return the number of distinct `rows` (documents or passages) with each term, and with any term."""
    counts = count_pairs(rows[terms != NO_ID], terms[terms != NO_ID], shape)
    return np.bincount(counts.indices, minlength=shape[1]), int(np.count_nonzero(np.diff(counts.indptr)))

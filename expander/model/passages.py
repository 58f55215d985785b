"""An inverted index and term vectors over sampled passages, and the BM25 formulas that weight them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from expander.model.arrays import Array, PackedRows
from expander.model.jit import Bytes, Float64s, Int32s, Int64s, JitFunction

BM25_K1 = 1.2
BM25_B = 0.75
# The stored value of an impact or a term-vector weight of 1.
MAX_IMPACT = 255
# Passages scored per block, so that the score accumulators fit in the CPU cache. Must be a power of two.
_BLOCK_SIZE = 8_192


def compute_bm25_tf(counts: Array, relative_lengths: Array) -> Array:
    """Return BM25's term frequency component, in [0, 1]. `relative_lengths` is length / mean length."""
    saturated: Array = counts / (counts + BM25_K1 * (1 - BM25_B + BM25_B * relative_lengths))
    return saturated


def quantize_to_uint8(fractions: Array) -> Array:
    """Map values in [0, 1] to integers from 0 to 255."""
    quantized: Array = np.rint(fractions * np.float32(255)).astype(np.uint8)
    return quantized


def compute_idf_odds(frequency: Any, document_count: Any) -> Any:
    """Return the ratio whose `log1p` is Lucene's BM25 IDF. Accepts scalars or arrays."""
    return (document_count - frequency + 0.5) / (frequency + 0.5)


def compute_idf(frequencies: Array, document_count: Array | int) -> Array:
    """Return Lucene's BM25 IDF for each document frequency."""
    idf: Array = np.log1p(compute_idf_odds(frequencies, document_count)).astype(np.float32)
    return idf


@dataclass(frozen=True)
class Passages:
    """The passage index. A term's impact in a passage is its BM25 term frequency component there."""

    # For each term: the passages in which its impact is highest, with that impact quantized to 0-255.
    postings: PackedRows
    # For each passage: the IDs of its top words, with their weights (a unit vector) quantized to 0-255.
    term_vectors: PackedRows
    # For each term: the number of passages that contain it.
    frequencies: Array
    # For each term: its mean count in the passages that contain it.
    burstiness: Array
    # For each term: whether it occurs almost only in one collocation, like "angeles".
    is_bound: Array

    @cached_property
    def idf(self) -> Array:
        """The IDF of each term over passages."""
        return compute_idf(self.frequencies, self.passage_count)

    @property
    def passage_count(self) -> int:
        return len(self.term_vectors.starts) - 1

    def search(
        self, terms: Array, weights: Array, count: int, required_groups: Sequence[Collection[int]] = ()
    ) -> tuple[Array, Array]:
        """Return the IDs and scores of the top `count` passages, in descending order of score.

        The score is the sum of the quantized impacts of `terms`, multiplied by `weights`. A passage must
        contain at least one term from each of `required_groups`.
        """
        group_masks = np.zeros(len(terms), np.uint8)
        for bit, group in enumerate(required_groups):
            group_masks[[term in group for term in terms.tolist()]] |= 1 << bit
        return _search_postings.run(
            self.postings.starts,
            self.postings.entries,
            terms,
            weights,
            group_masks,
            (1 << len(required_groups)) - 1,
            self.passage_count,
            count,
        )

    def get_impacts(self, term: int, passages: Array) -> Array:
        """Return the impact of `term` in each of `passages`, in [0, 1]. It is 0 where there is no posting."""
        start, end = self.postings.starts[term : term + 2].tolist()
        if start == end:
            return np.zeros(len(passages), np.float32)
        offsets = start + self.postings.entries[start : end - 1].searchsorted(passages.astype(np.int32) << 8)
        posting_passages, quantized_impacts = self.postings.get_entries(offsets)
        impacts: Array = quantized_impacts * (posting_passages == passages) * np.float32(1 / 255)
        return impacts


@JitFunction
def _search_postings(
    starts: Int32s,
    entries: Int32s,
    terms: Int64s,
    weights: Float64s,
    group_masks: Bytes,
    required_mask: int,
    passage_count: int,
    count: int,
) -> tuple[Array, Array]:
    """Run a term-at-a-time top-k search, one block of passages at a time. See `Passages.search`.

    `group_masks` has, for each term, one bit per required group that contains it.
    """
    top_passages, top_scores, insert_count = np.zeros(count, np.int64), np.zeros(count), 0
    block_scores, block_masks = np.zeros(_BLOCK_SIZE), np.zeros(_BLOCK_SIZE, np.uint8)
    candidates, cursors = np.zeros(_BLOCK_SIZE, np.int32), np.zeros(len(terms), np.int64)
    for block_start in range(0, passage_count, _BLOCK_SIZE):
        threshold, candidate_count = top_scores[-1], 0
        for index in range(len(terms)):
            weight, group_mask, read_count = weights[index], group_masks[index], 0
            for entry in entries[starts[terms[index]] + cursors[index] : starts[terms[index] + 1]]:
                if entry >> 8 >= block_start + _BLOCK_SIZE:
                    break
                passage, read_count = entry >> 8 & (_BLOCK_SIZE - 1), read_count + 1
                previous_score = block_scores[passage]
                block_scores[passage] = previous_score + weight * float(entry & 255)
                block_masks[passage] |= group_mask
                if previous_score <= threshold < block_scores[passage]:
                    candidates[candidate_count] = passage
                    candidate_count += 1
            cursors[index] += read_count
        for passage in candidates[:candidate_count]:
            if block_scores[passage] > top_scores[-1] and block_masks[passage] == required_mask:
                rank, insert_count = count - 1, insert_count + 1
                while rank and top_scores[rank - 1] < block_scores[passage]:
                    top_passages[rank], top_scores[rank] = top_passages[rank - 1], top_scores[rank - 1]
                    rank -= 1
                top_passages[rank], top_scores[rank] = block_start + passage, block_scores[passage]
        block_scores[:] = 0
        block_masks[:] = 0
    return top_passages[:insert_count], top_scores[:insert_count]

"""Scores a candidate term by its passage co-occurrence with the POV: `pov`, or else the other query words."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from expander.expand.query import QueryWord
from expander.model.arrays import Array
from expander.model.jit import Bytes, Int32s, Int64s, JitFunction
from expander.model.schema import Model

# Only the rarest POV terms are used. Each takes one bit of a per-passage bitmask.
MAX_POV_TERMS = 4
# Postings are ordered by passage hash, so a prefix of them is a random sample.
MAX_SAMPLED_PASSAGES = 1_024
# Pseudo-count that smooths the source's co-occurrence rate towards the chance rate.
SMOOTHING_COUNT = 3
POV_MISMATCH_REASON = "the documents do not use it with the point of view"


class PovScore(NamedTuple):
    # Fraction of the POV terms that co-occur with the candidate at least once. None without POV terms.
    coverage: float | None
    # Mean log ratio of the candidate's co-occurrence rate to its source's rate, and to the chance rate.
    log_ratio_to_source: float = 0.0
    log_ratio_to_chance: float = 0.0
    # The lowest number of sampled passages in which the candidate occurs with one POV term.
    min_count: int = 0


class PovScorer:
    def __init__(self, model: Model, words: Sequence[QueryWord], pov_words: Sequence[QueryWord]) -> None:
        self._postings, self._passage_count = model.passages.postings, model.passages.passage_count
        # Explicit POV words get index -1, so that they apply to every query word.
        indexed_words = [(-1, word) for word in pov_words] or enumerate(words)
        terms = [(index, word.entries[-1].term) for index, word in indexed_words if word.entries]
        # (posting count, word index, term ID), rarest first.
        pov_terms = [(self._postings.get_row_length(term), index, term) for index, term in terms]
        self._pov_terms = sorted([pov_term for pov_term in pov_terms if pov_term[0]])[:MAX_POV_TERMS]
        self._bitmasks: Array | None = None

    def score_terms(
        self, start: int, end: int, source_term: int | None, terms: Sequence[int]
    ) -> list[PovScore]:
        """Score each of `terms` as a replacement for `words[start:end]`, whose term ID is `source_term`."""
        chance_rates = {
            bit: posting_count / self._passage_count
            for bit, (posting_count, index, _) in enumerate(self._pov_terms)
            if not start <= index < end
        }
        if not (chance_rates and terms):
            return [PovScore(None)] * len(terms)
        counts_by_term = self._count_cooccurrences(terms if source_term is None else [*terms, source_term])
        source_rates = chance_rates
        if source_term is not None:
            counts = counts_by_term.pop()
            source_rates = {
                bit: (counts[bit] + SMOOTHING_COUNT * chance_rate) / (counts[-1] + SMOOTHING_COUNT)
                for bit, chance_rate in chance_rates.items()
            }
        scores, pov_term_count = [], len(chance_rates)
        for counts in counts_by_term:
            covered_count, source_sum, chance_sum = 0, 0.0, 0.0
            for bit, chance_rate in chance_rates.items():
                covered_count += counts[bit] > 0
                source_sum += math.log((counts[bit] + 1) / (counts[-1] * source_rates[bit] + 1))
                chance_sum += math.log((counts[bit] + 1) / (counts[-1] * chance_rate + 1))
            scores.append(
                PovScore(
                    covered_count / pov_term_count,
                    source_sum / pov_term_count,
                    chance_sum / pov_term_count,
                    min([counts[bit] for bit in chance_rates]),
                )
            )
        return scores

    def _count_cooccurrences(self, terms: Sequence[int]) -> list[list[int]]:
        starts, entries = self._postings.starts, self._postings.entries
        if self._bitmasks is None:
            pov_terms = np.array([term for _, _, term in self._pov_terms])
            self._bitmasks = _build_bitmasks.run(starts, entries, pov_terms, self._passage_count)
        counts: list[list[int]] = _count_bits.run(starts, entries, np.array(terms), self._bitmasks).tolist()
        return counts


@JitFunction
def _build_bitmasks(starts: Int32s, entries: Int32s, pov_terms: Int64s, passage_count: int) -> Array:
    """Return one bitmask per passage. Bit i is set if the passage contains `pov_terms[i]`."""
    bitmasks = np.zeros(passage_count, np.uint8)
    for bit in range(len(pov_terms)):
        for entry in entries[starts[pov_terms[bit]] : starts[pov_terms[bit] + 1]]:
            bitmasks[entry >> 8] |= 1 << bit
    return bitmasks


@JitFunction
def _count_bits(starts: Int32s, entries: Int32s, terms: Int64s, bitmasks: Bytes) -> Array:
    """Return one row per term: the number of its sampled passages with each bit set, then the sample size."""
    counts = np.zeros((len(terms), MAX_POV_TERMS + 1), np.int64)
    for index in range(len(terms)):
        sample = entries[starts[terms[index]] : starts[terms[index] + 1]][:MAX_SAMPLED_PASSAGES]
        counts[index, MAX_POV_TERMS] = len(sample)
        for entry in sample:
            bitmask = bitmasks[entry >> 8]
            if bitmask:
                for bit in range(MAX_POV_TERMS):
                    counts[index, bit] += bitmask >> bit & 1
    return counts

"""Fits a few non-negative term weights, so that the terms' BM25 scores reproduce given passage scores."""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np

from expander.model.arrays import Array
from expander.model.jit import Float64s, Int32s, Int64s, JitFunction
from expander.model.passages import MAX_IMPACT
from expander.model.schema import Model

# A term's ridge penalty is this times its squared IDF.
RIDGE_PENALTY = 0.007
# It is multiplied by (TYPICAL_COHERENCE / coherence) ** COHERENCE_EXPONENT, up to MAX_COHERENCE.
TYPICAL_COHERENCE, MAX_COHERENCE, COHERENCE_EXPONENT = 0.1, 0.2, 0.7
# A term with a lower coherence is filler, such as "provides", and is never selected.
MIN_COHERENCE = 0.015
# A term must be this many times as frequent in the passages as in the corpus. Colors, for example, are not.
MIN_LIFT = 2.0
# A term must occur in two passages, unless there are fewer passages than this.
MIN_PASSAGES_FOR_SHARED_TERMS = 20
# BM25's term frequency component for a typical occurrence. It relates TF-IDF weights to BM25 scores.
TYPICAL_BM25_TF = 0.5
# The share of a feedback passage's cosine with itself that is not counted.
SELF_SIMILARITY_DISCOUNT = 0.5
STEPS_PER_TERM = 2


class TermMatrix(NamedTuple):
    """The unit TF-IDF vectors of some passages, as entries sorted by row. Each column is one term."""

    rows: Array
    columns: Array
    values: Array
    # By column: the word ID of the term's spelling in the first passage that has it, its term ID and IDF.
    word_ids: Array
    terms: Array
    idf: Array
    # By column: the ridge penalty, or 0 for a term that must not be selected.
    penalties: Array

    @classmethod
    def from_passages(cls, model: Model, passage_ids: Array, *, allows_names: bool) -> Self:
        vectors, word_terms = model.passages.term_vectors, model.lexicon.word_term
        rows, columns, values, word_ids = _gather_entries.run(
            vectors.starts, vectors.entries, word_terms, passage_ids
        )
        terms = word_terms[word_ids]
        idf = model.passages.idf[terms].astype(np.float64)
        lifts = np.bincount(columns) * model.passages.passage_count / model.passages.frequencies[terms]
        penalties = RIDGE_PENALTY * idf**2 * (lifts >= MIN_LIFT * len(passage_ids))
        if not allows_names:
            penalties[model.usage.is_name[word_ids]] = 0
        if model.semantics:
            coherence = model.semantics.coherence[terms].astype(np.float64)
            factors = (TYPICAL_COHERENCE / coherence.clip(MIN_COHERENCE, MAX_COHERENCE)) ** COHERENCE_EXPONENT
            penalties *= factors * (coherence >= MIN_COHERENCE)
        return cls(rows, columns, values, word_ids, terms, idf, penalties)

    def compute_centroid_cosines(self, row_weights: Array) -> Array:
        """Return each row's cosine with the weighted centroid of the rows."""
        centroid = np.bincount(self.columns, row_weights[self.rows] * self.values)
        products = np.bincount(self.rows, centroid[self.columns] * self.values, len(row_weights))
        norm = max(float(np.sqrt((centroid * centroid).sum())), 1e-9)
        cosines: Array = (products - SELF_SIMILARITY_DISCOUNT * row_weights) / norm
        return cosines

    def fit(
        self, targets: Array, row_weights: Array, excluded_terms: Collection[int], max_terms: int
    ) -> tuple[Array, Array]:
        """Return the word IDs and the positive weights of at most `max_terms` terms.

        They minimize the weighted squared error between the rows' BM25 scores and `targets`, apart from a
        constant, plus a ridge penalty.
        """
        if not len(self.values):
            return self.word_ids, self.idf
        bm25_scale = TYPICAL_BM25_TF * self.idf[self.columns].sum() / self.values.sum()
        weights = _run_coordinate_descent.run(
            self.rows,
            self.columns,
            self.values * bm25_scale,
            targets,
            row_weights / row_weights.sum(),
            self.penalties,
            self.terms,
            np.array(sorted(excluded_terms), np.int32),
            1 + (len(targets) >= MIN_PASSAGES_FOR_SHARED_TERMS),
            max_terms,
        )
        selected = np.flatnonzero(weights)
        return self.word_ids[selected], weights[selected]


@JitFunction
def _gather_entries(
    starts: Int32s, entries: Int32s, word_terms: Int32s, passage_ids: Int64s
) -> tuple[Array, Array, Array, Array]:
    """Return (rows, columns, values, word ID by column) for the term vectors of `passage_ids`."""
    entry_count = 0
    for passage_id in passage_ids:
        entry_count += int(starts[passage_id + 1] - starts[passage_id])
    rows, columns = np.empty(entry_count, np.int64), np.empty(entry_count, np.int64)
    values, word_ids = np.empty(entry_count), np.empty(entry_count, np.int32)
    bucket_count = 1
    while bucket_count <= 2 * entry_count:
        bucket_count *= 2
    # An open-addressing hash table from term ID to 1 + column.
    buckets, column_count, offset = np.zeros(bucket_count, np.int32), 0, 0
    for row in range(len(passage_ids)):
        for entry in entries[starts[passage_ids[row]] : starts[passage_ids[row] + 1]]:
            term = word_terms[entry >> 8]
            bucket = int(term) * 40_503 & (bucket_count - 1)
            while buckets[bucket] and word_terms[word_ids[buckets[bucket] - 1]] != term:
                bucket = (bucket + 1) & (bucket_count - 1)
            if not buckets[bucket]:
                word_ids[column_count], buckets[bucket] = entry >> 8, column_count + 1
                column_count += 1
            rows[offset], columns[offset] = row, buckets[bucket] - 1
            values[offset] = float(entry & 255) / MAX_IMPACT
            offset += 1
    return rows, columns, values, word_ids[:column_count]


@JitFunction
def _run_coordinate_descent(
    rows: Int64s,
    columns: Int64s,
    values: Float64s,
    targets: Float64s,
    row_weights: Float64s,
    penalties: Float64s,
    terms: Int32s,
    excluded_terms: Int32s,
    min_rows: int,
    max_terms: int,
) -> Array:
    """Return a weight for each column. Each step changes the one weight that lowers the loss most.

    Columns and targets are centered implicitly. `row_weights` sum to 1, and `excluded_terms` are sorted.
    """
    column_count, mean_target = len(penalties), 0.0
    for row in range(len(targets)):
        mean_target += row_weights[row] * targets[row]
    # By column: its weighted mean, its mean square, and its covariance with the residual.
    means, squares, covariances = np.zeros(column_count), np.zeros(column_count), np.zeros(column_count)
    row_counts, row_ends = np.zeros(column_count, np.int64), np.zeros(len(targets), np.int64)
    # Each column's entries form a linked list.
    last_entries, previous_entries = np.full(column_count, -1), np.empty(len(values), np.int64)
    for entry in range(len(values)):
        row, column = rows[entry], columns[entry]
        weighted = row_weights[row] * values[entry]
        means[column] += weighted
        squares[column] += weighted * values[entry]
        covariances[column] += weighted * (targets[row] - mean_target)
        row_counts[column] += 1
        row_ends[row] = entry + 1
        previous_entries[entry], last_entries[column] = last_entries[column], entry
    eligible = np.flatnonzero((row_counts >= min_rows) & (penalties > 0))
    curvatures = squares - means * means + penalties
    for column in eligible:
        index = np.searchsorted(excluded_terms, terms[column])
        if index < len(excluded_terms) and excluded_terms[index] == terms[column]:
            curvatures[column] = 0
    eligible = eligible[curvatures[eligible] > 0]
    # Centering adds `offset * means[column]` to every covariance.
    weights, term_count, offset = np.zeros(column_count), 0, 0.0
    for _ in range(STEPS_PER_TERM * max_terms):
        best_column, best_gain, best_step = -1, 1e-9, 0.0
        for column in eligible:
            gradient = covariances[column] + offset * means[column] - penalties[column] * weights[column]
            if weights[column] > 0 or (gradient > 0 and term_count < max_terms):
                step = max(gradient / curvatures[column], -weights[column])
                gain = step * (2 * gradient - step * curvatures[column])
                if gain > best_gain:
                    best_column, best_gain, best_step = int(column), gain, step
        if best_column < 0:
            break
        term_count += int(weights[best_column] == 0)
        weights[best_column] += best_step
        term_count -= int(weights[best_column] == 0)
        offset += best_step * means[best_column]
        entry = last_entries[best_column]
        while entry >= 0:
            row = rows[entry]
            change, other = best_step * row_weights[row] * values[entry], row_ends[row] - 1
            while other >= 0 and rows[other] == row:
                covariances[columns[other]] -= change * values[other]
                other -= 1
            entry = previous_entries[entry]
    return weights

"""Extend the encoder's passage vectors to all passages by ridge regression, and index the result."""

from typing import Any

import numpy as np
from scipy import sparse

from expander.model.arrays import Array, PackedRows, QuantizedVectors, find_in_sorted, normalize_vectors
from expander.model.lexicon import NO_ID
from expander.model.passages import Passages
from expander.model.schema import Model
from expander.model.semantics import Semantics
from ingest.learn.counting import filter_entries, iter_row_blocks, select_top_per_row, to_packed_rows
from ingest.learn.pairs import EncodedWords
from ingest.learn.passage_texts import EncodedPassages

# PCA dimensions: by default, and for a corpus with more passages than the limit.
DIMENSIONS, LARGE_CORPUS_DIMENSIONS, LARGE_CORPUS_PASSAGES = 256, 128, 60_000
RIDGE_PENALTY = 1.0
CONJUGATE_GRADIENT_STEPS = 10
# Weight of the regression's vector relative to the encoder's: for a passage, and for a word.
PASSAGE_REGRESSION_WEIGHT, WORD_REGRESSION_WEIGHT = 1.0, 0.5
KEYPHRASES_PER_PASSAGE = 16
PASSAGES_PER_CLUSTER, MAX_CLUSTERS = 60, 1_024
_KMEANS_ITERATIONS, _KMEANS_SAMPLE_SIZE = 4, 30_000
_BLOCK_ROWS, _COHERENCE_BLOCK_ENTRIES = 8_192, 500_000
_EPSILON = 1e-12


def build_semantics(
    model: Model, words: EncodedWords, word_centroid: Array, passage_hashes: Array, encoded: EncodedPassages
) -> Semantics:
    """`passage_hashes` is indexed by passage ID, and contains all of `encoded.hashes`."""
    lexicon, passage_count = model.lexicon, model.passages.passage_count
    encoded_ids = find_in_sorted(passage_hashes, encoded.hashes)[1]
    targets = normalize_vectors(encoded.vectors - encoded.vectors.mean(axis=0, dtype=np.float32))
    # The row in `words` of each term's most frequent spelling, for the terms that have one.
    terms, term_rows = find_in_sorted(words.texts, lexicon.words.fixed_width_array[lexicon.term_word])
    word_sample = normalize_vectors(words.vectors[term_rows[:: len(terms) // 5_000 + 1]] - word_centroid)
    dimensions = DIMENSIONS if passage_count <= LARGE_CORPUS_PASSAGES else LARGE_CORPUS_DIMENSIONS
    basis = _compute_principal_axes([targets, word_sample], dimensions)
    targets = normalize_vectors(targets @ basis)
    word_vectors = np.concatenate(
        [normalize_vectors((block - word_centroid) @ basis) for block in _split_rows(words.vectors)]
    )

    features = _build_features(model, terms)
    term_vectors = fit_ridge_regression(features[encoded_ids], targets, word_vectors[term_rows])
    passage_vectors = normalize_vectors(features @ term_vectors)
    passage_vectors[encoded_ids] = PASSAGE_REGRESSION_WEIGHT * passage_vectors[encoded_ids] + targets
    passage_vectors = normalize_vectors(passage_vectors)

    # Move each word towards the sense that it has in these documents.
    word_terms = np.append(lexicon.word_term, NO_ID)[words.word_ids]
    rows, columns = find_in_sorted(terms, word_terms)
    word_vectors[rows] += WORD_REGRESSION_WEIGHT * normalize_vectors(term_vectors[columns])
    centroids, clusters = _cluster_passages(passage_vectors)
    return Semantics(
        QuantizedVectors.from_floats(passage_vectors),
        QuantizedVectors.from_floats(word_vectors),
        _select_keyphrases(model, terms, term_rows, len(words.texts)),
        QuantizedVectors.from_floats(centroids),
        clusters,
        compute_coherence(model.passages, passage_vectors),
        *encoded,
    )


def fit_ridge_regression(features: Any, targets: Array, prior: Array) -> Array:
    """Return W that minimizes |features @ W - targets|^2 + RIDGE_PENALTY * |W - scale * prior|^2.

    `scale` is the least-squares fit of the prior alone. Each column is solved by conjugate gradients.
    """
    predictions = features @ prior
    scale = max(float((predictions * targets).sum() / max((predictions**2).sum(), _EPSILON)), _EPSILON)
    weights: Array = scale * prior
    # Terms that no encoded passage contains keep their prior.
    active = np.unique(features.indices)
    features = features[:, active]
    residuals = features.T @ (targets - scale * predictions)
    directions, solution = residuals.copy(), weights[active]
    squared_norms = np.einsum("ij,ij->j", residuals, residuals)
    for _ in range(CONJUGATE_GRADIENT_STEPS):
        products = features.T @ (features @ directions) + RIDGE_PENALTY * directions
        steps = squared_norms / (np.einsum("ij,ij->j", directions, products) + _EPSILON)
        solution += steps * directions
        residuals -= steps * products
        previous_norms, squared_norms = squared_norms, np.einsum("ij,ij->j", residuals, residuals)
        directions = residuals + squared_norms / (previous_norms + _EPSILON) * directions
    weights[active] = solution
    return weights


def compute_coherence(passages: Passages, passage_vectors: Array) -> Array:
    """Return, for each term, the mean cosine over all pairs of passages in its postings."""
    postings = _to_csr(passages.postings, passages.passage_count)
    postings.data = np.ones(postings.nnz, np.float32)
    blocks = iter_row_blocks(postings, _COHERENCE_BLOCK_ENTRIES)
    squared_sums = np.concatenate([((block @ passage_vectors) ** 2).sum(axis=1) for _, block in blocks])
    counts = np.diff(postings.indptr).astype(np.float64)
    coherence: Array = (squared_sums - counts) / np.maximum(counts * (counts - 1), 1)
    return coherence.astype(np.float16)


def _split_rows(array: Array) -> list[Array]:
    return np.split(array, range(_BLOCK_ROWS, len(array), _BLOCK_ROWS))


def _compute_principal_axes(samples: list[Array], count: int) -> Array:
    """Return the top `count` eigenvectors, as columns, of the sum of the samples' covariance matrices."""
    covariance = sum(sample.T @ sample / max(len(sample), 1) for sample in samples)
    axes: Array = np.linalg.eigh(covariance).eigenvectors[:, ::-1][:, :count].astype(np.float32)
    return axes


def _to_csr(rows: PackedRows, column_count: int) -> sparse.csr_array:
    columns, values = rows.get_entries(slice(None))
    return sparse.csr_array((values, columns, rows.starts), shape=(len(rows.starts) - 1, column_count))


def _build_features(model: Model, terms: Array) -> Any:
    """Return the passages' unit TF-IDF vectors, with one column for each of `terms`."""
    lexicon = model.lexicon
    by_word = _to_csr(model.passages.term_vectors, len(lexicon.words))
    by_term = sparse.csr_array(
        (by_word.data * np.float32(1 / 255), lexicon.word_term[by_word.indices], by_word.indptr),
        shape=(by_word.shape[0], len(lexicon.terms)),
    )
    return by_term[:, terms]


def _select_keyphrases(model: Model, terms: Array, term_rows: Array, row_count: int) -> PackedRows:
    """Return each passage's `terms` with the highest impact times sqrt(IDF), as their `term_rows`."""
    passages = model.passages
    is_eligible = (passages.frequencies[terms] > 1) & ~passages.is_bound[terms]
    terms, term_rows = terms[is_eligible], term_rows[is_eligible]
    impacts = _to_csr(passages.postings, passages.passage_count)[terms].T.tocsr()
    scores = impacts.data * np.sqrt(passages.idf[terms])[impacts.indices]
    impacts = filter_entries(impacts, select_top_per_row(impacts.indptr, scores, KEYPHRASES_PER_PASSAGE))
    arrays = impacts.data, term_rows[impacts.indices], impacts.indptr
    return to_packed_rows(sparse.csr_array(arrays, shape=(passages.passage_count, row_count)))


def _cluster_passages(vectors: Array) -> tuple[Array, PackedRows]:
    """Run spherical k-means. Passages are in hash order, so the first ones are a random sample."""

    def assign_clusters(members: Array) -> sparse.csr_array:
        labels = np.concatenate([(block @ centroids.T).argmax(axis=1) for block in _split_rows(members)])
        entries = np.ones(len(labels), np.uint8), (labels, np.arange(len(labels)))
        return sparse.csr_array(entries, shape=(len(centroids), len(labels)))

    sample = vectors[:_KMEANS_SAMPLE_SIZE]
    centroids = sample[: min(len(vectors) // PASSAGES_PER_CLUSTER + 1, MAX_CLUSTERS)]
    for _ in range(_KMEANS_ITERATIONS):
        centroids = normalize_vectors(assign_clusters(sample) @ sample)
    return centroids, to_packed_rows(assign_clusters(vectors))

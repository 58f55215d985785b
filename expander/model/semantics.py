"""Passages and query words in one vector space, with an inverted file index over the passages."""

from dataclasses import dataclass

import numpy as np

from expander.model.arrays import Array, PackedRows, QuantizedVectors, select_top_k

# A nearest-neighbor search reads the nearest clusters until they hold this many passages.
MIN_PROBED_PASSAGES = 600
MAX_PROBED_CLUSTERS = 24
_INT8_MAX = 127


def compute_cosines(vectors: QuantizedVectors, query: Array) -> Array:
    """Return the cosine of each of `vectors` with the unit vector `query`.

    The query is quantized too. Sums of such integers are exact in float32, so the result does not depend on
    the BLAS library, and all replicas of a proxy make the same plan.
    """
    scale = _INT8_MAX / max(float(np.abs(query).max()), 1e-9)
    cosines: Array = (vectors @ np.rint(query * scale).astype(np.float32)) / np.float64(scale)
    return cosines


@dataclass(frozen=True, slots=True)
class Semantics:
    # By passage ID.
    passage_vectors: QuantizedVectors
    # By index in `SimilarTerms.sources`.
    word_vectors: QuantizedVectors
    # For each passage: its key words and phrases, as indices into `SimilarTerms.sources`.
    keyphrases: PackedRows
    # Spherical k-means over `passage_vectors`: the centroids, and the passage IDs of each cluster.
    centroids: QuantizedVectors
    clusters: PackedRows
    # By term ID: the mean cosine between two passages that contain the term. It is near 0 for filler words.
    coherence: Array
    # The sorted content hashes of the passages that were encoded, and the encoder's output for each.
    # Only the next build reads these.
    encoded_hashes: Array
    encoded_vectors: Array

    def find_candidate_passages(self, query: Array) -> Array:
        """Return the IDs of the passages in the clusters nearest to the unit vector `query`."""
        clusters = select_top_k(compute_cosines(self.centroids, query), MAX_PROBED_CLUSTERS)
        sizes = self.clusters.starts[clusters + 1] - self.clusters.starts[clusters]
        cluster_count = sizes.cumsum().searchsorted(MIN_PROBED_PASSAGES) + 1
        return self.clusters.gather_rows(clusters[:cluster_count])[1]

    def score_passages(self, passage_ids: Array, query: Array) -> Array:
        """Return the cosine of each passage with the unit vector `query`."""
        return compute_cosines(self.passage_vectors.select_rows(passage_ids), query)

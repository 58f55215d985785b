"""Compute node embeddings from co-occurrence counts: positive PMI (PPMI), then a truncated SVD."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from expander.model.arrays import Array, normalize_vectors
from ingest.learn.counting import filter_entries, iter_row_blocks

# Exponent on the context counts, which reduces PMI's bias towards rare contexts.
CONTEXT_SMOOTHING = 0.9
# The SVD uses only the most frequent nodes and contexts. All nodes are then projected onto its basis.
MAX_BASIS_NODES = 10_000
MAX_CONTEXTS = 15_000
# A full-rank SVD would not generalize, so the rank is limited to the node count divided by this.
MIN_NODES_PER_DIMENSION = 8
POWER_ITERATIONS = 1
OVERSAMPLING_DIMENSIONS = 24
SINGULAR_VALUE_POWER = 0.3
# A floor on singular values, relative to the largest, which prevents division by zero.
MIN_RELATIVE_SINGULAR_VALUE = 1e-3


def compute_pmi(counts: Array, node_totals: Array, context_probabilities: Array) -> Array:
    """Return pointwise mutual information: log(P(context | node) / P(context))."""
    pmi: Array = np.log(counts / (node_totals * context_probabilities), dtype=np.float32)
    return pmi


def compute_ppmi_blocks(counts: sparse.csr_array) -> list[sparse.csr_array]:
    """Return the PPMI of each node with the first `MAX_CONTEXTS` nodes, in blocks of rows."""
    totals = np.maximum(counts.sum(axis=1), 1).astype(np.float32)
    context_probabilities = totals**CONTEXT_SMOOTHING / (totals**CONTEXT_SMOOTHING).sum()
    blocks = []
    for rows, block in iter_row_blocks(counts):
        entry_totals = totals[rows].repeat(np.diff(block.indptr))
        block.data = compute_pmi(
            block.data.astype(np.float32), entry_totals, context_probabilities[block.indices]
        )
        block = filter_entries(block, (block.data > 0) & (block.indices < MAX_CONTEXTS))
        block.resize(block.shape[0], min(block.shape[1], MAX_CONTEXTS))
        blocks.append(block)
    return blocks


def compute_embeddings(
    ppmi: sparse.csr_array, node_terms: Array, dimensions: int, thread_count: int
) -> Array:
    return _combine_inflections(compute_svd_embeddings(ppmi, dimensions, thread_count), node_terms)


def compute_svd_embeddings(ppmi: sparse.csr_array, dimensions: int, thread_count: int) -> Array:
    """Return a unit vector per row of `ppmi`. Nodes can have similar vectors without a shared context."""
    basis = ppmi[:MAX_BASIS_NODES]
    rank = min(dimensions, max(basis.shape[0] // MIN_NODES_PER_DIMENSION, 2), *basis.shape)
    if not basis.nnz:
        return np.zeros((ppmi.shape[0], 1), np.float32)
    transposed = basis.T.tocsr()
    rng = np.random.default_rng(0)
    # Randomized subspace iteration (Halko, Martinsson and Tropp 2011). BLAS is limited to one thread,
    # because its summation order, and so the model's bytes, would otherwise depend on the core count.
    with ThreadPoolExecutor(thread_count) as pool, threadpool_limits(1):

        def compute_product(matrix: sparse.csr_array, dense: Array) -> Array:
            dense = np.ascontiguousarray(dense)
            return np.vstack(list(pool.map(lambda block: block[1] @ dense, iter_row_blocks(matrix))))

        left = rng.standard_normal(
            (basis.shape[0], min(rank + OVERSAMPLING_DIMENSIONS, *basis.shape)), np.float32
        )
        for _ in range(POWER_ITERATIONS + 1):
            left = compute_product(basis, compute_product(transposed, left))
            left = linalg.qr(left, mode="economic", check_finite=False)[0]
        right, singular_values, _ = linalg.svd(
            compute_product(transposed, left), full_matrices=False, check_finite=False
        )
        del basis, transposed
        floor = MIN_RELATIVE_SINGULAR_VALUE * singular_values[0]
        scales = np.maximum(singular_values[:rank], floor) ** (SINGULAR_VALUE_POWER - 1)
        vectors = compute_product(ppmi, right[:, :rank] * scales)
    return normalize_vectors(vectors)


def _combine_inflections(vectors: Array, node_terms: Array) -> Array:
    """Move each vector towards the other nodes of its term ("dog", "dogs"), weighted by their cosine."""
    nodes = np.flatnonzero(np.bincount(node_terms)[node_terms] > 1)
    groups = np.unique(node_terms[nodes], return_inverse=True)[1]
    group_sums = np.zeros((len(nodes), vectors.shape[1]), np.float32)
    np.add.at(group_sums, groups, vectors[nodes])
    other_forms = normalize_vectors(group_sums[groups] - vectors[nodes])
    weights = np.maximum((other_forms * vectors[nodes]).sum(axis=1, keepdims=True), 0)
    vectors[nodes] = normalize_vectors(vectors[nodes] + weights * other_forms)
    return vectors

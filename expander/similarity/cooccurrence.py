"""The `cooccur` and `pov-paper` measures: similarity by shared contexts.

Equation numbers refer to Nagamatsu and Tanaka. MIC is their term, mutual information content.
"""

from collections.abc import Sequence

import numpy as np

from expander.model.arrays import Array
from expander.model.roles import LISTED, Roles
from expander.model.schema import Model


def compute_shared_probability(probabilities: Array, other_probabilities: Array) -> float:
    """Evaluate equation 3 or 4, given each word's probability of every context that the two share."""
    return float((probabilities + other_probabilities).sum() / 2)


def compute_reinforced_probability(counts: Array, total: float, mic: Array, alpha: float) -> Array:
    """Evaluate equation 5. Where `mic` is 0 it gives `counts / total`, so equation 4 equals equation 3."""
    factors = float(alpha) ** mic
    probabilities: Array = factors * counts / ((factors - 1) * counts + total)
    return probabilities


def compute_mic(joint_counts: Array, word_count: float, other_counts: Array, total: float) -> Array:
    """Evaluate equation 6, normalized by `total`, which the paper omits. A joint count of 0 gives 0."""
    ratios = np.divide(
        joint_counts * total,
        word_count * other_counts,
        out=np.ones(len(joint_counts)),
        where=joint_counts > 0,
    )
    mic: Array = np.log(ratios)
    return mic


def compute_role_mic(roles: Roles, pov_node: int, contexts: Array) -> Array:
    """Evaluate equation 6 between `pov_node` and each of the sorted `contexts`, ignoring `LISTED`."""
    others, sides, counts = roles.get_triples(pov_node)
    prefix_sums = np.append(0, (counts * (sides // 2 != LISTED)).cumsum())
    joint_counts = (
        prefix_sums[others.searchsorted(contexts, "right")] - prefix_sums[others.searchsorted(contexts)]
    )
    return compute_mic(joint_counts, roles.totals[pov_node], roles.totals[contexts], roles.total_count)


def compute_cooccurrence_similarity(
    model: Model, node: int, other: int, pov_nodes: Sequence[int] = (), alpha: float = 1.0
) -> float:
    """Evaluate equation 3 or, if there are `pov_nodes`, the mean of equation 4 over them."""
    (contexts, counts), (other_contexts, other_counts) = model.links.counts[node], model.links.counts[other]
    shared_contexts, indices, other_indices = np.intersect1d(
        contexts, other_contexts, True, return_indices=True
    )
    counts_and_totals = (
        (counts[indices], model.links.totals[node]),
        (other_counts[other_indices], model.links.totals[other]),
    )
    mics = [compute_role_mic(model.roles, pov_node, shared_contexts) for pov_node in pov_nodes]
    similarities = [
        compute_shared_probability(
            *(compute_reinforced_probability(*pair, mic, alpha) for pair in counts_and_totals)
        )
        for mic in mics or [np.zeros(len(shared_contexts))]
    ]
    return sum(similarities) / len(similarities)


def compute_all_cooccurrence_similarities(model: Model, node: int) -> Array:
    """Evaluate equation 3 between `node` and every node, in one pass over the co-occurrence matrix."""
    matrix, totals = model.links.counts, model.links.totals
    contexts, counts = matrix[node]
    probabilities = np.zeros(len(totals), np.float32)
    probabilities[contexts] = counts / totals[node]
    offsets = np.flatnonzero((probabilities > 0)[matrix.columns])
    row_bounds = offsets.searchsorted(matrix.starts)
    columns, other_counts = matrix.get_entries(offsets)
    shared_mass = np.diff(np.append(0, probabilities[columns].cumsum(dtype=float))[row_bounds])
    other_shared_mass = np.diff(np.append(0, other_counts.cumsum(dtype=float))[row_bounds]) / totals
    similarities: Array = (shared_mass + other_shared_mass) / 2
    return similarities

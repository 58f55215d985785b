"""The information gain of an explanation for a set of words. Sections refer to Vyas and Pantel (2008)."""

from collections.abc import Callable

import numpy as np

from expander.model.arrays import Array

# The maximum overlap of two candidates that have no term in common.
MAX_COSINE_OVERLAP = 0.95
# Avoids log(0).
_MIN_PROBABILITY = 1e-30


def compute_information_gain(conditional: Array, prior: Array) -> Array:
    """Return p(e | x) log(p(e | x) / p(e)): the summand for one word or cluster x in sections 4.1 and 4.2."""
    gain: Array = conditional * np.log(np.maximum(conditional, _MIN_PROBABILITY) / prior)
    return gain


def compute_marginal_gain(weights: Array, conditionals: Array, priors: Array) -> Array:
    """Return IG(e) for each column e of `conditionals`.

    In section 4.1 the rows are words and `weights` is p(q). In section 4.2 they are clusters and p(C_q).
    """
    gain: Array = weights @ compute_information_gain(conditionals, priors)
    return gain


def make_overlap_function(vectors: Array, terms: Array, min_cosine: float) -> Callable[[int], Array]:
    """Return a function from a candidate's index to the fraction of information shared with each one.

    The fraction is 1 if the two have a term in common. Otherwise it rises linearly from 0 at `min_cosine`.
    """

    def compute_overlap(index: int) -> Array:
        overlaps = np.clip((vectors @ vectors[index] - min_cosine) / (1 - min_cosine), 0, MAX_COSINE_OVERLAP)
        return np.where(np.isin(terms, terms[index]).any(axis=1), 1.0, overlaps)

    return compute_overlap


def select_greedily(
    gains: Array, compute_overlap: Callable[[int], Array], count: int
) -> list[tuple[int, float]]:
    """Select up to `count` candidates by highest positive marginal gain (section 3.2), as (index, gain).

    The paper treats gains as independent, so its explanations can be redundant. Here, selecting candidate e
    discounts every gain by `compute_overlap(e)`, the fraction of that information which e also carries.
    """
    remaining_gains = gains.astype(np.float64)
    selected: list[tuple[int, float]] = []
    while len(selected) < count and remaining_gains.max(initial=0) > 0:
        index = int(remaining_gains.argmax())
        selected.append((index, float(f"{remaining_gains[index]:.4g}")))
        remaining_gains = np.minimum(remaining_gains, gains * (1 - compute_overlap(index)))
        remaining_gains[index] = 0
    return selected

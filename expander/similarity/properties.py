"""Descriptive properties: the most informative contexts of a set of words (Vyas and Pantel, section 4.1)."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from expander.model.arrays import Array, select_top_k
from expander.model.roles import KIND, SIDE_NAMES
from expander.model.schema import Model
from expander.model.wordnet import ADJECTIVE
from expander.similarity.information_gain import compute_marginal_gain, make_overlap_function, select_greedily
from expander.similarity.pov import PointOfView, compute_reinforcement

MAX_PROPERTIES = 8
# The cosine above which two properties count as partly redundant.
MIN_OVERLAP_COSINE = 0.65
# The minimum ratio of a context's probability given the words to its prior probability.
MIN_LIFT = 1.5
# The paper selects descriptive relations with handwritten filters. Here each gain is instead multiplied by
# `exp(quality - max quality)`, where quality is a sum of features with these weights.
DESCRIPTIVE_ROLE_WEIGHT = 0.4
NEIGHBOR_MODIFIER_WEIGHT = 2.5
NEIGHBOR_PART_WEIGHT = 8.0
COORDINATION_WEIGHT = -2.0
TOPIC_WEIGHT = 6.0
FAMILIARITY_WEIGHT = 3.5
ADJECTIVE_WEIGHT = 2.0
POV_WEIGHT = 3.0
# The number of nearest neighbors whose roles are used as features.
NEIGHBOR_COUNT = 25
# WordNet measures a word's familiarity by its number of senses. That number is clipped to this range.
SENSE_COUNT_RANGE = (2, 16)
_MODIFIER_SIDES = [SIDE_NAMES.index(name) for name in ("modifier", "predicate")]
_PART_SIDES = [SIDE_NAMES.index(name) for name in ("part", "before of", "after with")]
# The sides before this one belong to the roles `NEAR`, `LISTED` and `KIND`, which describe nothing.
_FIRST_PROPERTY_SIDE = 2 * KIND + 2


def find_shared_contexts(model: Model, nodes: Sequence[int]) -> tuple[Array, Array]:
    """Return the displayable contexts common to all `nodes`, and a node-by-context matrix of counts."""
    rows = [model.links.counts[node] for node in nodes]
    shared = reduce(np.intersect1d, [contexts for contexts, _ in rows])
    shared = shared[model.get_explanation_mask(nodes)[shared]]
    return shared, np.array([counts[contexts.searchsorted(shared)] for contexts, counts in rows], float)


def find_properties(model: Model, nodes: Sequence[int], pov: PointOfView | None) -> list[dict[str, Any]]:
    """Return `term`, `role` and `gain` for the best properties of `nodes`, in descending order of gain."""
    contexts, counts = find_shared_contexts(model, nodes)
    probabilities = counts / model.links.totals[nodes][:, None]
    priors = model.links.totals[contexts] / model.links.totals.sum()
    # Weights are uniform. With weights by frequency, "car" would dominate "moped".
    gains = compute_marginal_gain(np.full(len(nodes), 1 / len(nodes)), probabilities, priors)
    gains *= probabilities.mean(axis=0) >= MIN_LIFT * priors
    if not gains.any():
        return []

    side_counts = np.array([_count_by_side(model, node, contexts) for node in nodes])
    quality = _score_descriptiveness(model, nodes, contexts, side_counts) + _score_familiarity(
        model, contexts
    )
    # One word can dominate the arithmetic mean ("double" for "bass" and "trout"), but not the geometric mean.
    quality += np.log(probabilities).mean(axis=0) - np.log(probabilities.mean(axis=0))
    if pov:
        log_reinforcement = np.log(compute_reinforcement(pov.affinities[contexts]))
        quality = quality * (1 - pov.focus / 2) + POV_WEIGHT * log_reinforcement
    gains *= np.exp(quality - quality[gains > 0].max())

    # A role other than "near" is reported only if the context has that role with every node.
    min_counts = side_counts[:, :, _FIRST_PROPERTY_SIDE:].min(axis=0)
    sides = (min_counts.argmax(axis=1) + _FIRST_PROPERTY_SIDE) * min_counts.any(axis=1)
    compute_overlap = make_overlap_function(
        model.vectors[contexts], model.node_parts[contexts], MIN_OVERLAP_COSINE
    )
    words = model.lexicon.get_node_words(contexts)
    return [
        {"term": words[index], "role": SIDE_NAMES[sides[index]], "gain": gain}
        for index, gain in select_greedily(gains, compute_overlap, MAX_PROPERTIES)
    ]


def _count_by_side(model: Model, node: int, contexts: Array) -> Array:
    """Return a context-by-side matrix of the triple counts of `node`. `contexts` must be sorted."""
    others, sides, counts = model.roles.get_triples(node)
    mask = np.isin(others, contexts)
    table = np.zeros((len(contexts), len(SIDE_NAMES)))
    table[contexts.searchsorted(others[mask]), sides[mask]] = counts[mask]
    return table


def _score_descriptiveness(model: Model, nodes: Sequence[int], contexts: Array, side_counts: Array) -> Array:
    """Score each context: higher for an on-topic modifier or part, lower for a co-hyponym of `nodes`."""
    topic_similarities = (model.vectors[contexts] @ model.vectors[nodes].T).min(axis=1)
    # Rare words have few triples, so the triples of their nearest neighbors are used too.
    similarities = (model.vectors @ model.vectors[nodes].T).mean(axis=1) * model.get_explanation_mask(nodes)
    neighbors = select_top_k(similarities, NEIGHBOR_COUNT)
    neighbor_side_counts = np.array([_count_by_side(model, node, contexts) for node in neighbors.tolist()])
    scores: Array = (
        DESCRIPTIVE_ROLE_WEIGHT * _compute_mean_log_count(side_counts, _MODIFIER_SIDES + _PART_SIDES)
        + NEIGHBOR_MODIFIER_WEIGHT * _compute_mean_log_count(neighbor_side_counts, _MODIFIER_SIDES)
        + NEIGHBOR_PART_WEIGHT * _compute_mean_log_count(neighbor_side_counts, _PART_SIDES)
        + COORDINATION_WEIGHT * _compute_mean_log_count(side_counts, range(_FIRST_PROPERTY_SIDE))
        + TOPIC_WEIGHT * topic_similarities
    )
    return scores


def _compute_mean_log_count(side_counts: Array, sides: Sequence[int]) -> Array:
    """Return, for each context, the mean over nodes of `log1p` of its total count on `sides`."""
    means: Array = np.log1p(side_counts[:, :, list(sides)].sum(axis=2)).mean(axis=0)
    return means


def _score_familiarity(model: Model, contexts: Array) -> Array:
    """Score each context: common words and adjectives make better explanations than proper names."""
    if model.wordnet is None:
        return np.zeros(len(contexts))
    indices, synsets, probabilities = model.wordnet.find_senses(model.lexicon.get_node_words(contexts))
    sense_counts = np.clip(np.bincount(indices, minlength=len(contexts)), *SENSE_COUNT_RANGE)
    is_adjective = model.wordnet.parts[synsets] == ADJECTIVE
    adjective_probabilities = np.bincount(indices, probabilities * is_adjective, len(contexts))
    scores: Array = FAMILIARITY_WEIGHT * np.log1p(sense_counts) + ADJECTIVE_WEIGHT * adjective_probabilities
    return scores

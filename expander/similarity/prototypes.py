"""Prototypes: typical members of the clusters that words belong to (Vyas and Pantel, section 4.2)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from expander.model.arrays import Array, normalize_vectors, select_top_k
from expander.model.lexicon import NO_ID
from expander.model.roles import KIND, LISTED
from expander.model.schema import Model
from expander.similarity.information_gain import compute_marginal_gain, make_overlap_function, select_greedily
from expander.similarity.pov import PointOfView
from expander.similarity.senses import find_sense_centroids

MAX_PROTOTYPES = 5
# The cosine above which two prototypes count as partly redundant.
MIN_OVERLAP_COSINE = 0.8
# A cluster consists of the `CLUSTER_SIZE` nodes with the highest membership score: the cosine with its
# centroid, plus `MIN_COSINE_WEIGHT` times the minimum cosine with the input words.
CLUSTER_SIZE = 150
MIN_COSINE_WEIGHT = 0.6
# p(e | C) is a softmax at this temperature over the membership score plus co-hyponym features.
TEMPERATURE = 0.1
# The weights of those features.
COORDINATION_WEIGHT = 0.8
ROLE_PROFILE_WEIGHT = 1.8
HYPERNYM_WEIGHT = -0.14
FREQUENCY_WEIGHT = 0.02
ENCODER_WEIGHT = 0.5
# The weight of POV affinity against those features, when the POV's focus is 1.
POV_WEIGHT = 0.85
# The coordination feature is capped, and has full weight only from this minimum cosine with the input words.
MAX_COORDINATION = 1.5
FULL_COORDINATION_COSINE = 0.15
HYPERNYM_SMOOTHING = 0.003


def find_prototypes(model: Model, nodes: Sequence[int], pov: PointOfView | None) -> list[dict[str, Any]]:
    """Return `term` and `gain` for the best prototypes of `nodes`, in descending order of gain.

    Each sense cluster of each node is weighted by its similarity to all the nodes, under `pov`.
    """
    is_eligible = model.get_explanation_mask(nodes)
    is_eligible[_find_variant_nodes(model, nodes)] = False  # "knives" is not a prototype of "knife"
    eligible_nodes = np.flatnonzero(is_eligible)
    vectors = pov.compute_shifted_vectors(np.array(nodes)) if pov else model.vectors[nodes]
    centroids = [centroid for node in nodes for centroid in find_sense_centroids(model, node)]
    if not len(eligible_nodes) or not centroids:
        return []
    # The input words form a committee too, because a rare sense may have no other.
    input_centroid = normalize_vectors(vectors.sum(axis=0))
    committees = np.array([input_centroid, *normalize_vectors(np.array(centroids) + input_centroid)])
    cluster_scores = (np.array([input_centroid, *centroids]) @ vectors.T).min(axis=1)

    cosines = (model.vectors @ np.vstack([committees, vectors]).T)[eligible_nodes].T
    min_cosines = cosines[len(committees) :].min(axis=0)
    membership_scores = cosines[: len(committees)] + MIN_COSINE_WEIGHT * min_cosines
    members = np.unique([select_top_k(row, CLUSTER_SIZE) for row in membership_scores])
    candidates = eligible_nodes[members]
    cohyponym_scores = _score_cohyponyms(model, nodes, candidates, min_cosines[members])
    if similar_terms := model.similar_terms:
        candidate_vectors = similar_terms.get_word_vectors(model.lexicon.node_word[candidates])
        input_vectors = similar_terms.get_word_vectors(model.lexicon.node_word[list(nodes)])
        cohyponym_scores += ENCODER_WEIGHT * (candidate_vectors @ input_vectors.T).min(axis=1)
    if pov:  # coordination counts and encoder vectors reflect only a word's dominant sense
        cohyponym_scores += pov.focus * POV_WEIGHT * (pov.affinities[candidates] - cohyponym_scores)
    typicality = membership_scores[:, members] + cohyponym_scores
    priors = model.links.totals[candidates] / model.links.totals.sum()
    gains = compute_marginal_gain(_compute_softmax(cluster_scores), _compute_softmax(typicality), priors)
    gains = gains * (min_cosines[members] > 0)
    compute_overlap = make_overlap_function(
        model.vectors[candidates], model.node_parts[candidates], MIN_OVERLAP_COSINE
    )
    words = model.lexicon.get_node_words(candidates)
    return [
        {"term": words[index], "gain": gain}
        for index, gain in select_greedily(gains, compute_overlap, MAX_PROTOTYPES)
    ]


def _find_variant_nodes(model: Model, nodes: Sequence[int]) -> list[int]:
    """Return the nodes of the spelling and inflection variants of `nodes`."""
    return [
        node
        for word in model.lexicon.get_node_words(np.array(nodes))
        for substitute in model.substitutes.lookup(word)
        if substitute.origin == "variant" and (node := model.get_node(substitute.term)) != NO_ID
    ]


def _compute_softmax(scores: Array) -> Array:
    powers = np.exp((scores.astype(float) - scores.max(axis=-1, keepdims=True)) / TEMPERATURE)
    probabilities: Array = powers / powers.sum(axis=-1, keepdims=True)
    return probabilities


def _score_cohyponyms(model: Model, nodes: Sequence[int], candidates: Array, min_cosines: Array) -> Array:
    """Score each candidate as a co-hyponym of `nodes`: it occurs in lists with them and has the same roles.

    This ranks "wear" (a verb) and "clothing" (a hypernym) low for "shirt".
    """
    roles = model.roles
    coordination = np.zeros(len(model.vectors))
    for node in nodes:
        others, sides, counts = roles.get_triples(node)
        list_counts = np.bincount(others, counts * (sides // 2 == LISTED), len(coordination))
        coordination += np.log1p(list_counts) / len(nodes)
    coordination_discounts = np.clip(min_cosines / FULL_COORDINATION_COSINE, 0, 1) ** 2
    profiles = roles.compute_profiles(candidates)
    profile_overlaps = (np.sqrt(profiles) @ np.sqrt(roles.compute_profiles(np.array(nodes))).T).mean(axis=1)
    scores: Array = (
        COORDINATION_WEIGHT * np.minimum(coordination[candidates], MAX_COORDINATION) * coordination_discounts
        + ROLE_PROFILE_WEIGHT * profile_overlaps
        + HYPERNYM_WEIGHT * np.log(profiles[:, 2 * KIND] + HYPERNYM_SMOOTHING)
        + FREQUENCY_WEIGHT * np.log(model.links.totals[candidates])
    )
    return scores

"""Word sense induction, using Clustering by Committee (Pantel and Lin 2002) on a word's neighbors.

A committee is a small, tight cluster of words, whose centroid represents one sense.
"""

import numpy as np

from expander.model.arrays import Array, normalize_vectors, select_top_k
from expander.model.schema import Model

NEIGHBOR_COUNT = 3_000
MAX_SENSES = 5
# Each round forms a committee around each of the top `SEED_COUNT` neighbors, from the top `CANDIDATE_COUNT`.
SEED_COUNT = 20
CANDIDATE_COUNT = 80
COMMITTEE_SIZE = 6
# The thresholds for a sense: the committee's mean pairwise cosine, and its centroid's cosine with the word
# and with the centroids of earlier senses.
MIN_COHESION = 0.45
MIN_WORD_SIMILARITY = 0.33
MAX_SENSE_OVERLAP = 0.2
# Neighbors with at least this cosine to a committee's centroid are removed before the next round.
MIN_COVERED_COSINE = 0.3
# A context with at least this lift has `CONTEXT_BONUS` added to its cosine with the word.
MIN_BONUS_LIFT = 8
CONTEXT_BONUS = 0.2
MAX_WORDS_PER_SENSE = 8


def find_sense_centroids(model: Model, node: int) -> list[Array]:
    """Return the committee centroid of each sense of `node`, the dominant sense first."""
    node_vector = model.vectors[node]
    # A rare sense barely affects the word's vector, but its words are among the word's high-lift contexts.
    contexts, counts = model.links.counts[node]
    lifts = counts / model.links.totals[node] / (model.links.totals[contexts] / model.links.totals.sum())
    bonuses = np.zeros(len(model.vectors), np.float32)
    bonuses[contexts[(lifts >= MIN_BONUS_LIFT) & (counts > 1)]] = CONTEXT_BONUS
    similarities = model.vectors @ node_vector + bonuses
    neighbors = np.flatnonzero(model.get_neighbor_mask(node) & (similarities > 0))
    neighbors = neighbors[select_top_k(similarities[neighbors], NEIGHBOR_COUNT)]
    vectors, bonuses = model.vectors[neighbors], bonuses[neighbors]
    centroids: list[Array] = []
    residual = node_vector
    for _ in range(2 * MAX_SENSES):
        if len(vectors) < (2 if centroids else 1):
            break
        members, cohesion = _find_best_committee(vectors, vectors @ residual + bonuses)
        centroid = normalize_vectors(vectors[members].sum(axis=0))
        is_sense = (
            cohesion >= MIN_COHESION * model.similarity_scale
            and centroid @ node_vector + bonuses[members].mean() >= MIN_WORD_SIMILARITY
            and all(centroid @ earlier_centroid < MAX_SENSE_OVERLAP for earlier_centroid in centroids)
        )
        if is_sense or not centroids:
            centroids.append(centroid)
        # Project the centroid out of the word's vector and drop its neighbors, to expose rarer senses.
        residual = residual - (residual @ centroid) * centroid
        is_uncovered = vectors @ centroid < MIN_COVERED_COSINE
        vectors, bonuses = vectors[is_uncovered], bonuses[is_uncovered]
    return centroids[:MAX_SENSES]


def _find_best_committee(vectors: Array, scores: Array) -> tuple[Array, float]:
    """Return the member indices and cohesion of the committee that maximizes cohesion times mean score."""
    indices = select_top_k(scores, CANDIDATE_COUNT)
    candidates, size = vectors[indices], min(COMMITTEE_SIZE, len(indices))
    members = np.argsort(-(candidates[:SEED_COUNT] @ candidates.T), axis=1, kind="stable")[:, :size]
    sums = candidates[members].sum(axis=1)
    cohesions = ((sums * sums).sum(axis=1) - size) / max(size * (size - 1), 1)
    best_seed = int((cohesions * scores[indices][members].mean(axis=1)).argmax())
    return indices[members[best_seed]], float(cohesions[best_seed])


def find_senses(model: Model, word: str) -> list[list[str]]:
    """Return a list of representative words for each sense of `word`."""
    node = model.lexicon.require_node(word)
    centroids = find_sense_centroids(model, node)
    if not centroids:
        return []
    eligible_nodes = np.flatnonzero(model.get_neighbor_mask(node))
    cosines = (model.vectors @ np.array([model.vectors[node], *centroids]).T)[eligible_nodes]
    nearest_senses = cosines[:, 1:].argmax(axis=1)
    senses = []
    for sense_index in range(len(centroids)):
        scores = (cosines[:, 0] / 2 + cosines[:, 1 + sense_index]) * (nearest_senses == sense_index)
        top_indices = select_top_k(scores, 2 * MAX_WORDS_PER_SENSE)
        nodes = eligible_nodes[top_indices[scores[top_indices] > scores.max() / 2]]
        first_per_term = np.sort(np.unique(model.lexicon.get_node_terms(nodes), return_index=True)[1])
        senses.append(model.lexicon.get_node_words(nodes[first_per_term[:MAX_WORDS_PER_SENSE]]))
    return [words for words in senses if words]

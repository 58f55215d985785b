"""Points of view (POV), and the `pov` measure, which compares node vectors after POV reinforcement.

A point of view is a set of words that selects a sense, as "fishing" does for "bass". Equation and section
numbers refer to Nagamatsu and Tanaka. MIC is their term, mutual information content.
"""

from collections.abc import Sequence

import numpy as np

from expander.analysis.tokenizer import tokenize
from expander.errors import UnknownWordError
from expander.model.arrays import Array, find_in_sorted, normalize_vectors, select_top_k
from expander.model.lexicon import NO_ID
from expander.model.roles import LISTED
from expander.model.schema import Model

DEFAULT_ALPHA = 2.0
# The MIC that an affinity of 1 is equivalent to in equation 5.
MIC_PER_AFFINITY = 8.0
# A node's affinity to the POV is `(cosine + mic / MIC_SCALE) / AFFINITY_SCALE`.
MIC_SCALE = 5.0
AFFINITY_SCALE = 1.5
# The number of top passages for the POV words from which MIC is estimated.
POV_PASSAGE_COUNT = 1_000
# The number of contexts, by highest affinity, that the POV reinforces.
REINFORCED_CONTEXT_COUNT = 2_000
# A vector's shift is divided by its norm plus this constant, so that weak evidence gives a short shift.
SHIFT_DAMPING = 20.0
# The shift is then multiplied by `BASE_SHIFT_WEIGHT + focus`.
BASE_SHIFT_WEIGHT = 0.4
# A pair unrelated to the POV loses `IRRELEVANCE_PENALTY * focus ** FOCUS_EXPONENT` of its similarity. The
# penalty falls with `tanh(RELEVANCE_SLOPE * mic)`.
IRRELEVANCE_PENALTY = 0.7
FOCUS_EXPONENT = 1.5
RELEVANCE_SLOPE = 0.75

# Neighbor ranks are computed among this many of the most frequent nodes.
RANKED_NODE_COUNT = 20_000
# Ranks are divided by this before the logarithm, because the order of the nearest few neighbors is noise.
RANK_SMOOTHING = 5
# Below this cosine a rank is unreliable, so its score is scaled down linearly.
MIN_RELIABLE_COSINE = 0.1
# Passage mutual information from -1 to this value maps linearly to a score from 0 to 1.
FULL_SCORE_PASSAGE_PMI = 4.5
PASSAGE_PMI_SMOOTHING = 0.03
# The cap on that score. Without it, "chopin" would be more similar to "piano" than "violin" is.
MAX_PASSAGE_SCORE = 0.62
# Having the same roles under the same heads raises similarity. Coordination ("cats and dogs") lowers it.
ROLE_WEIGHT = 0.3
COORDINATION_WEIGHT = 0.2
# The coordination score is `log1p(COORDINATION_GAIN * relative_count) / COORDINATION_SCALE`, at most 1.
COORDINATION_GAIN = 300
COORDINATION_SCALE = 5
# Distant words lose up to this fraction if their role profiles differ, as those of a noun and a verb do.
ROLE_MISMATCH_PENALTY = 0.8
# The weight of the raw cosine in closeness, when the POV's focus is 1.
POV_COSINE_WEIGHT = 0.7
_COSINE_TOLERANCE = 1e-5
_BLOCK_SIZE = 256


def compute_reinforcement(affinities: Array, alpha: float = DEFAULT_ALPHA) -> Array:
    """Return the factor `alpha ** mic` of equation 5, with MIC estimated from affinity to the POV."""
    factors: Array = alpha ** (MIC_PER_AFFINITY * np.maximum(affinities, 0))
    return factors


class PointOfView:
    """The association of every node with the point-of-view `words`.

    Unknown words are ignored. Raises `UnknownWordError` if all words are unknown.
    """

    def __init__(self, model: Model, words: Sequence[str], alpha: float = DEFAULT_ALPHA) -> None:
        self._model, self._alpha = model, alpha
        lexicon = model.lexicon
        tokens = [token for word in words for token in tokenize(word) if not lexicon.is_ignored(token)]
        entries = [entry for entry in map(lexicon.lookup_token, dict.fromkeys(tokens)) if entry]
        if not entries:
            raise UnknownWordError(
                f"unknown point of view {' '.join(words)!r}: none of its content words is in the documents"
            )
        self.nodes = np.array([entry.node for entry in entries if entry.node != NO_ID], int)
        self.terms = np.array([entry.term for entry in entries])
        # The strength of the POV: 1 for a single word, and less for a sentence, which is less specific.
        self.focus = len(entries) ** -0.5
        # For each node: its mutual information with the POV over passages.
        self.mic = self._compute_passage_mic()
        idf = model.passages.idf[lexicon.get_node_terms(self.nodes)]
        cosines = model.vectors @ normalize_vectors(idf @ model.vectors[self.nodes])
        # For each node: a combination of that MIC and its cosine with the POV words.
        self.affinities: Array = (cosines + self.mic / MIC_SCALE) / AFFINITY_SCALE
        self._is_reinforced = np.zeros(len(cosines), bool)
        self._is_reinforced[select_top_k(self.affinities, REINFORCED_CONTEXT_COUNT)] = True
        self._total_count = model.links.totals.sum()

    def _compute_passage_mic(self) -> Array:
        """Return, for each node, log(observed count / expected count) in the POV's top passages."""
        model, passages = self._model, self._model.passages
        term_indices, posting_passages, impacts = passages.postings.gather_rows(self.terms)
        passage_ids, inverse = np.unique(posting_passages, return_inverse=True)
        scores = np.bincount(inverse, impacts * passages.idf[self.terms][term_indices])
        # Ties are common, and `select_top_k` would break them arbitrarily.
        top_passages = passage_ids[np.argsort(-scores, kind="stable")[:POV_PASSAGE_COUNT]]
        terms = model.lexicon.word_term[passages.term_vectors.gather_rows(top_passages)[1]]
        observed = np.bincount(terms, minlength=len(passages.frequencies))[model.node_parts]
        expected = passages.frequencies[model.node_parts] * (
            len(top_passages) / max(passages.passage_count, 1)
        )
        mic: Array = np.log((observed + 1) / (expected + 1)).min(axis=1).astype(np.float32)
        return mic

    def compute_shifted_vectors(self, nodes: Array) -> Array:
        """Return each node's unit vector, shifted toward those of its contexts that the POV reinforces."""
        model = self._model
        rows, contexts, counts = model.links.counts.gather_rows(nodes)
        mask = self._is_reinforced[contexts]
        rows, contexts, counts = rows[mask], contexts[mask], counts[mask].astype(np.float32)
        totals = model.links.totals
        pmi = np.log(counts * self._total_count / (totals[nodes[rows]] * totals[contexts]))
        # Node 0 is appended so that `weights` has a column even if no context is reinforced.
        unique_contexts, columns = np.unique(np.append(contexts, 0), return_inverse=True)
        weights = np.zeros((len(nodes), len(unique_contexts)), np.float32)
        weights[rows, columns[:-1]] = (
            np.maximum(pmi, 0)
            * np.log1p(counts)
            * (compute_reinforcement(self.affinities[contexts], self._alpha) - 1)
        )
        # Drop each node's strongest context, so that a single context cannot change its sense: "trout" must
        # not become an instrument because it occurs next to "bass".
        weights[np.arange(len(nodes)), weights.argmax(axis=1)] = 0
        shift = weights @ model.vectors[unique_contexts]
        shift /= np.linalg.norm(shift, axis=1, keepdims=True) + SHIFT_DAMPING
        return normalize_vectors(model.vectors[nodes] + (BASE_SHIFT_WEIGHT + self.focus) * shift)

    def compute_relevance(self, nodes: Array, others: Array) -> Array:
        """Return a factor of at most 1 for each pair of nodes, lowest if both are unrelated to the POV."""
        strengths = np.tanh(
            RELEVANCE_SLOPE * (np.maximum(self.mic[nodes], 0) + np.maximum(self.mic[others], 0))
        )
        factors: Array = 1 - IRRELEVANCE_PENALTY * self.focus**FOCUS_EXPONENT * (1 - strengths)
        return factors


def compute_closeness(vectors: Array, other_vectors: Array, ranked_vectors: Array) -> Array:
    """Score each pair of vectors by its mutual neighbor ranks among `ranked_vectors`.

    The score is 1 for mutual nearest neighbors, and near 0 if no vector is close to both. Unlike cosines,
    ranks are comparable across regions: any two birds have a higher cosine than two synonyms of "quick".
    """
    cosines = np.einsum("ij,ij->i", vectors, other_vectors)
    mean_log_ranks, bridge_cosines = np.zeros((2, len(cosines)))
    for start in range(0, len(cosines), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        cosine_matrices = [
            (rows[:1] if (rows == rows[0]).all() else rows) @ ranked_vectors.T
            for rows in (vectors[block], other_vectors[block])
        ]
        for matrix in cosine_matrices:
            # Subtract 1 for the word itself.
            ranks = np.count_nonzero(matrix > cosines[block, None] + _COSINE_TOLERANCE, axis=1) - 1
            mean_log_ranks[block] += np.log1p(np.maximum(ranks, 0) / RANK_SMOOTHING) / 2
        bridge_cosines[block] = np.minimum(*cosine_matrices).max(axis=1)
    reliability = np.clip(cosines / MIN_RELIABLE_COSINE, 0, 1)
    rank_scores = (1 - mean_log_ranks / np.log1p(len(ranked_vectors) / RANK_SMOOTHING)) * reliability
    # Two words are also close if a third word, the bridge, is similar to both.
    closeness: Array = np.maximum(rank_scores, np.maximum(bridge_cosines, 0) ** 2)
    return closeness


def compute_role_overlap(model: Model, node: int, other: int) -> float:
    """Return the Bhattacharyya coefficient of two nodes' distributions over (word, side); see section 3.2."""
    (columns, counts), (other_columns, other_counts) = model.roles.rows[node], model.roles.rows[other]
    indices, other_indices = find_in_sorted(other_columns, columns)
    normalizer = max(float(counts.sum()) * float(other_counts.sum()), 1)
    return float(np.sqrt(counts[indices].astype(float) * other_counts[other_indices] / normalizer).sum())


def compute_passage_score(model: Model, term: int, other: int) -> float:
    """Return two terms' mutual information over passages, scaled to [0, `MAX_PASSAGE_SCORE`].

    Occurrences are weighted by squared impact, so that an incidental mention counts little.
    """
    passages = model.passages
    (passage_ids, impacts), (_, other_impacts) = passages.postings[term], passages.postings[other]
    weights, other_weights = (impacts / 255) ** 2, (other_impacts / 255) ** 2
    observed = weights @ passages.get_impacts(other, passage_ids) ** 2
    expected = weights.sum() * other_weights.sum() / max(passages.passage_count, 1)
    pmi = np.log((observed + PASSAGE_PMI_SMOOTHING) / (expected + PASSAGE_PMI_SMOOTHING))
    return float(np.clip((pmi + 1) / (FULL_SCORE_PASSAGE_PMI + 1), 0, MAX_PASSAGE_SCORE))


def compute_coordination_score(model: Model, node: int, other: int) -> float:
    """Return a score in [0, 1] for how often two nodes occur in the same list, as in "cats and dogs"."""
    sides, counts = model.roles.get_sides_between(node, other)
    totals = model.roles.totals
    relative_count = counts[sides // 2 == LISTED].sum() / np.sqrt(totals[node] * totals[other] + 1)
    return min(float(np.log1p(COORDINATION_GAIN * relative_count)) / COORDINATION_SCALE, 1.0)


def compute_pov_similarities(
    model: Model, nodes: Array, others: Array, pov: PointOfView | None = None
) -> Array:
    """Return the `pov` measure, a symmetric similarity in [0, 1], for each pair `nodes[i]`, `others[i]`."""
    unique_nodes, inverse = np.unique(np.concatenate([nodes, others]), return_inverse=True)
    unique_vectors = pov.compute_shifted_vectors(unique_nodes) if pov else model.vectors[unique_nodes]
    vectors, other_vectors = unique_vectors[inverse[: len(nodes)]], unique_vectors[inverse[len(nodes) :]]
    closeness = compute_closeness(vectors, other_vectors, model.vectors[:RANKED_NODE_COUNT])
    term_pairs = zip(model.lexicon.get_node_terms(nodes), model.lexicon.get_node_terms(others), strict=True)
    passage_scores = np.array([compute_passage_score(model, *pair) for pair in term_pairs])
    node_pairs = list(zip(nodes.tolist(), others.tolist(), strict=True))
    role_overlaps = np.array([compute_role_overlap(model, *pair) for pair in node_pairs])
    coordination_scores = np.array([compute_coordination_score(model, *pair) for pair in node_pairs])
    relevance: Array | float = 1.0
    if pov:
        # Ranks, passages and roles reflect a word's dominant sense, so their weight falls as focus rises.
        cosines = np.einsum("ij,ij->i", vectors, other_vectors).clip(0, 1)
        closeness += pov.focus * POV_COSINE_WEIGHT * (cosines - closeness)
        passage_scores, role_overlaps, coordination_scores = (
            scores * (1 - pov.focus) for scores in (passage_scores, role_overlaps, coordination_scores)
        )
        relevance = pov.compute_relevance(nodes, others)
    similarities = (1 - ROLE_WEIGHT) * (
        closeness + (1 - closeness) * passage_scores
    ) + ROLE_WEIGHT * role_overlaps
    similarities = np.maximum(similarities - COORDINATION_WEIGHT * coordination_scores, 0) * relevance
    root_profiles = np.sqrt(model.roles.compute_profiles(unique_nodes))[inverse].reshape(2, len(nodes), -1)
    profile_overlaps = root_profiles.prod(axis=0).sum(axis=1)
    similarities *= 1 - ROLE_MISMATCH_PENALTY * (1 - profile_overlaps) * (1 - closeness) ** 2
    return np.where(nodes == others, 1.0, similarities)

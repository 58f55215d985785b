"""Decides whether the documents show that a learned term fits this query."""

from typing import NamedTuple

import numpy as np

from expander.expand.context import AnalyzedQuery
from expander.expand.plan import Expansion
from expander.expand.query_vector import QueryVectors, compute_text_vector
from expander.model.arrays import Array
from expander.model.lexicon import NO_ID
from expander.model.schema import Model

# The voters that must contain a term, beyond CHANCE_FACTOR times the number that would by chance.
# One is enough for a related term of a query with few matches.
MIN_VOTES, MIN_POV_VOTES, CHANCE_FACTOR = 2, 4, 1.5
# The rate at which a term must occur near a word that is adjacent to its source, relative to the source's.
MIN_SLOT_RATIO = 0.1
# For a source with no adjacent word: the cosine of the two words' contexts, times `similarity_scale`.
MIN_CONTEXT_COSINE = 0.3
# The voters of a common word all contain that word, so its substitute may be in passages further away.
MIN_COSINE_RATIO, MAX_SAMPLED_PASSAGES = 0.5, 100
# Under an explicit POV: the cosine that a related term needs with the typed words, and with the POV.
MIN_POV_COSINE = 0.25


def count_votes(model: Model, term: int, passage_ids: Array) -> int:
    """Return how many of the passages contain `term`."""
    return int(np.count_nonzero(model.passages.get_impacts(term, passage_ids)))


class Evidence(NamedTuple):
    query: AnalyzedQuery
    vectors: QueryVectors
    # The IDs of the passages nearest to the query, nearest first.
    voters: Array

    def supports(self, expansion: Expansion) -> bool:
        """Return whether enough voters contain the term, or it fills its source's slot."""
        query, model, passages = self.query, self.query.model, self.query.model.passages
        term = model.get_rarest_term(expansion.term)
        chance_votes = len(self.voters) * passages.frequencies.data[term] / passages.passage_count
        votes = count_votes(model, term, self.voters) - int(CHANCE_FACTOR * chance_votes)
        if expansion.kind == "related":
            if query.pov_words:
                return votes >= MIN_POV_VOTES or self._is_near_both_vectors(expansion.term)
            min_votes = 1 if query.has_few_matches(()) else MIN_VOTES
            return votes >= min_votes or self._fills_slot(expansion)
        is_whole_query = expansion.end_index - expansion.start_index == len(query.words)
        return (
            votes >= MIN_VOTES
            or (is_whole_query and self._has_near_passage(term))
            or self._fills_slot(expansion)
        )

    def _is_near_both_vectors(self, text: str) -> bool:
        """Co-occurrence with the POV, which earlier stages require, also holds for unrelated words."""
        vector = compute_text_vector(self.query.model, text)
        return vector is not None and all(
            other is None or (vector * other).sum() >= MIN_POV_COSINE
            for other in (self.vectors.typed, self.vectors.pov)
        )

    def _has_near_passage(self, term: int) -> bool:
        model = self.query.model
        assert model.semantics
        sample = model.passages.postings[term][0][:MAX_SAMPLED_PASSAGES]
        cosines = model.semantics.score_passages(np.append(sample, self.voters[-1]), self.vectors.combined)
        return bool((cosines[:-1] >= MIN_COSINE_RATIO * cosines[-1]).any())

    def _fills_slot(self, expansion: Expansion) -> bool:
        """Return whether the term occurs with the same words as its source (Nagamatsu and Tanaka)."""
        query, model, start, end = self.query, self.query.model, expansion.start_index, expansion.end_index
        if (node := model.get_node(expansion.term)) == NO_ID:
            return False
        source_node = query.mask.model.get_node(query.get_normalized_text(start, end))
        adjacent_nodes = []
        for words in query.words[:start][::-1], query.words[end:]:
            nodes = [entry.node for word in words for entry in word.entries if entry.node != NO_ID]
            adjacent_nodes += nodes[:1]
        if not adjacent_nodes:
            cosine = float(model.vectors[node] @ model.vectors[source_node]) if source_node != NO_ID else 0
            return cosine >= MIN_CONTEXT_COSINE * model.similarity_scale
        return any(
            _get_rate(model, node, adjacent) > MIN_SLOT_RATIO * _get_rate(model, source_node, adjacent)
            for adjacent in adjacent_nodes
        )


def _get_rate(model: Model, node: int, context_node: int) -> float:
    """Return the share of the co-occurrences of `node` that are with `context_node`."""
    if node == NO_ID:
        return 0
    return model.get_cooccurrence_count(node, context_node) / max(int(model.links.totals[node]), 1)

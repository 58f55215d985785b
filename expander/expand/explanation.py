"""Finds the evidence for an expansion: words that the documents use with its term."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from expander.analysis.tokenizer import is_plain_word, is_stop_word, split_query, tokenize
from expander.cache import memoize
from expander.expand.plan import TRUSTED_ORIGINS, Expansion, Plan
from expander.model.arrays import find_in_sorted, select_top_k
from expander.model.lexicon import NO_ID
from expander.model.roles import NEAR, SIDE_NAMES, SharedContext
from expander.model.schema import Model

MAX_DISPLAYED_CONTEXTS = 2
# Far above MAX_DISPLAYED_CONTEXTS, because few candidates are visible to the caller of a private index.
MAX_CANDIDATE_CONTEXTS = 40
MAX_RERANKED_CONTEXTS = 6
MAX_EVIDENCE_PASSAGES = 2
# An informative context word is neither very rare nor very common in the language, is not a frequent unit
# of measure, and has a minimum mean encoder cosine with the term and the source.
MIN_CONTEXT_ZIPF, MAX_CONTEXT_ZIPF = 2.5, 5.3
MIN_CONTEXT_LENGTH = 3
EXCLUDED_UNIT_COUNT = 40
MIN_CONTEXT_COSINE = 0.2
# Score multiplier for a context that co-occurs with one of the first MAX_REINFORCING_WORDS POV words.
POV_REINFORCEMENT = 4.0
MAX_REINFORCING_WORDS = 3
_CONTEXT_BYTES = 250
_NEAR_SIDE = SIDE_NAMES[2 * NEAR]


class Visibility:
    """Decides which words an explanation may use. This base class allows all, as a public index does."""

    def is_visible(self, text: str) -> bool:
        """Return whether `text` may be displayed."""
        return True

    def is_confirmed(self, text: str) -> bool:
        """Return whether the corpus statistics of the query word or POV word `text` may be used."""
        return True

    def iter_neighbors(self, term: str) -> Iterable[str]:
        """Yield words that occur near `term` in the hits, nearest first."""
        return ()


PUBLIC_VISIBILITY = Visibility()


class _ScoredContext(NamedTuple):
    gain: float
    node: int
    context: SharedContext


class Explainer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._excluded_units = frozenset(model.usage.units[:EXCLUDED_UNIT_COUNT])
        self._get_contexts = memoize(self._find_contexts, lambda contexts: _CONTEXT_BYTES * len(contexts))

    def explain(
        self, plan: Plan, expansion: Expansion, visibility: Visibility = PUBLIC_VISIBILITY
    ) -> Expansion:
        """Return `expansion` with `pov`, `because` and `like` set, as far as `visibility` allows."""
        model, source = self._model, expansion.corrected_source or expansion.source
        other_words = [
            word.text
            for word in (*plan.words[: expansion.start_index], *plan.words[expansion.end_index :])
            if not is_stop_word(word.text.lower()) and word.text[0].isalnum()
        ]
        pov_words = plan.pov or other_words
        expansion = expansion._replace(
            pov=tuple(dict.fromkeys(pov_words or [word.text for word in split_query(expansion.source)])),
            corrected_source=source if expansion.corrected_source and visibility.is_visible(source) else "",
        )
        if expansion.origin in ("rule", "spelling", "quantity"):
            return expansion
        confirmed_words = filter(visibility.is_confirmed, pov_words[:MAX_REINFORCING_WORDS])
        pov_nodes = [node for node in map(model.get_node, confirmed_words) if node != NO_ID]
        source_node = model.get_node(source) if visibility.is_confirmed(source) else NO_ID
        shared = self._select_contexts(model.get_node(expansion.term), source_node, pov_nodes, visibility)
        same_source_terms = [
            other.term
            for other in plan.expansions
            if other.start_index == expansion.start_index and other.end_index == expansion.end_index
            if other.term != expansion.term and TRUSTED_ORIGINS.isdisjoint((other.origin, expansion.origin))
        ]
        return expansion._replace(
            because=shared or self._select_own_contexts(expansion.term, source, pov_nodes, visibility),
            shares_contexts=bool(shared),
            like=tuple(islice(filter(visibility.is_visible, same_source_terms), 1)),
        )

    def _select_contexts(
        self, node: int, source_node: int, pov_nodes: list[int], visibility: Visibility
    ) -> tuple[SharedContext, ...]:
        """Return the best visible contexts that the nodes share. Those that fit the POV are preferred."""
        candidates = (
            candidate
            for candidate in self._get_contexts(node, source_node)
            if candidate.node not in pov_nodes and visibility.is_visible(candidate.context.term)
        )
        ranked = sorted(
            islice(candidates, MAX_RERANKED_CONTEXTS),
            key=lambda candidate: -candidate.gain * self._get_reinforcement(pov_nodes, candidate.node),
        )
        return tuple([candidate.context for candidate in ranked[:MAX_DISPLAYED_CONTEXTS]])

    def _select_own_contexts(
        self, term: str, source: str, pov_nodes: list[int], visibility: Visibility
    ) -> tuple[SharedContext, ...]:
        """Return words that occur with `term`: in the corpus, or else in a hit, or else in one passage."""
        model, node = self._model, self._model.get_node(term)
        used_keys = set(map(model.get_key, tokenize(f"{term} {source}")))
        contexts = self._select_contexts(node, node, pov_nodes, visibility)
        if contexts := tuple(
            [context for context in contexts if model.get_key(context.term) not in used_keys]
        ):
            return contexts
        selected = []
        for word in chain(visibility.iter_neighbors(term), self._iter_passage_words(term)):
            is_eligible = is_plain_word(word) and self._is_informative(word) and visibility.is_visible(word)
            if is_eligible and (key := model.get_key(word)) not in used_keys:
                used_keys.add(key)
                selected.append(SharedContext(word, _NEAR_SIDE))
                if len(selected) == MAX_DISPLAYED_CONTEXTS:
                    break
        return tuple(selected)

    def _iter_passage_words(self, term: str) -> Iterator[str]:
        """Yield the words of the first passages that contain `term`, by descending weight in each."""
        model, passages = self._model, self._model.passages
        if (term_id := model.get_rarest_term(term)) != NO_ID:
            for passage_id in passages.postings[term_id][0][:MAX_EVIDENCE_PASSAGES].tolist():
                word_ids, weights = passages.term_vectors[passage_id]
                yield from model.lexicon.words.take(word_ids[np.argsort(weights, kind="stable")[::-1]])

    def _get_reinforcement(self, pov_nodes: list[int], context_node: int) -> float:
        cooccurs = any(self._model.get_cooccurrence_count(node, context_node) for node in pov_nodes)
        return POV_REINFORCEMENT if cooccurs else 1

    def _find_contexts(self, node: int, source_node: int) -> list[_ScoredContext]:
        """Return the contexts that both nodes have, by descending information gain. They may be one node."""
        if NO_ID in (node, source_node):
            return []
        model, lexicon, table = self._model, self._model.lexicon, self._model.links.properties
        (contexts, gains), (source_contexts, source_gains) = table[node], table[source_node]
        indices, source_indices = find_in_sorted(source_contexts, contexts)
        # Unlike the sum in the paper, a geometric mean requires a high gain for both words.
        joint_gains = np.sqrt(gains[indices].astype(np.float32) * source_gains[source_indices])
        top_indices = select_top_k(joint_gains, MAX_CANDIDATE_CONTEXTS)
        indices, source_indices = indices[top_indices], source_indices[top_indices]
        context_nodes = contexts[indices]
        word_ids = lexicon.node_word[context_nodes]
        is_eligible = ~model.usage.is_name[word_ids]
        if model.similar_terms:
            pair_word_ids = lexicon.node_word[[node, source_node]]
            vectors = model.similar_terms.get_word_vectors(np.append(word_ids, pair_word_ids))
            is_eligible &= (vectors[:-2] @ vectors[-2:].T).mean(axis=1) >= MIN_CONTEXT_COSINE
        # A context has a side only if it is on the same side of both words.
        sides = model.links.property_sides[table.starts[node] + indices]
        sides = sides * (sides == model.links.property_sides[table.starts[source_node] + source_indices])
        excluded_terms = set(model.node_parts[[node, source_node]].ravel().tolist())
        excluded_terms.update(
            [other for term in excluded_terms for other in model.contrasts[term][0].tolist()]
        )
        results = []
        for rank in np.flatnonzero(is_eligible).tolist():
            text, term = lexicon.words[word_ids[rank]], int(lexicon.word_term[word_ids[rank]])
            if term not in excluded_terms and self._is_informative(text):
                excluded_terms.add(term)
                context = SharedContext(text, SIDE_NAMES[sides[rank]])
                gain = float(joint_gains[top_indices[rank]])
                results.append(_ScoredContext(gain, int(context_nodes[rank]), context))
        return results

    def _is_informative(self, word: str) -> bool:
        language = self._model.language
        return (
            (not language.code or MIN_CONTEXT_ZIPF <= language.get_zipf(word) <= MAX_CONTEXT_ZIPF)
            and word not in self._excluded_units
            and (len(word) >= MIN_CONTEXT_LENGTH or not word.isascii())
        )

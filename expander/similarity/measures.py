"""A common interface to the six word similarity measures, and nearest-neighbor search with any of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from expander.analysis.tokenizer import tokenize
from expander.errors import ExpanderError, UnknownWordError
from expander.model.arrays import Array, select_top_k
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.model.wordnet import WordNet
from expander.similarity.blend import compute_blend_similarities, get_encoder_neighbors, resolve_word
from expander.similarity.cooccurrence import (
    compute_all_cooccurrence_similarities,
    compute_cooccurrence_similarity,
)
from expander.similarity.pov import DEFAULT_ALPHA, PointOfView, compute_pov_similarities
from expander.similarity.taxonomy import (
    compute_depth_similarity,
    compute_link_similarity,
    compute_word_similarity,
    find_nearest_lemmas,
)

_WORDNET_MEASURES = {"depth": compute_depth_similarity, "link": compute_link_similarity}
_VECTOR_MEASURES = ("blend", "pov")
DEFAULT_MEASURE = "blend"
POV_MEASURES = (*_VECTOR_MEASURES, "pov-paper")
MEASURES = (*POV_MEASURES, "cooccur", *_WORDNET_MEASURES)
MAX_TOP = 1_000
MAX_ALPHA = 100
# A cheaper measure retrieves `top` plus this many candidates, which the requested measure then reranks.
_EXTRA_CANDIDATES = 200
_SYNSETS_PER_CANDIDATE = 3


class Measure:
    """The measure `name`, under the point-of-view words `pov` with reinforcement base `alpha`."""

    def __init__(
        self, model: Model, name: str, pov: Sequence[str] = (), alpha: float = DEFAULT_ALPHA
    ) -> None:
        if name not in MEASURES:
            raise ExpanderError(f"unknown measure {name!r}: choose from {', '.join(MEASURES)}")
        if not 1 <= alpha <= MAX_ALPHA:
            raise ExpanderError(f"alpha must be from 1 to {MAX_ALPHA}, not {alpha}")
        if pov and name not in POV_MEASURES:
            raise ExpanderError(
                f"the measure {name} supports no point of view: choose from {', '.join(POV_MEASURES)}"
            )
        if name in _WORDNET_MEASURES and model.wordnet is None:
            raise ExpanderError(f"the measure {name} needs WordNet: build from English text, with --wordnet")
        self._model, self._name, self._alpha = model, name, alpha
        self._wordnet: WordNet | None = model.wordnet if name in _WORDNET_MEASURES else None
        self.pov = PointOfView(model, pov, alpha) if pov else None

    def _resolve_node(self, word: str) -> int:
        """Return the node of `word`, or `NO_ID`. `blend` falls back to the node of an encoder neighbor."""
        if self._name != "blend":
            return self._model.get_node(word)
        word_id, _ = resolve_word(self._model, word, self.pov)
        return NO_ID if word_id == NO_ID else int(self._model.lexicon.word_node[word_id])

    def has_word(self, word: str) -> bool:
        """Return whether this measure can score `word`."""
        if self._wordnet:
            return bool(self._wordnet.get_senses(_normalize_word(word)))
        return self._resolve_node(word) != NO_ID

    def require_word(self, word: str) -> None:
        """Raise `UnknownWordError` if this measure cannot score `word`."""
        if not self.has_word(word):
            if self._wordnet:
                raise UnknownWordError(f"unknown word {word!r}: it is not in WordNet")
            self._model.lexicon.require_node(word)

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> Array:
        """Return the similarity of each pair. `has_word` must be true for every word."""
        model = self._model
        if not pairs:
            return np.zeros(0)
        if wordnet := self._wordnet:
            measure = _WORDNET_MEASURES[self._name]
            return np.array(
                [compute_word_similarity(wordnet, measure, *map(_normalize_word, pair)) for pair in pairs]
            )
        if self._name == "blend":
            resolved = np.array([[resolve_word(model, word, self.pov) for word in pair] for pair in pairs])
            word_ids, discounts = resolved[:, :, 0].astype(int), resolved[:, :, 1].prod(axis=1)
            scores = compute_blend_similarities(model, word_ids[:, 0], word_ids[:, 1], self.pov) * discounts
            is_identical = [_normalize_word(word) == _normalize_word(other) for word, other in pairs]
            return np.where(is_identical, 1.0, scores)
        nodes = np.array([(model.get_node(word), model.get_node(other)) for word, other in pairs], int)
        if self._name == "pov":
            return compute_pov_similarities(model, nodes[:, 0], nodes[:, 1], self.pov)
        return np.array([self._score_shared_contexts(*pair) for pair in nodes.tolist()])

    def _score_shared_contexts(self, node: int, other: int) -> float:
        if self._name == "cooccur":
            return compute_cooccurrence_similarity(self._model, node, other)
        # By default the two words themselves are the point of view (Nagamatsu and Tanaka, section 4.1).
        pov_nodes = self.pov.nodes.tolist() if self.pov else [node, other]
        return compute_cooccurrence_similarity(self._model, node, other, pov_nodes, self._alpha)

    def find_candidates(self, word: str, count: int) -> list[str]:
        """Return about `count` displayable words that are nearest to `word` by a cheaper approximation."""
        model, node = self._model, self._resolve_node(word)
        if self._wordnet:
            lemmas = find_nearest_lemmas(self._wordnet, _normalize_word(word), _SYNSETS_PER_CANDIDATE * count)
            is_eligible = model.get_neighbor_mask(node) if node != NO_ID else model.node_shown
            return [
                lemma
                for lemma in lemmas
                if model.lexicon.words.find(lemma) is not None
                and model.get_node(lemma) != NO_ID
                and is_eligible[model.get_node(lemma)]
            ]
        if self._name not in _VECTOR_MEASURES:
            estimates = compute_all_cooccurrence_similarities(model, node)
        elif self.pov:
            cosines = model.vectors @ self.pov.compute_shifted_vectors(np.array([node]))[0]
            estimates = cosines * self.pov.compute_relevance(np.array([node]), np.arange(len(model.vectors)))
        else:
            estimates = model.vectors @ model.vectors[node]
        is_eligible = model.get_neighbor_mask(node)
        if self._name == "blend":
            # If `node` belongs to an encoder neighbor that replaced `word`, it is the best candidate.
            is_eligible[node] = model.get_node(word) == NO_ID
            estimates[[other for other, _ in get_encoder_neighbors(model, word)]] = np.inf
        eligible_nodes = np.flatnonzero(is_eligible)
        return model.lexicon.get_node_words(eligible_nodes[select_top_k(estimates[eligible_nodes], count)])


def list_available_measures(model: Model) -> list[str]:
    """Return the measures that `model` supports. Without an encoder `blend` equals `pov`, and is omitted."""
    unavailable = [*(() if model.wordnet else _WORDNET_MEASURES), *(() if model.similar_terms else ["blend"])]
    return [name for name in MEASURES if name not in unavailable]


def find_similar_words(
    model: Model,
    word: str,
    other: str | None = None,
    pov: Sequence[str] = (),
    measure: str = DEFAULT_MEASURE,
    top: int = 10,
    alpha: float = DEFAULT_ALPHA,
) -> list[dict[str, Any]]:
    """Return `term` and `similarity` for the `top` words most similar to `word`, in descending order.

    If `other` is provided, return only the row for `other`.
    """
    if not 1 <= top <= MAX_TOP:
        raise ExpanderError(f"top must be from 1 to {MAX_TOP}, not {top}")
    scorer = Measure(model, measure, pov, alpha)
    scorer.require_word(word)
    if other is not None:
        scorer.require_word(other)
        return [_make_row(other.lower(), scorer.score_pairs([(word, other)])[0])]
    candidates = scorer.find_candidates(word, top + _EXTRA_CANDIDATES)
    scores = scorer.score_pairs([(word, candidate) for candidate in candidates])
    rows: dict[str, dict[str, Any]] = {}
    input_keys = {model.get_key(text) for text in (word, *pov)}
    for index in select_top_k(scores, len(scores)).tolist():
        if scores[index] > 0 and (key := model.get_key(candidates[index])) not in input_keys:
            rows.setdefault(key, _make_row(candidates[index], scores[index]))
    return list(rows.values())[:top]


def _normalize_word(word: str) -> str:
    return " ".join(tokenize(word))


def _make_row(term: str, similarity: float) -> dict[str, Any]:
    return {"term": term, "similarity": round(float(similarity), 4)}

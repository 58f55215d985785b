"""The default measure, `blend`: a weighted mean of the `pov` measure and the pretrained encoder's cosine.

Corpus statistics overrate words that merely co-occur, and the encoder overrates words with similar spelling.
Few word pairs are overrated by both.
"""

import numpy as np

from expander.analysis.tokenizer import tokenize
from expander.model.arrays import Array
from expander.model.lexicon import NO_ID
from expander.model.schema import Model
from expander.model.similar_terms import Neighbor, SimilarTerms
from expander.similarity.pov import PointOfView, compute_pov_similarities

ENCODER_WEIGHT = 0.5


def compute_blend_similarities(
    model: Model, words: Array, other_words: Array, pov: PointOfView | None
) -> Array:
    """Return a symmetric similarity in [0, 1] for each pair of word IDs. Every word must have a node."""
    nodes, others = model.lexicon.word_node[words], model.lexicon.word_node[other_words]
    corpus_scores = compute_pov_similarities(model, nodes, others, pov)
    if not (similar_terms := model.similar_terms):
        return corpus_scores
    vectors, other_vectors = (get_encoder_vectors(model, similar_terms, ids) for ids in (words, other_words))
    encoder_scores = np.einsum("ij,ij->i", vectors, other_vectors).clip(0, 1)
    # A word that is too rare to be encoded has little corpus evidence too, so the corpus score is discounted.
    is_encoded = vectors.any(axis=1) & other_vectors.any(axis=1)
    encoder_scores = np.where(is_encoded, encoder_scores, corpus_scores / 2)
    encoder_weight = ENCODER_WEIGHT
    if pov:  # the encoder represents only a word's dominant sense
        encoder_scores = encoder_scores * pov.compute_relevance(nodes, others)
        encoder_weight *= 1 - pov.focus / 2
    return np.where(
        words == other_words, 1.0, corpus_scores + encoder_weight * (encoder_scores - corpus_scores)
    )


def get_encoder_vectors(model: Model, similar_terms: SimilarTerms, words: Array) -> Array:
    """Return the encoder vector of each word ID or, if it has none, of its node's most frequent word.

    The word's vector is preferred because unrelated words, like "polite" and "politics", can share a node.
    """
    word_vectors = similar_terms.get_word_vectors(words)
    node_vectors = similar_terms.get_word_vectors(model.lexicon.node_word[model.lexicon.word_node[words]])
    return np.where(word_vectors.any(axis=1, keepdims=True), word_vectors, node_vectors)


def get_encoder_neighbors(model: Model, word: str) -> list[tuple[int, Neighbor]]:
    """Return (node, neighbor) for each encoder neighbor of `word` that has a node, most acceptable first."""
    neighbors = model.similar_terms.get_neighbors(" ".join(tokenize(word))) if model.similar_terms else None
    return [
        (node, neighbor)
        for neighbor in neighbors or ()
        if (node := int(model.lexicon.word_node[neighbor.word])) != NO_ID
    ]


def resolve_word(model: Model, word: str, pov: PointOfView | None = None) -> tuple[int, float]:
    """Return the ID of a word with a node that represents `word`, and its similarity to `word`.

    That is `word` itself if it has a node, else its best acceptable encoder neighbor, else `(NO_ID, 0.0)`.
    """
    if (entry := model.lexicon.lookup_text(word)) and entry.node != NO_ID:
        return entry.word, 1.0
    candidates = [
        (node, neighbor)
        for node, neighbor in get_encoder_neighbors(model, word)
        if not neighbor.guard and neighbor.related_log_odds > 0
    ]
    if not candidates:
        return NO_ID, 0.0
    _, best_neighbor = max(
        candidates, key=lambda pair: pair[1].cosine + (pov.affinities[pair[0]] if pov else 0)
    )
    return best_neighbor.word, best_neighbor.cosine

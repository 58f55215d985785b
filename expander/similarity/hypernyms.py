"""Finds the common hypernyms of words, from "X such as Y" patterns in the corpus and from WordNet."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from expander.analysis.tokenizer import is_plain_word
from expander.model.lexicon import NO_ID
from expander.model.roles import KIND
from expander.model.schema import Model
from expander.model.wordnet import NOUN, WordNet
from expander.similarity.pov import PointOfView, compute_reinforcement

MAX_HYPERNYMS_PER_SOURCE = 3
# The minimum score of a hypernym, as a fraction of the top score from the same source.
MIN_RELATIVE_SCORE = 0.2
# The minimum mean cosine with the words. In "fans of bands such as X" the pattern can match the wrong noun.
MIN_SIMILARITY = 0.15
POV_EXPONENT = 3
# A WordNet hypernym scores `sense_probability ** SENSE_EXPONENT * DISTANCE_DECAY ** distance`.
SENSE_EXPONENT = 0.5
DISTANCE_DECAY = 0.6
# A synset is labeled with the lemma that maximizes `sense_probability ** LABEL_EXPONENT / len(lemma)`.
LABEL_EXPONENT = 0.3
# A synset is too general to explain anything if its depth is at most this and it has one of these head words.
_MAX_GENERIC_DEPTH = 6
_GENERIC_HEAD_WORDS = {
    "entity", "object", "whole", "unit", "thing", "abstraction", "artifact", "artefact", "instrumentality",
    "instrumentation", "matter", "attribute", "relation", "state", "event", "act", "group", "grouping",
    "feature", "cognition", "knowledge", "noesis", "measure", "being", "organism", "agent", "cause", "agency",
}  # fmt: skip
_HYPERNYM_SIDE = 2 * KIND + 1


def find_hypernyms(model: Model, nodes: Sequence[int], pov: PointOfView | None) -> list[dict[str, Any]]:
    """Return a `term` and its `source` ("documents" or "wordnet") for each common hypernym of `nodes`."""
    words = model.lexicon.get_node_words(np.array(nodes))
    candidates_by_source = {"documents": _score_corpus_hypernyms(model, nodes)}
    if model.wordnet:
        candidates_by_source["wordnet"] = _score_wordnet_hypernyms(model.wordnet, words)
    rows: dict[str, dict[str, Any]] = {}
    input_keys = {model.get_key(word) for word in words}
    for source, candidates in candidates_by_source.items():
        ranked = sorted(
            ((score * _compute_pov_factor(model, term, pov), term) for term, score in candidates),
            reverse=True,
        )
        for score, term in ranked[:MAX_HYPERNYMS_PER_SOURCE]:
            if score >= MIN_RELATIVE_SCORE * ranked[0][0] and model.get_key(term) not in input_keys:
                rows.setdefault(model.get_key(term), {"term": term, "source": source})
    return list(rows.values())


def _compute_pov_factor(model: Model, term: str, pov: PointOfView | None) -> float:
    node = model.get_node(term)
    return (
        float(compute_reinforcement(pov.affinities[node])) ** POV_EXPONENT if pov and node != NO_ID else 1.0
    )


def _score_corpus_hypernyms(model: Model, nodes: Sequence[int]) -> Iterator[tuple[str, float]]:
    """Yield (word, score) for each word that the corpus uses as a hypernym of more than half of `nodes`."""
    counts = np.zeros((len(nodes), len(model.vectors)))
    for row, node in enumerate(nodes):
        others, sides, triple_counts = model.roles.get_triples(node)
        counts[row, others[sides == _HYPERNYM_SIDE]] = triple_counts[sides == _HYPERNYM_SIDE]
    has_majority = 2 * np.count_nonzero(counts, axis=0) > len(nodes)
    heads = np.flatnonzero(has_majority & model.get_explanation_mask(nodes))
    similarities = (model.vectors[heads] @ model.vectors[nodes].T).mean(axis=1)
    scores = np.sqrt(counts[:, heads]).sum(axis=0) * similarities
    is_similar = similarities >= MIN_SIMILARITY
    yield from zip(model.lexicon.get_node_words(heads[is_similar]), scores[is_similar].tolist(), strict=True)


def _score_wordnet_hypernyms(wordnet: WordNet, words: Sequence[str]) -> Iterator[tuple[str, float]]:
    """Yield (lemma, score) for each lowest noun synset that is an ancestor of some sense of every word."""
    scores_by_word = [_score_ancestors(wordnet, word) for word in words]
    common = {synset for synset in scores_by_word[0] if all(synset in scores for scores in scores_by_word)}
    higher = {
        ancestor
        for synset in common
        for ancestor, distance in wordnet.get_ancestors(synset).items()
        if distance
    }
    for synset in sorted(common - higher):
        lemmas = wordnet.get_synset_lemmas(synset)
        label, _ = max(lemmas, key=lambda pair: pair[1] ** LABEL_EXPONENT / len(pair[0]))
        is_generic = wordnet.get_depth(synset) <= _MAX_GENERIC_DEPTH and any(
            lemma.split()[-1] in _GENERIC_HEAD_WORDS for lemma, _ in lemmas
        )
        if is_plain_word(label) and not is_generic:
            yield label, float(np.mean([scores[synset] for scores in scores_by_word]))


def _score_ancestors(wordnet: WordNet, word: str) -> dict[int, float]:
    """Return the score of each noun synset above `word`, maximized over the senses of `word`."""
    scores: dict[int, float] = {}
    for sense, probability in wordnet.get_senses(word).items():
        for synset, distance in wordnet.get_ancestors(sense).items():
            if distance and wordnet.parts[synset] == NOUN:
                score = probability**SENSE_EXPONENT * DISTANCE_DECAY**distance
                scores[synset] = max(scores.get(synset, 0), score)
    return scores

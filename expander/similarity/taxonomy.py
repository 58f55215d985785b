"""The `depth` and `link` measures over WordNet's hypernym graph (Nagamatsu and Tanaka, section 2.3)."""

from collections.abc import Callable
from itertools import product

import numpy as np

from expander.model.arrays import Array
from expander.model.wordnet import WordNet

type SynsetMeasure = Callable[[WordNet, int, int], float]

# `find_nearest_lemmas` follows paths up to this much longer than the distance to the farthest ancestor.
_MAX_EXTRA_PATH_LENGTH = 2


def compute_depth_similarity(wordnet: WordNet, synset: int, other: int) -> float:
    """Evaluate equation 1: the depth of the deepest common ancestor, divided by the synsets' mean depth."""
    common_ancestors = wordnet.get_ancestors(synset).keys() & wordnet.get_ancestors(other).keys()
    max_depth = max(map(wordnet.get_depth, common_ancestors), default=0)
    return min(max_depth / ((wordnet.get_depth(synset) + wordnet.get_depth(other)) / 2), 1.0)


def compute_link_similarity(wordnet: WordNet, synset: int, other: int) -> float:
    """Evaluate equation 2: 1 / (1 + length of the shortest path through a common ancestor)."""
    distances, other_distances = wordnet.get_ancestors(synset), wordnet.get_ancestors(other)
    common_ancestors = distances.keys() & other_distances.keys()
    return max(
        (1 / (distances[ancestor] + other_distances[ancestor] + 1) for ancestor in common_ancestors),
        default=0.0,
    )


def compute_word_similarity(wordnet: WordNet, measure: SynsetMeasure, word: str, other: str) -> float:
    """Return the maximum of `measure` over all pairs of the two words' synsets, as in equations 1 and 2."""
    pairs = product(wordnet.get_senses(word), wordnet.get_senses(other))
    return max((measure(wordnet, *pair) for pair in pairs), default=0.0)


def find_nearest_lemmas(wordnet: WordNet, word: str, synset_count: int) -> list[str]:
    """Return the lemmas of about `synset_count` synsets that have the shortest paths to a sense of `word`."""
    children, parents, _ = wordnet.hypernyms.gather_rows(np.arange(len(wordnet.parts)))
    ancestors = [pair for sense in wordnet.get_senses(word) for pair in wordnet.get_ancestors(sense).items()]
    max_path_length = max((distance for _, distance in ancestors), default=0) + _MAX_EXTRA_PATH_LENGTH
    is_reached: Array = np.zeros(len(wordnet.parts), bool)
    for path_length in range(max_path_length + 1):
        is_reached[children[is_reached[parents]]] = True
        is_reached[[synset for synset, distance in ancestors if distance == path_length]] = True
        if np.count_nonzero(is_reached) >= synset_count:
            break
    return wordnet.lemmas.take(np.unique(wordnet.members.gather_rows(np.flatnonzero(is_reached))[1]))

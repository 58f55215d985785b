"""Find contrasting terms, which occur in similar contexts but must not expand to each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from itertools import permutations, product

import numpy as np
from scipy import sparse

from expander.model.arrays import Array
from expander.model.roles import LISTED, SIDE_BITS, SIDE_MASK
from expander.model.schema import Model
from ingest.learn.counting import count_pairs, get_row_indices

# Two words are alternatives ("red and blue") if they are coordinated in both orders, with at least this
# count, this share of the rarer word's triples and this cosine.
MIN_COORDINATION_COUNT = 4
MIN_COORDINATION_SHARE = 0.04
MIN_COORDINATION_SIMILARITY = 0.6
# Words that differ by a prefix need this cosine: "stable" and "unstable" pass, "play" and "display" fail.
MIN_PREFIX_ANTONYM_SIMILARITY = 0.3
MIN_STEM_LENGTH = 4
ANTONYM_PREFIXES = (
    *((prefix, "") for prefix in ("un", "non", "dis", "in", "im", "ir", "il", "anti")),
    *(("hyper", "hypo"), ("pre", "post"), ("in", "out"), ("up", "down"), ("over", "under"), ("endo", "exo")),
    *(("micro", "macro"), ("sub", "super"), ("inter", "intra"), ("mono", "poly"), ("homo", "hetero")),
    *(("en", "de"), ("in", "de"), ("in", "ex"), ("north", "south"), ("east", "west")),
)


@dataclass(frozen=True, slots=True)
class Contrasts:
    """Three symmetric matrices."""

    # Nodes by nodes: how often the two are adjacent items of a list.
    coordination_counts: sparse.csr_array
    # Terms by terms: antonyms from opposites.txt, WordNet and `ANTONYM_PREFIXES`.
    antonyms: sparse.csr_array
    # Terms by terms: `antonyms` plus the alternatives that the documents coordinate.
    contrasting: sparse.csr_array


def find_contrasts(model: Model, triples: sparse.csr_array) -> Contrasts:
    lexicon = model.lexicon

    def build_symmetric_matrix(term_pairs: Array) -> sparse.csr_array:
        term_pairs = term_pairs[term_pairs[:, 0] != term_pairs[:, 1]]
        return count_pairs(term_pairs.ravel(), term_pairs[:, ::-1].ravel(), (len(lexicon.terms),) * 2)

    entries = [
        (lexicon.lookup_text(word), lexicon.lookup_text(antonym)) for word, antonym in iter_antonyms(model)
    ]
    dictionary_pairs = np.array(
        [(first.term, second.term) for first, second in entries if first and second], int
    ).reshape(-1, 2)
    prefix_pairs = lexicon.get_node_terms(_find_prefix_antonyms(model))
    antonyms = build_symmetric_matrix(np.concatenate([dictionary_pairs, prefix_pairs]))
    coordinations = _count_coordinations(triples)
    alternatives = build_symmetric_matrix(lexicon.get_node_terms(_find_alternatives(model, coordinations)))
    return Contrasts(coordinations + coordinations.T, antonyms, antonyms + alternatives)


def iter_antonyms(model: Model) -> Iterator[tuple[str, str]]:
    """Yield the word pairs of opposites.txt in both orders, then those of WordNet in alphabetical order."""
    for line in files(__package__).joinpath("opposites.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            for members in permutations(map(str.split, line.split(",")), 2):
                yield from product(*members)
    if wordnet := model.wordnet:
        words, antonyms = (wordnet.lemmas.take(column) for column in wordnet.antonyms.T)
        yield from ((word, antonym) for word, antonym in zip(words, antonyms, strict=True) if word < antonym)


def _count_coordinations(triples: sparse.csr_array) -> sparse.csr_array:
    """Return how often each node (row) directly precedes each other node (column) in a list."""
    is_coordination = (triples.indices & SIDE_MASK) == 2 * LISTED
    coordinates = get_row_indices(triples)[is_coordination], triples.indices[is_coordination] >> SIDE_BITS
    return sparse.csr_array((triples.data[is_coordination], coordinates), shape=(triples.shape[0],) * 2)


def _find_alternatives(model: Model, coordinations: sparse.csr_array) -> Array:
    """Return the node pairs that pass the `MIN_COORDINATION_*` thresholds."""
    in_both_orders = coordinations.minimum(coordinations.T) > 0
    counts = sparse.triu((coordinations + coordinations.T).multiply(in_both_orders), format="coo")
    pairs = np.column_stack([counts.row, counts.col])
    min_totals = model.roles.totals[pairs].min(axis=1)
    pairs = pairs[counts.data >= np.maximum(MIN_COORDINATION_COUNT, MIN_COORDINATION_SHARE * min_totals)]
    alternatives: Array = pairs[model.compute_cosines(*pairs.T) >= MIN_COORDINATION_SIMILARITY]
    return alternatives


def _find_prefix_antonyms(model: Model) -> Array:
    """Return the pairs of similar nodes whose words differ only by a pair in `ANTONYM_PREFIXES`."""
    words = model.lexicon.get_node_words(np.arange(len(model.vectors)))
    nodes = {word: node for node, word in enumerate(words)}
    prefixes = tuple(prefix for prefix, _ in ANTONYM_PREFIXES)
    candidates = [
        (node, nodes[antonym])
        for word, node in nodes.items()
        if word.startswith(prefixes)
        for prefix, antonym_prefix in ANTONYM_PREFIXES
        if word.startswith(prefix)
        and len(word) >= len(prefix) + MIN_STEM_LENGTH
        and (antonym := antonym_prefix + word[len(prefix) :]) in nodes
    ]
    pairs = np.array(candidates, int).reshape(-1, 2)
    min_cosine = MIN_PREFIX_ANTONYM_SIMILARITY * model.similarity_scale
    antonyms: Array = pairs[model.compute_cosines(*pairs.T) >= min_cosine]
    return antonyms

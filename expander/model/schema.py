"""The schema of a stored model. Each array is stored as one file, and every other value in the manifest."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from expander.analysis.analyzer import Analyzer
from expander.analysis.tokenizer import tokenize
from expander.cache import memoize
from expander.model.arrays import (
    EMPTY_ROWS,
    Array,
    QuantizedRows,
    QuantizedVectors,
    SparseRows,
    normalize_vectors,
    select_top_k,
)
from expander.model.lexicon import NO_ID, Lexicon
from expander.model.mapping import MappingSnapshot
from expander.model.passages import Passages, compute_idf_odds
from expander.model.roles import Roles
from expander.model.semantics import Semantics
from expander.model.similar_terms import SimilarTerms
from expander.model.statistics import COMMON_WORD_COUNT, Language, Statistics, Usage
from expander.model.substitutes import NO_SUBSTITUTES, Substitutes
from expander.model.wordnet import WordNet

# The cosine of a frequent word with its tenth-nearest neighbor, in a corpus of tens of millions of words.
REFERENCE_NEIGHBOR_COSINE = 0.45
# The maximum number of spelling correction candidates with the same first letter.
MAX_WORDS_PER_INITIAL = 6_000
# `Model.similarity_scale` samples about 100 of the 1,000 most frequent nodes, and finds the tenth-nearest
# neighbor of each among the 10,000 most frequent.
_SCALE_SAMPLE_SIZE = 100
_SCALE_SAMPLED_NODES = 1_000
_SCALE_SEARCHED_NODES = 10_000
_SCALE_NEIGHBOR_RANK = 10
_MIN_SIMILARITY_SCALE = 0.5


@dataclass(frozen=True, slots=True)
class Metadata:
    """The size of the corpus, and the time and settings of the build."""

    # The number of documents and of word occurrences that were read.
    documents: int = 0
    words: int = 0
    # The number of distinct terms and of passages in the model.
    terms: int = 0
    passages: int = 0
    # The fraction of the documents from which the passages were taken.
    sampled_share: float = 1.0
    # Whether the corpus is below the minimum size for reliable co-occurrence statistics.
    too_small: bool = False
    # The build time, in seconds since the Unix epoch.
    built_at: float = 0
    # The build's options: the fields of `ingest.settings.Settings`.
    settings: dict[str, Any] = field(default_factory=dict)
    # The index's document count and write count at build time, from which drift is measured.
    index_documents: int = 0
    index_writes: int | None = None
    # The concrete index that a rollback to this model restores, if a build created that index.
    concrete_index: str | None = None


@dataclass(frozen=True, slots=True)
class Cooccurrences:
    """The co-occurrence graph. Rows and columns are node IDs; a column is called a context."""

    # How often each context occurs within the node's window, for the contexts of highest information gain.
    counts: QuantizedRows
    # For each node: the sum of its counts over all contexts, including pruned ones.
    totals: Array
    # The information gain of the node's best displayable contexts.
    properties: QuantizedRows
    # For each entry of `properties`: the side (see `roles.py`) of its most frequent role.
    property_sides: Array


@dataclass(eq=False)
class Model:
    """Everything that a build learns from one index."""

    metadata: Metadata
    mapping: MappingSnapshot
    lexicon: Lexicon
    statistics: Statistics
    passages: Passages
    # The co-occurrence graph.
    links: Cooccurrences
    roles: Roles
    # For each node: a unit vector, computed by propagating similarity through the co-occurrence graph.
    vectors: QuantizedVectors
    # For each node, two term IDs: those of a collocation's words, or else the node's term twice.
    node_parts: Array
    # For each node: whether it may be displayed, as a plain word that is not boilerplate or too frequent.
    node_shown: Array
    # None unless the corpus is English and the build had WordNet.
    wordnet: WordNet | None
    language: Language
    usage: Usage
    # The search analyzers of the text fields, by name.
    analyzers: dict[str, Analyzer]
    # The remaining fields have defaults because a build derives them from the fields above.
    # For each term: the terms that contrast with it, such as antonyms.
    contrasts: SparseRows = EMPTY_ROWS
    substitutes: Substitutes = NO_SUBSTITUTES
    # None if the build had no encoder.
    similar_terms: SimilarTerms | None = None
    # None if the build had no encoder, and in formats 1 to 3.
    semantics: Semantics | None = None

    def __post_init__(self) -> None:
        # The digest of the manifest. It is set when the model is loaded from disk.
        self.version = ""
        self.get_key = self.lexicon.get_key
        analyzers = self.analyzers.values()
        if porter := next((analyzer for analyzer in analyzers if analyzer.stemmer == "porter"), None):
            self.lexicon.stem = lambda word: " ".join(porter.analyze(word))
        self._get_token_frequencies = memoize(self._read_token_frequencies)
        self.get_idf = memoize(self._compute_idf)
        self.get_zipf = memoize(self.language.get_zipf)
        self.get_vector = memoize(self._compute_vector)
        self.get_words_by_length = memoize(self._group_words_by_length)

    def get_most_frequent_words(self, prefix: str, count: int) -> list[str]:
        """Return the alphabetic words among the `count` most frequent words that start with `prefix`."""
        words = self.lexicon.words
        span = words.find_prefix_range(prefix)
        word_ids = span.start + select_top_k(self.statistics.frequencies[0, span.start : span.stop], count)
        return [word for word in words.take(word_ids) if word.isalpha()]

    def _group_words_by_length(self, initial: str) -> dict[int, list[str]]:
        """Return the spelling correction candidates that start with `initial`, grouped by length."""
        words_by_length: dict[int, list[str]] = {}
        for word in self.get_most_frequent_words(initial, MAX_WORDS_PER_INITIAL):
            words_by_length.setdefault(len(word), []).append(word)
        return words_by_length

    @cached_property
    def common_word_zipf(self) -> float:
        """Every word of the language with a higher Zipf frequency is among its COMMON_WORD_COUNT words."""
        return int(np.sort(self.language.zipfs)[:-COMMON_WORD_COUNT].max(initial=0)) / 100

    def get_display_form(self, text: str) -> str:
        """Return the lowercase word or phrase `text` in the letter case that the documents give it."""
        return " ".join(map(self._get_cased_word, text.split(" ")))

    def _get_cased_word(self, word: str) -> str:
        if form := self.usage.cased_forms.get(word):
            return form
        word_id = self.lexicon.words.find(word) if len(self.usage.is_capitalized) else None
        return (
            word[:1].upper() + word[1:]
            if word_id is not None and self.usage.is_capitalized[word_id]
            else word
        )

    def get_node(self, text: str) -> int:
        """Return the node ID of a word or collocation, or `NO_ID`."""
        entry = self.lexicon.lookup_text(text)
        return entry.node if entry else NO_ID

    def get_rarest_term(self, text: str) -> int:
        """Return the term ID of a word or collocation, or of the rarest word in a phrase, or `NO_ID`."""
        text_entry = self.lexicon.lookup_text(text)
        entries = [text_entry] if text_entry else map(self.lexicon.lookup_token, tokenize(text))
        terms = [entry.term for entry in entries if entry and entry.term != NO_ID]
        return min(terms, key=self.passages.frequencies.__getitem__, default=NO_ID)

    def get_cooccurrence_count(self, node: int, other: int) -> int:
        """Return how often `other` occurs within the window of `node`, or 0 if that pair was pruned."""
        counts = self.links.counts
        start, end = counts.starts[node : node + 2].tolist()
        offset = bisect_left(counts.columns.data, other, start, end)
        return int(counts.get_entries(offset)[1]) if offset < end and counts.columns[offset] == other else 0

    def get_neighbor_mask(self, node: int, candidates: Array | slice = slice(None)) -> Array:
        """Return which `candidates` (default: all nodes) may be listed as similar to `node`.

        This excludes its inflections, its component words, and the collocations that contain it.
        """
        same = self.node_parts[candidates, :, None] == self.node_parts[node]
        contains_node = (same[:, 0, 0] | same[:, 1, 0]) & (same[:, 0, 1] | same[:, 1, 1])
        is_part_of_node = (same[:, 0, 0] | same[:, 0, 1]) & (same[:, 1, 0] | same[:, 1, 1])
        mask: Array = self._standalone_mask[candidates] & ~(contains_node | is_part_of_node)
        return mask

    def get_explanation_mask(self, nodes: Sequence[int]) -> Array:
        """Return a mask of the displayable nodes that share no term with `nodes`, and so may explain them."""
        is_used = np.zeros(len(self.lexicon.terms), bool)
        is_used[self.node_parts[list(nodes)]] = True
        mask: Array = self._standalone_mask & ~(
            is_used[self.node_parts[:, 0]] | is_used[self.node_parts[:, 1]]
        )
        return mask

    @cached_property
    def similarity_scale(self) -> float:
        """The factor, from 0.5 to 1, for similarity thresholds. A small corpus gives lower cosines."""
        vectors = self.vectors[:_SCALE_SEARCHED_NODES]
        if len(vectors) <= _SCALE_NEIGHBOR_RANK:
            return 1.0
        population = vectors[:_SCALE_SAMPLED_NODES]
        sample = population[:: max(len(population) // _SCALE_SAMPLE_SIZE, 1)]
        column = -_SCALE_NEIGHBOR_RANK - 1  # the highest cosine is the node's with itself
        neighbor_cosine = float(np.median(np.partition(sample @ vectors.T, column, axis=1)[:, column]))
        # Rounded, so that the summation order in BLAS cannot change the built model.
        return min(max(round(neighbor_cosine / REFERENCE_NEIGHBOR_COSINE, 1), _MIN_SIMILARITY_SCALE), 1.0)

    @cached_property
    def _standalone_mask(self) -> Array:
        """For each node: whether it is displayable and not bound to a collocation, as "angeles" is."""
        terms = self.lexicon.get_node_terms(np.arange(len(self.vectors)))
        mask: Array = self.node_shown & ~self.passages.is_bound[terms]
        return mask

    def compute_cosines(self, nodes: Array, others: Array) -> Array:
        """Return the cosine between `nodes[i]` and `others[i]` for each `i`."""
        cosines: Array = np.einsum("ij,ij->i", self.vectors[nodes], self.vectors[others])
        return cosines

    def _compute_vector(self, text: str) -> Array:
        """Return the vector of the node of `text`, else the normalized sum over its words, else zeros."""
        text_entry = self.lexicon.lookup_text(text)
        if text_entry and text_entry.node != NO_ID:
            nodes = [text_entry.node]
        else:
            entries = map(self.lexicon.lookup_token, tokenize(text))
            nodes = [entry.node for entry in entries if entry and entry.node != NO_ID]
        return normalize_vectors(self.vectors[nodes].sum(axis=0))

    def has_disjoint_senses(self, word: str, other: str) -> bool:
        """Return whether both words are in WordNet and share no synset."""
        if self.wordnet is None:
            return False
        senses, other_senses = self.wordnet.get_senses(word), self.wordnet.get_senses(other)
        return bool(senses and other_senses) and senses.keys().isdisjoint(other_senses)

    def get_document_frequency(self, field: str | None, text: str) -> int:
        """Return the number of documents with `text` in `field` (None: any). For a phrase, an upper bound."""
        row = self.statistics.get_row(field)
        token_frequencies = map(self._get_token_frequencies, tokenize(text))
        return min([by_row[row] for by_row in token_frequencies if by_row[row] >= 0], default=0)

    def _compute_idf(self, field: str | None, text: str) -> float:
        """Return the engine's IDF for `text` in `field`, summed over tokens. Frequency 0 counts as 1."""
        row = self.statistics.get_row(field)
        document_count = max(self.statistics.documents[row], 1)
        token_frequencies = map(self._get_token_frequencies, tokenize(text))
        counts = [max(by_row[row], 1) for by_row in token_frequencies if by_row[row] >= 0] or [document_count]
        return sum([math.log1p(compute_idf_odds(count, document_count)) for count in counts])

    def _read_token_frequencies(self, token: str) -> list[int]:
        """Return the token's column of `Statistics.frequencies`, or zeros for an unknown token."""
        entry, frequencies = self.lexicon.lookup_token(token), self.statistics.frequencies
        return list(frequencies[:, entry.word].tolist()) if entry else [0] * len(frequencies)

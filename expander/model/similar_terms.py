"""For each possible query word, its nearest corpus words according to a pretrained encoder."""

from dataclasses import dataclass
from typing import Literal, get_args

import msgspec
import numpy as np

from expander.model.arrays import Array, SparseRows, normalize_vectors
from expander.model.strings import StringTable

# The reason why a neighbor must never be added to a query, or "" if there is none. Models store guards by
# index, so the order must not change.
Guard = Literal["", "opposite", "sibling", "name", "look-alike"]
GUARDS: tuple[Guard, ...] = get_args(Guard)
# The value of both log-odds for two spellings of the same word. It is far above that of any other pair.
SPELLING_VARIANT_LOG_ODDS = 50.0


class Neighbor(msgspec.Struct, frozen=True, gc=False):
    # The word ID in the lexicon.
    word: int
    cosine: float
    # The log-odds that a searcher accepts this word for the query word: as a related term, as a substitute.
    related_log_odds: float
    substitute_log_odds: float
    guard: Guard


@dataclass(frozen=True, slots=True)
class SimilarTerms:
    # The encoder's name or directory, and a hash of its files.
    encoder: str
    encoder_digest: str
    # The words and collocations that have neighbors: from the corpus, the language and the query log.
    sources: StringTable
    # For each source: the word IDs of its neighbors with their cosines, the most acceptable first.
    neighbours: SparseRows
    # For each entry of `neighbours`: its related and substitute log-odds.
    confidences: Array
    # For each entry of `neighbours`: an index into `GUARDS`.
    guards: Array
    # The sorted IDs of the lexicon's words that were encoded.
    encoded: Array
    # The encoder's vector for each of those words, and the mean of these vectors.
    vectors: Array
    centre: Array

    def get_neighbors(self, text: str) -> list[Neighbor] | None:
        """Return the neighbors of `text`, or None if it is not in `sources`."""
        if (source := self.sources.find(text)) is None:
            return None
        offsets = slice(*self.neighbours.starts[source : source + 2].tolist())
        columns = self.neighbours.columns, self.neighbours.values, self.confidences, self.guards
        rows = zip(*(column[offsets].tolist() for column in columns), strict=True)
        return [
            Neighbor(word, cosine, related_log_odds, substitute_log_odds, GUARDS[guard])
            for word, cosine, (related_log_odds, substitute_log_odds), guard in rows
        ]

    def get_word_vectors(self, words: Array) -> Array:
        """Return the mean-centered unit vector of each word ID, or zeros for a word that was not encoded."""
        rows = np.minimum(self.encoded.searchsorted(words), len(self.encoded) - 1)
        is_encoded = self.encoded[rows] == words
        vectors: Array = normalize_vectors(self.vectors[rows] - self.centre) * is_encoded[:, None]
        return vectors

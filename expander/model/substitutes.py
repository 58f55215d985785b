"""The table of learned substitutes: terms that may match instead of a query word."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from expander.model.arrays import EMPTY_ARRAY, Array
from expander.model.strings import EMPTY_STRING_TABLE, StringTable

# The evidence for a substitute. Models store origins by index, so the order must not change.
LearnedOrigin = Literal["variant", "abbreviation", "wordnet", "background"]
ORIGINS: tuple[LearnedOrigin, ...] = get_args(LearnedOrigin)


class Substitute(NamedTuple):
    source: str
    term: str
    origin: LearnedOrigin
    similarity: float


@dataclass(frozen=True)
class Substitutes:
    """One row per substitute, sorted by key. Among rows with the same key, the best comes first."""

    # The lookup key: the source itself if it is one word, or else its analyzed terms.
    keys: StringTable
    # The text that is replaced and the text that may replace it, as UTF-8.
    sources: Array
    terms: Array
    # An index into `ORIGINS`.
    origins: Array
    # The similarity between source and term.
    similarities: Array
    # A separate table: normalized spellings (see `compute_spelling_keys`) that differ from the corpus word,
    # and the ID of that word for each.
    spelling_keys: StringTable
    spelling_words: Array

    def _iter_rows(self, start: int, end: int) -> Iterator[Substitute]:
        columns = self.sources, self.terms, self.origins, self.similarities
        rows = zip(*(column[start:end].tolist() for column in columns), strict=True)
        for source, term, origin, similarity in rows:
            yield Substitute(source.decode(), term.decode(), ORIGINS[origin], round(similarity, 3))

    def __iter__(self) -> Iterator[Substitute]:
        return self._iter_rows(0, len(self.keys))

    def lookup(self, key: str) -> list[Substitute]:
        """Return the substitutes for `key`, best first."""
        if (start := self.keys.find(key)) is None:
            return []
        return list(self._iter_rows(start, bisect_right(self.keys, key, start)))

    def is_phrase_prefix(self, key: str) -> bool:
        """Return whether a longer multi-word key starts with the words of `key`."""
        return key in self._phrase_prefixes

    @cached_property
    def _phrase_prefixes(self) -> frozenset[str]:
        """A set, because every pair of query words is tested, and `find_prefix_range` would bisect twice."""
        keys = (self.keys[index].split() for index in range(len(self.keys)))
        return frozenset(" ".join(words[:end]) for words in keys for end in range(1, len(words)))


NO_SUBSTITUTES = Substitutes(
    EMPTY_STRING_TABLE, EMPTY_ARRAY, EMPTY_ARRAY, EMPTY_ARRAY, EMPTY_ARRAY, EMPTY_STRING_TABLE, EMPTY_ARRAY
)

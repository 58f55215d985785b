"""Detect proper names and units of measure from capitalization and token positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from expander.model.arrays import Array, select_top_k
from expander.model.statistics import Language
from ingest.learn.chunks import Chunk
from ingest.learn.sampling import SENTENCE_END_ID, lookup_by_word

# In prose, a word is a name if at least this share of its occurrences are capitalized.
MIN_NAME_CAPITALIZED_SHARE = 0.85
# That test is skipped for German, and if this share of all words are capitalized, as in titles.
MAX_PROSE_CAPITALIZED_SHARE = 0.4
# In titles, a word is a brand if this share of its occurrences start a field and it is rare in the language.
MIN_BRAND_FIELD_START_SHARE = 0.7
# Maps a minimum occurrence count to the maximum Zipf frequency of a brand.
BRAND_ZIPF_LIMITS = {5: 3.0, 40: 4.5}
MAX_UNITS = 200
MIN_UNIT_COUNT = 2


@dataclass(frozen=True, slots=True)
class PositionCounts:
    """Occurrence counts by word id."""

    total: Array
    capitalized: Array
    at_field_start: Array
    after_number: Array
    # Between a number and "x", as "in" is in "2 in. x 4".
    in_dimension: Array

    def __add__(self, other: Self) -> PositionCounts:
        return PositionCounts(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


def count_positions(chunk: Chunk, words: Array, is_number: Array, x_word_id: int) -> PositionCounts:
    """Count `words`, the word ids of the chunk's tokens. `x_word_id` is the id of "x", or -1."""

    def count_words(word_ids: Array) -> Array:
        return np.bincount(word_ids[word_ids >= 0], minlength=len(is_number)) * (not chunk.is_background)

    lengths = chunk.lengths.ravel()
    padded = np.append(words, [SENTENCE_END_ID] * 2)
    after_number = np.flatnonzero(lookup_by_word(is_number, words) > 0) + 1
    # Skip the period of an abbreviated unit.
    next_words = np.where(
        padded[after_number + 1] == SENTENCE_END_ID,
        padded[np.minimum(after_number + 2, len(words))],
        padded[after_number + 1],
    )
    return PositionCounts(
        count_words(words),
        count_words(words[np.unpackbits(chunk.capitals, count=len(words)).astype(bool)]),
        count_words(words[lengths.cumsum() - lengths]),
        count_words(padded[after_number]),
        count_words(padded[after_number[(next_words == x_word_id) & (x_word_id >= 0)]]),
    )


def find_names(words: Sequence[str], positions: PositionCounts, language: Language) -> Array:
    """Return a mask of the `words` that are proper names or brands."""
    counts = positions.total
    is_name: Array = np.zeros(len(counts), bool)
    if language.code != "de" and positions.capitalized.sum() < MAX_PROSE_CAPITALIZED_SHARE * counts.sum():
        is_name = (positions.capitalized >= MIN_NAME_CAPITALIZED_SHARE * counts) & (counts > 0)
    starts_fields = positions.at_field_start >= MIN_BRAND_FIELD_START_SHARE * counts
    for word in np.flatnonzero(starts_fields & (counts >= min(BRAND_ZIPF_LIMITS))).tolist():
        zipf = language.get_zipf(words[word])
        is_name[word] |= any(
            counts[word] >= min_count and zipf <= max_zipf
            for min_count, max_zipf in BRAND_ZIPF_LIMITS.items()
        )
    return is_name


def find_capitalized_words(positions: PositionCounts, is_name: Array, language: Language) -> Array:
    """Return a mask of the words to display with a capital: names, and in German nouns too."""
    is_capitalized: Array = positions.capitalized > MIN_NAME_CAPITALIZED_SHARE * positions.total
    return is_capitalized if language.code == "de" else is_capitalized & is_name


def find_units(words: Sequence[str], counts: Array) -> list[str]:
    """Return at most `MAX_UNITS` alphabetic `words`, in descending order of `counts`."""
    top_ids = select_top_k(counts, 4 * MAX_UNITS).tolist()
    candidates = (words[word_id] for word_id in top_ids if counts[word_id] >= MIN_UNIT_COUNT)
    return [word for word in candidates if word.isalpha()][:MAX_UNITS]

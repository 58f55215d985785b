"""Word statistics: document frequencies by field, general-language frequencies, and usage in the corpus."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from expander.model.arrays import EMPTY_ARRAY, Array
from expander.model.strings import EMPTY_STRING_TABLE, StringTable

# A build encodes this many of the language's most common words, whether or not a document contains them.
COMMON_WORD_COUNT = 40_000


@dataclass(frozen=True)
class Statistics:
    """Document frequencies. Row 0 covers all fields together, and each other row covers one field."""

    # By row and word ID: the number of documents that contain the word's term. Negative if the row's
    # analyzer drops the word.
    frequencies: Array
    # For each row: the number of documents that contain at least one word.
    documents: list[int]
    # The row of each field. A field that the build did not read uses row 0.
    field_rows: dict[str, int]

    @cached_property
    def field_sizes(self) -> dict[str, int]:
        """The sum of each field's document frequencies, as an estimate of its amount of text."""
        sums = np.maximum(self.frequencies, 0).sum(axis=1).tolist()
        return {name: sums[row] for name, row in self.field_rows.items()}

    def get_row(self, field: str | None) -> int:
        return self.field_rows.get(field or "", 0)


@dataclass(frozen=True, slots=True)
class Language:
    """The corpus language and its most frequent words, whether or not they occur in the corpus."""

    # A language code such as "en". Empty if the language was not detected.
    code: str = ""
    words: StringTable = EMPTY_STRING_TABLE
    # For each of `words`: its Zipf frequency multiplied by 100.
    zipfs: Array = field(default_factory=lambda: EMPTY_ARRAY)

    def get_zipf(self, word: str) -> float:
        """Return log10 of the occurrences per billion words: 7 for "the", 3 for "faucet", 0 if not listed."""
        index = self.words.find(word)
        return 0.0 if index is None else int(self.zipfs[index]) / 100


@dataclass(frozen=True, slots=True)
class Usage:
    """The words that the corpus uses as proper names, units and keyword values."""

    # For each word ID: whether it is used as the name of a person, a location or a brand.
    is_name: Array
    # The words that often follow a number, in descending order of frequency.
    units: list[str] = field(default_factory=list)
    # The words that often follow a number in a dimension such as "2 in. x 4".
    dimension_units: list[str] = field(default_factory=list)
    # The lowercased values of each low-cardinality keyword field, such as brands, colors and categories.
    # A stored model has their hashes.
    keyword_values: dict[str, list[str]] = field(default_factory=dict)
    # For each word ID: whether it normally starts with a capital. Empty in formats 1 to 3.
    is_capitalized: Array = field(default_factory=lambda: EMPTY_ARRAY)
    # The usual spelling of each lowercase word that has inner capitals: "usb" to "USB".
    cased_forms: dict[str, str] = field(default_factory=dict)

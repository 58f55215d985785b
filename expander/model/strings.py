"""A sorted string table over memory-mapped arrays. Unlike a dict, it is shared between worker processes."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from zlib import crc32

import numpy as np

from expander.model.arrays import Array

# The maximum UTF-8 length of a word in the model.
MAX_WORD_BYTES = 48
_BUCKETS_PER_STRING = 1.5
_EMPTY_SLOT = -1


@dataclass(eq=False)
class StringTable:
    # The UTF-8 bytes of the strings, concatenated in sorted order.
    text: Array
    # The offset of each string in `text`, followed by the length of `text`.
    starts: Array
    # A hash table of string indices, with CRC-32 as the hash and linear probing that does not wrap around.
    slots: Array

    def __post_init__(self) -> None:
        # Indexing a memoryview returns Python ints, and is several times faster than indexing an array.
        self._text, self._starts, self._slots = self.text.data, self.starts.data, self.slots.data
        self._bucket_count = _compute_bucket_count(len(self))

    @staticmethod
    def encode(strings: Iterable[str]) -> Array:
        """Return `strings` as a fixed-width byte array, which NumPy can sort and search."""
        return np.array([string.encode() for string in strings], dtype=f"S{MAX_WORD_BYTES}")

    @classmethod
    def from_sorted(cls, encoded: Array) -> Self:
        """Build a table from a sorted array in the format that `encode` returns."""
        byte_strings, ranks = encoded.tolist(), np.arange(len(encoded))
        bucket_count = _compute_bucket_count(len(byte_strings))
        buckets = np.fromiter(map(crc32, byte_strings), np.int64) % bucket_count
        order = np.argsort(buckets, kind="stable")
        slot_indices = np.maximum.accumulate(buckets[order] - ranks) + ranks
        slots = np.full(slot_indices.max(initial=bucket_count) + 2, _EMPTY_SLOT, np.int32)
        slots[slot_indices] = order
        starts = np.cumsum([0, *map(len, byte_strings)], dtype=np.int32)
        return cls(np.frombuffer(b"".join(byte_strings), np.uint8), starts, slots)

    @cached_property
    def fixed_width_array(self) -> Array:
        """The strings in `encode` format. This per-process copy is five times as large: avoid in searches."""
        padded = np.zeros((len(self), MAX_WORD_BYTES), np.uint8)
        padded[np.arange(MAX_WORD_BYTES) < np.diff(self.starts)[:, None]] = self.text
        return padded.view(f"S{MAX_WORD_BYTES}").ravel()

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> str:
        return str(self._text[self._starts[index] : self._starts[index + 1]], "utf-8")

    def take(self, indices: Array | list[int]) -> list[str]:
        """Return the strings at `indices`, like `np.take`."""
        return [self[index] for index in np.asarray(indices).tolist()]

    def find(self, string: str) -> int | None:
        """Return the first index of `string`, or None if it is not in the table."""
        encoded, starts = string.encode("utf-8", "replace"), self._starts
        slot = crc32(encoded) % self._bucket_count
        while (index := self._slots[slot]) != _EMPTY_SLOT:
            if self._text[starts[index] : starts[index + 1]] == encoded:
                return index
            slot += 1
        return None

    def find_prefix_range(self, prefix: str) -> range:
        """Return the indices of the strings that start with `prefix`."""
        # Bisection on `str` is valid because UTF-8 byte order equals code point order.
        start = bisect_left(self, prefix)
        return range(start, bisect_left(self, prefix + chr(0x10FFFF), start))


def _compute_bucket_count(string_count: int) -> int:
    return int(string_count * _BUCKETS_PER_STRING) + 1


EMPTY_STRING_TABLE = StringTable.from_sorted(StringTable.encode([]))

"""Sparse matrices and quantized vectors over memory-mapped arrays, and small array utilities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

# Not a `type` statement: msgspec resolves this alias when it loads a model.
Array = NDArray[Any]
EMPTY_ARRAY: Array = np.zeros(0, np.int32)
# Quantization levels for `QuantizedRows`. Counts up to 128 are exact; other values lose less than 6%.
COUNT_LEVELS: Array = np.append(np.arange(128), np.geomspace(128, 2**16 - 1, 128)).astype(np.uint16)
GAIN_LEVELS: Array = np.geomspace(1e-4, 32, 256).astype(np.float16)
# Rows per matrix multiplication, so that their float32 copy fits in the CPU cache.
_MATMUL_BLOCK_ROWS = 1_024
_INT8_MAX = 127
# Lower bound on a divisor, so that a zero vector stays zero.
_EPSILON = 1e-12


@dataclass(frozen=True, slots=True)
class _CsrMatrix(ABC):
    """A compressed sparse row (CSR) matrix with sorted columns. It avoids scipy, which is slow to import."""

    # The offset of each row's first entry, followed by the entry count (scipy's `indptr`).
    starts: Array

    @abstractmethod
    def get_entries(self, offsets: Array | slice | int) -> tuple[Array, Array]:
        """Return the columns and values of the entries at `offsets`."""

    def __getitem__(self, row: int) -> tuple[Array, Array]:
        """Return the columns and values of `row`."""
        return self.get_entries(slice(*self.starts[row : row + 2].tolist()))

    def get_row_length(self, row: int) -> int:
        starts = self.starts.data
        return starts[row + 1] - starts[row]

    def gather_rows(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return all entries of `rows` as parallel arrays: (index into `rows`, column, value)."""
        starts = self.starts[rows]
        lengths = self.starts[rows + 1] - starts
        return np.arange(len(rows)).repeat(lengths), *self.get_entries(concatenate_ranges(starts, lengths))


@dataclass(frozen=True, slots=True)
class SparseRows(_CsrMatrix):
    """A CSR matrix with one array of columns and one of values."""

    # The column and the value of each entry.
    columns: Array
    values: Array

    def get_entries(self, offsets: Array | slice | int) -> tuple[Array, Array]:
        return self.columns[offsets], self.values[offsets]


@dataclass(frozen=True, slots=True)
class QuantizedRows(SparseRows):
    """A CSR matrix whose `values` are one-byte indices into `levels`."""

    # The value that each index stands for.
    levels: Array

    @classmethod
    def from_rows(cls, rows: SparseRows, levels: Array) -> Self:
        """Quantize 16-bit values by rounding down to a level. Values below `levels[0]` round up to it."""
        all_values = np.arange(2**16, dtype=np.uint16).view(levels.dtype)
        codes = levels[1:].searchsorted(all_values, "right").astype(np.uint8)
        return cls(rows.starts, rows.columns, codes[rows.values.view(np.uint16)], levels)

    def get_entries(self, offsets: Array | slice | int) -> tuple[Array, Array]:
        return self.columns[offsets], self.levels[self.values[offsets]]


@dataclass(frozen=True, slots=True)
class PackedRows(_CsrMatrix):
    """A CSR matrix that packs each entry into one int32."""

    # `column << 8 | value` for each entry.
    entries: Array

    @classmethod
    def from_csr(cls, starts: Array, columns: Array, values: Array) -> Self:
        """Pack CSR arrays. `values` must be uint8, and `columns` less than 2**23."""
        return cls(starts.astype(np.int32), columns.astype(np.int32, copy=False) << 8 | values)

    def get_entries(self, offsets: Array | slice | int) -> tuple[Array, Array]:
        packed = self.entries[offsets]
        return packed >> 8, packed.astype(np.uint8)


EMPTY_ROWS = SparseRows(EMPTY_ARRAY, EMPTY_ARRAY, EMPTY_ARRAY)


@dataclass(frozen=True, slots=True)
class QuantizedVectors:
    """Unit vectors stored as int8. Quantization changes a cosine by about 0.001."""

    # The int8 components. Vector `i` is `rows[i] * scales[i]`.
    rows: Array
    # The factor that scales each row to unit length.
    scales: Array

    @classmethod
    def from_floats(cls, vectors: Array) -> Self:
        max_components = np.abs(vectors).max(axis=1, keepdims=True)
        rows = np.rint(vectors * (_INT8_MAX / np.maximum(max_components, _EPSILON)))
        return cls(rows.astype(np.int8), 1 / np.sqrt(np.maximum(np.einsum("ij,ij->i", rows, rows), 1)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, nodes: Any) -> Array:
        """Return the vectors of `nodes` as floats."""
        vectors: Array = self.rows[nodes] * self.scales[nodes, None]
        return vectors

    def select_rows(self, nodes: Array) -> QuantizedVectors:
        """Return the vectors of `nodes` still quantized, which is faster to multiply than `self[nodes]`."""
        return QuantizedVectors(self.rows.take(nodes, axis=0), self.scales.take(nodes))

    def __matmul__(self, other: Array) -> Array:
        """Return the dot product of every vector with `other`, or with each column if it is a matrix."""
        block_starts = range(0, len(self) or 1, _MATMUL_BLOCK_ROWS)
        blocks = (self.rows[start : start + _MATMUL_BLOCK_ROWS] for start in block_starts)
        products = np.concatenate([block.astype(np.float32, copy=False) @ other for block in blocks])
        scaled: Array = (products.T * self.scales).T
        return scaled


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of `range(start, start + length)` for each start and length."""
    ends = lengths.cumsum()
    indices: Array = np.arange(ends[-1] if len(ends) else 0) + (starts - ends + lengths).repeat(lengths)
    return indices


def find_run_starts(sorted_values: Array) -> Array:
    """Return the first index of each run of equal values."""
    is_start = np.ones(len(sorted_values), bool)
    is_start[1:] = sorted_values[1:] != sorted_values[:-1]
    return is_start.nonzero()[0]


def select_top_k(scores: Array, count: int) -> Array:
    """Return the indices of the `count` highest scores, in descending order of score."""
    if not 0 < 4 * count < len(scores):
        return np.argsort(-scores, kind="stable")[:count]
    top_indices = np.sort(np.argpartition(scores, -count)[-count:])
    return top_indices[np.argsort(-scores[top_indices], kind="stable")]


def find_in_sorted(sorted_values: Array, keys: Array) -> tuple[Array, Array]:
    """For the `keys` that occur in `sorted_values`, return (index in `keys`, index in `sorted_values`)."""
    value_indices = sorted_values.searchsorted(keys)
    in_bounds = np.flatnonzero(value_indices < len(sorted_values))
    key_indices = in_bounds[sorted_values[value_indices[in_bounds]] == keys[in_bounds]]
    return key_indices, value_indices[key_indices]


def normalize_vectors(vectors: Array) -> Array:
    """Scale to unit L2 norm along the last axis. A zero vector stays zero."""
    scaled: Array = vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), _EPSILON)
    return scaled

"""Count pairs by sorting, and sum, filter and convert the resulting sparse matrices."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from expander.model.arrays import Array, PackedRows, SparseRows, find_run_starts


def pack_pairs(first_ids: Array, second_ids: Array) -> Array:
    """Return one sortable 64-bit key for each pair of 32-bit ids."""
    keys: Array = first_ids.astype(np.int64) << 32 | second_ids
    return keys


def count_pairs(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    """Count each (row, column) pair. Sorting packed keys is several times faster than SciPy's constructor."""
    column_bits = max(shape[1] - 1, 1).bit_length()
    key_type: Any = np.uint32 if shape[0] << column_bits < 2**32 else np.uint64
    keys = rows.astype(key_type) << key_type(column_bits) | columns.astype(key_type)
    keys.sort()
    run_starts = find_run_starts(keys)
    unique_keys = keys[run_starts]
    row_keys = np.arange(shape[0] + 1, dtype=key_type) << key_type(column_bits)
    return sparse.csr_array(
        (
            np.diff(run_starts, append=len(keys)).astype(np.int32),
            (unique_keys & key_type((1 << column_bits) - 1)).astype(np.int32),
            unique_keys.searchsorted(row_keys).astype(np.int32),
        ),
        shape=shape,
    )


class SparseAccumulator:
    """Sums n sparse matrices. Merging those of similar size first copies each entry O(log n) times."""

    def __init__(self) -> None:
        self._partial_sums: list[sparse.csr_array] = []

    def add(self, matrix: sparse.csr_array) -> None:
        while self._partial_sums and self._partial_sums[-1].nnz <= 2 * matrix.nnz:
            matrix = self._partial_sums.pop() + matrix
        self._partial_sums.append(matrix)

    def pop_sum(self) -> sparse.csr_array:
        """Return the sum and empty the accumulator."""
        total = self._partial_sums.pop()
        while self._partial_sums:
            total = self._partial_sums.pop() + total
        return total


def get_row_indices(matrix: sparse.csr_array) -> Array:
    """Return the row of each stored entry."""
    return np.arange(matrix.shape[0], dtype=np.int32).repeat(np.diff(matrix.indptr))


def iter_row_blocks(
    matrix: sparse.csr_array, entries_per_block: int = 1_000_000
) -> Iterator[tuple[slice, sparse.csr_array]]:
    """Yield (row slice, block), to keep temporary arrays small. The blocks share memory with `matrix`."""
    offsets = np.arange(entries_per_block, matrix.nnz, entries_per_block)
    boundaries = np.unique(matrix.indptr.searchsorted(offsets)).tolist()
    for start_row, end_row in pairwise([0, *boundaries, matrix.shape[0]]):
        row_starts = matrix.indptr[start_row : end_row + 1]
        entries = slice(row_starts[0], row_starts[-1])
        arrays = matrix.data[entries], matrix.indices[entries], row_starts - row_starts[0]
        yield (
            slice(start_row, end_row),
            sparse.csr_array(arrays, shape=(end_row - start_row, matrix.shape[1])),
        )


def filter_entries(matrix: sparse.csr_array, mask: Array) -> sparse.csr_array:
    """Return a copy of `matrix` with only the stored entries where `mask` is true."""
    positions = np.flatnonzero(mask)
    row_starts = positions.searchsorted(matrix.indptr).astype(np.int32)
    return sparse.csr_array(
        (matrix.data[positions], matrix.indices[positions], row_starts), shape=matrix.shape
    )


def select_top_per_row(row_starts: Array, scores: Array, count: int) -> Array:
    """Return a mask of the `count` highest `scores` in each row. Ties go to the earlier entry."""
    mask = np.ones(len(scores), bool)
    for row in np.flatnonzero(np.diff(row_starts) > count).tolist():
        start, end = row_starts[row : row + 2].tolist()
        row_scores = scores[start:end]
        threshold = np.partition(row_scores, -count)[-count]
        row_mask = row_scores > threshold
        row_mask[np.flatnonzero(row_scores == threshold)[: count - np.count_nonzero(row_mask)]] = True
        mask[start:end] = row_mask
    return mask


def to_rows(matrix: sparse.csr_array, value_type: type, column_type: type = np.int32) -> SparseRows:
    return SparseRows(
        matrix.indptr.astype(np.int32), matrix.indices.astype(column_type), matrix.data.astype(value_type)
    )


def to_packed_rows(matrix: sparse.csr_array) -> PackedRows:
    return PackedRows.from_csr(matrix.indptr, matrix.indices, matrix.data)

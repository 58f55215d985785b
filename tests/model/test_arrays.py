"""The model's string tables, sparse matrices, quantized vectors and array utilities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expander.model.arrays import (
    COUNT_LEVELS,
    GAIN_LEVELS,
    PackedRows,
    QuantizedRows,
    QuantizedVectors,
    SparseRows,
    concatenate_ranges,
    normalize_vectors,
    select_top_k,
)
from expander.model.strings import StringTable

_WORDS = st.text("abé日😀", min_size=1, max_size=5)


@given(st.sets(_WORDS), _WORDS | st.sampled_from(["", "x" * 100, "\ud83d"]))
def test_string_table_finds_exactly_its_strings(words, other):
    encoded = np.sort(StringTable.encode(words))
    table = StringTable.from_sorted(encoded)
    assert [table.find(word) for word in sorted(words)] == list(range(len(words)))
    assert (table.find(other) is not None) == (other in words)
    assert table.take(list(table.find_prefix_range(other))) == sorted(
        word for word in words if word.startswith(other)
    )
    assert table.fixed_width_array.tolist() == encoded.tolist()


def quantize_values(values, levels):
    return QuantizedRows.from_rows(SparseRows(np.array([0, len(values)]), values, values), levels)[0][1]


def test_quantization_is_exact_for_small_counts_and_otherwise_within_six_percent():
    counts, gains = np.arange(2**16, dtype=np.uint16), np.geomspace(1e-4, 32, 5_000).astype(np.float16)
    assert quantize_values(counts, COUNT_LEVELS)[:129].tolist() == list(range(129))
    for values, levels in (counts, COUNT_LEVELS), (gains, GAIN_LEVELS):
        assert np.all(
            (0.94 * values <= quantize_values(values, levels)) & (quantize_values(values, levels) <= values)
        )
    assert quantize_values(np.float16([1e-6, 100]), GAIN_LEVELS).tolist() == GAIN_LEVELS[[0, -1]].tolist()


@given(st.lists(st.dictionaries(st.integers(0, 2**23 - 1), st.integers(0, 255), max_size=5), min_size=1))
def test_packed_rows_round_trip(rows):
    columns, values = np.array([entry for row in rows for entry in sorted(row.items())], int).reshape(-1, 2).T
    packed = PackedRows.from_csr(np.cumsum([0, *map(len, rows)]), columns, values.astype(np.uint8))
    assert [dict(zip(*packed[row], strict=True)) for row in range(len(rows))] == rows


@pytest.mark.parametrize("count", [1, 50, 2_500])
def test_quantized_vectors_preserve_norms_and_cosines(count):
    float_vectors = normalize_vectors(
        np.random.default_rng(count).laplace(size=(count, 200)).astype(np.float32)
    )
    float_vectors[count // 2 + 1 :: 7] = 0
    vectors = QuantizedVectors.from_floats(float_vectors)
    assert np.linalg.norm(vectors[:], axis=1) == pytest.approx(
        np.linalg.norm(float_vectors, axis=1), abs=1e-5
    )
    assert vectors @ vectors[0] == pytest.approx(float_vectors @ float_vectors[0], abs=0.005)
    assert vectors @ float_vectors[:3].T == pytest.approx(vectors[:] @ float_vectors[:3].T, abs=1e-5)


@given(st.lists(st.integers(-5, 5), max_size=40), st.integers(0, 6))
def test_select_top_k_returns_highest_scores_in_order(scores, count):
    assert [scores[index] for index in select_top_k(np.array(scores), count)] == sorted(scores, reverse=True)[
        :count
    ]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4))))
def test_concatenate_ranges_matches_python_ranges(spans):
    starts, lengths = np.array(spans, int).reshape(-1, 2).T
    assert concatenate_ranges(starts, lengths).tolist() == [
        index for start, size in spans for index in range(start, start + size)
    ]

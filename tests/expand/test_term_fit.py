"""The coordinate descent that fits topic words, checked against SciPy's non-negative least squares."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from expander.expand.term_fit import TYPICAL_BM25_TF, TermMatrix

ROW_COUNT, COLUMN_COUNT, PENALTY = 12, 5, 0.05


def create_problem(seed):
    """Return a matrix, its dense BM25 scores, targets and row weights."""
    rng = np.random.default_rng(seed)
    dense = rng.random((ROW_COUNT, COLUMN_COUNT)) * (rng.random((ROW_COUNT, COLUMN_COUNT)) < 0.5)
    dense[0] += 0.1
    rows, columns = np.array(dense.nonzero()).copy()
    ids, idf = np.arange(COLUMN_COUNT, dtype=np.int32), np.ones(COLUMN_COUNT)
    matrix = TermMatrix(rows, columns, dense[rows, columns], ids, ids, idf, PENALTY * idf)
    scores = dense * TYPICAL_BM25_TF * len(rows) / dense.sum()
    return matrix, scores, rng.random(ROW_COUNT), rng.uniform(0.2, 1, ROW_COUNT)


@given(st.integers(0, 1_000))
def test_weights_are_the_non_negative_ridge_solution(seed):
    matrix, scores, targets, row_weights = create_problem(seed)
    shares = row_weights / row_weights.sum()
    centered = np.sqrt(shares)[:, None] * (scores - shares @ scores)
    expected, _ = nnls(
        np.vstack([centered, np.sqrt(PENALTY) * np.eye(COLUMN_COUNT)]),
        np.append(np.sqrt(shares) * (targets - shares @ targets), np.zeros(COLUMN_COUNT)),
    )
    word_ids, weights = matrix.fit(targets, row_weights, (), 50)
    assert np.bincount(word_ids, weights, COLUMN_COUNT) == pytest.approx(expected, abs=2e-3)


@given(st.integers(0, 1_000), st.integers(1, 3), st.sets(st.integers(0, COLUMN_COUNT - 1)))
def test_term_limit_and_exclusions_hold(seed, max_terms, excluded_terms):
    matrix, _, targets, row_weights = create_problem(seed)
    word_ids, weights = matrix.fit(targets, row_weights, excluded_terms, max_terms)
    assert len(word_ids) <= max_terms
    assert excluded_terms.isdisjoint(word_ids.tolist())
    assert (weights > 0).all()

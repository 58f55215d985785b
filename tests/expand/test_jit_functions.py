"""The functions that Numba compiles."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expander.model import jit
from expander.model.arrays import EMPTY_ARRAY, PackedRows
from expander.model.passages import Passages
from tests.support.planning import plan_query

PASSAGE_COUNT = 20_000
# Few IDs, so that terms share passages. They lie on both sides of the scoring block boundaries.
_PASSAGE = st.sampled_from([0, 1, 2, 8_191, 8_192, 8_193, 16_383, 16_384, PASSAGE_COUNT - 1])
_TERM = st.tuples(st.dictionaries(_PASSAGE, st.integers(1, 255)), st.floats(0.01, 1))


@pytest.fixture(autouse=True, scope="module")
def _compile_jit_functions():
    jit.compile_jit_functions()


@given(st.lists(_TERM, min_size=2, max_size=5), st.integers(1, 10), st.sampled_from([[], [[0], [1, 2]]]))
def test_passage_search_returns_the_highest_weighted_sums(terms, count, required_groups):
    rows, weights = zip(*terms, strict=True)
    columns, values = np.array([item for row in rows for item in sorted(row.items())], int).reshape(-1, 2).T
    postings = PackedRows.from_csr(np.cumsum([0, *map(len, rows)]), columns, values.astype(np.uint8))
    passages = Passages(postings, PackedRows(np.zeros(PASSAGE_COUNT + 1), EMPTY_ARRAY), *[EMPTY_ARRAY] * 3)
    expected_scores = {
        passage: sum(weight * row.get(passage, 0) for row, weight in terms)
        for passage in set(columns.tolist())
        if all(any(passage in row for row in rows[group[0] : group[-1] + 1]) for group in required_groups)
    }
    passage_ids, scores = passages.search(np.arange(len(rows)), np.array(weights), count, required_groups)
    assert scores.tolist() == pytest.approx(sorted(expected_scores.values(), reverse=True)[:count])
    assert [expected_scores[passage] for passage in passage_ids.tolist()] == pytest.approx(scores.tolist())
    assert len(set(passage_ids.tolist())) == len(passage_ids)
    assert (passages.get_impacts(0, columns) * 255).round().tolist() == [
        rows[0].get(column, 0) for column in columns
    ]


@pytest.mark.parametrize("query", ["sofa", "velvet couch", "leather jacket with zip pockets", "rug|wool"])
def test_compiled_and_interpreted_plans_are_identical(articles, monkeypatch, query):
    compiled_plan = plan_query(articles, *query.split("|"))
    for function in jit.JIT_FUNCTIONS:
        assert function.run is not function.interpreted
        monkeypatch.setattr(function, "run", function.interpreted)
    assert compiled_plan.topic
    assert plan_query(articles, *query.split("|")) == compiled_plan


def test_importing_the_planner_does_not_import_numba():
    program = "import expander.cli.query, expander.expand.planner, sys; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_compilation_works_without_a_cache_directory():
    program = "from expander.model import jit, passages; jit.compile_jit_functions()"
    # This locator finds no cache directory unless NUMBA_CACHE_DIR is set.
    no_cache_environment = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | no_cache_environment)

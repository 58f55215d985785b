import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expander.errors import ExpanderError
from expander.evaluate.metrics import (
    Ranking,
    compare_scores,
    compute_median_growth,
    compute_paired_p_value,
    score_run,
)
from expander.evaluate.tune import tune_settings


def make_run(**rankings):
    return {query: Ranking(list(documents), len(documents)) for query, documents in rankings.items()}


def test_scores_match_their_definitions_with_fractional_grades():
    scores = score_run(make_run(q="xba"), {"q": {"a": 2, "b": 0.5, "c": 1, "x": -1}})
    ideal = 2 + 1 / math.log2(3) + 0.5 / 2
    assert scores["nDCG@10"]["q"] == pytest.approx((0.5 / math.log2(3) + 2 / 2) / ideal)
    assert scores["MAP"]["q"] == pytest.approx((1 / 2 + 2 / 3) / 3)
    assert scores["recall@100"]["q"] == pytest.approx(2 / 3)


_DOCUMENT_IDS = st.integers(0, 150).map(str)


@given(
    st.permutations([str(number) for number in range(130)]),
    st.integers(1, 130),
    st.dictionaries(_DOCUMENT_IDS, st.integers(0, 3), min_size=1, max_size=60),
    st.integers(1, 3),
)
def test_scores_match_trec_eval(ranking, depth, grades, relevant_from):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    trec_measures = {"nDCG@10": "ndcg_cut_10", "MAP": "map", "recall@100": "recall_100"}
    evaluator = pytrec_eval.RelevanceEvaluator({"q": grades}, set(trec_measures.values()), relevant_from)
    expected = evaluator.evaluate(
        {"q": {document: -float(rank) for rank, document in enumerate(ranking[:depth])}}
    )["q"]
    scores = score_run(make_run(q=ranking[:depth]), {"q": grades}, relevant_from)
    assert {trec_measure: scores[name]["q"] for name, trec_measure in trec_measures.items()} == pytest.approx(
        expected
    )


def test_relevance_threshold_changes_recall():
    assert score_run(make_run(q="a"), {"q": {"a": 2, "b": 1}}, relevant_from=2)["recall@100"]["q"] == 1


def test_zero_result_query_scores_zero_and_counts_in_the_mean():
    grades = {query: {"a": 1} for query in "pqr"}
    before, after = make_run(p="", q="a", r="ab"), make_run(p="a", q="ba", r="ab")
    result = compare_scores(score_run(before, grades), score_run(after, grades))
    assert result.measures["MAP"].baseline == pytest.approx(2 / 3)
    assert (result.helped, result.hurt, result.hurt_much) == (1, 1, 1)
    assert compute_median_growth(before, after) == 1.5


def test_p_value_of_five_positive_differences_is_one_sixteenth():
    assert compute_paired_p_value([0.1, 0.2, 0.3, 0.4, 0.5, 0, 0]) == pytest.approx(2 / 32)
    assert compute_paired_p_value([0, 0, 0]) == 1


@settings(max_examples=25)
@given(st.lists(st.integers(-8, 8).map(lambda eighths: eighths / 8), max_size=8))
def test_p_value_is_symmetric(differences):
    assert compute_paired_p_value(differences) == pytest.approx(
        compute_paired_p_value([-value for value in differences])
    )


QUERIES = {str(number): f"query {number}" for number in range(40)}
GRID = {"a": (0, 1, 2, 3), "b": (0, 1, 2, 3)}


def generate_noise(*seed):
    return random.Random(repr(seed)).random()


def test_tuning_finds_and_accepts_better_settings():
    def score_settings(candidate):
        quality = -abs(candidate["a"] - 2) - abs(candidate["b"] - 3)
        return {query: 0.6 + 0.1 * quality + 0.05 * generate_noise(query, candidate) for query in QUERIES}

    result = tune_settings(QUERIES, {"a": 1, "b": 1}, GRID, score_settings)
    assert (result.wins, result.settings) == (True, {"a": 2, "b": 3})


def test_tuning_rarely_accepts_settings_fitted_to_noise():
    def tune_on_noise(seed):
        return tune_settings(
            QUERIES,
            {"a": 1, "b": 1},
            GRID,
            lambda candidate: {query: generate_noise(seed, query, candidate) for query in QUERIES},
        )

    results = [tune_on_noise(seed) for seed in range(20)]
    assert sum(result.settings != {"a": 1, "b": 1} for result in results) >= 15
    assert sum(result.wins for result in results) <= 3


def test_tuning_rejects_too_few_distinct_queries():
    with pytest.raises(ExpanderError, match="at least 20"):
        tune_settings({str(number): "the same" for number in range(40)}, {}, GRID, dict)

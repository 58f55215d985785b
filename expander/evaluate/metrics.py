"""Retrieval metrics as `trec_eval` defines them, and the statistical comparison of two runs."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

NDCG_CUTOFF = 10
RECALL_CUTOFF = 100
NDCG = f"nDCG@{NDCG_CUTOFF}"
_RECALL = f"recall@{RECALL_CUTOFF}"
MEASURES = (NDCG, "MAP", _RECALL)
# A per-query change in nDCG@10 above this value is considered noticeable to a user.
LARGE_NDCG_CHANGE = 0.1
SIGNIFICANCE_LEVEL = 0.05
_PERMUTATION_COUNT = 10_000
# Smaller score differences are floating-point error.
_EPSILON = 1e-9


class Ranking(NamedTuple):
    documents: Sequence[str]
    # Total number of matches, including those that were not fetched.
    total: int


# Query id -> ranking.
type Run = Mapping[str, Ranking]
# Measure name -> query id -> score.
type Scores = dict[str, dict[str, float]]


@dataclass(frozen=True, slots=True)
class Difference:
    """Mean scores of two runs on one measure. The field names are JSON keys."""

    baseline: float
    expanded: float
    # Relative change, or None if the baseline is 0.
    change: float | None
    p_value: float


@dataclass(frozen=True, slots=True)
class Comparison:
    """Differences by measure, and counts of queries whose nDCG@10 changed. The field names are JSON keys."""

    measures: dict[str, Difference]
    helped: int
    hurt: int
    helped_much: int
    hurt_much: int


def remove_unjudged_hits(run: Run, grades: Mapping[str, Mapping[str, float]]) -> Run:
    """Return `run` without unjudged hits, which would otherwise count as irrelevant (Sakai 2007)."""
    return {
        query: Ranking(
            [document for document in ranking.documents if document in grades[query]], ranking.total
        )
        for query, ranking in run.items()
    }


def score_run(run: Run, grades: Mapping[str, Mapping[str, float]], relevant_from: float = 0) -> Scores:
    """Score every query in `grades`, including those without hits.

    For MAP and recall, a document is relevant if its grade is positive and at least `relevant_from`.
    """
    scores: Scores = {name: {} for name in MEASURES}
    for query, query_grades in grades.items():
        documents = list(dict.fromkeys(run[query].documents))  # two indices may contain the same id
        relevant = {
            document for document, grade in query_grades.items() if grade > 0 and grade >= relevant_from
        }
        relevant_ranks = [rank for rank, document in enumerate(documents, 1) if document in relevant]
        scores[NDCG][query] = _compute_ndcg(documents, query_grades)
        scores["MAP"][query] = _compute_average_precision(relevant_ranks, len(relevant))
        scores[_RECALL][query] = _compute_recall(relevant_ranks, len(relevant))
    return scores


def _compute_ndcg(documents: Sequence[str], grades: Mapping[str, float]) -> float:
    ideal_dcg = _compute_dcg(sorted(grades.values(), reverse=True)[:NDCG_CUTOFF])
    return _compute_dcg([grades.get(document, 0) for document in documents[:NDCG_CUTOFF]]) / (ideal_dcg or 1)


def _compute_dcg(grades: Sequence[float]) -> float:
    """Return the discounted cumulative gain, with linear gains as in `trec_eval`."""
    return sum(max(grade, 0) / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def _compute_average_precision(relevant_ranks: Sequence[int], relevant_count: int) -> float:
    return sum(hit_count / rank for hit_count, rank in enumerate(relevant_ranks, 1)) / (relevant_count or 1)


def _compute_recall(relevant_ranks: Collection[int], relevant_count: int) -> float:
    return sum(rank <= RECALL_CUTOFF for rank in relevant_ranks) / (relevant_count or 1)


def compute_gains(baseline: Mapping[str, float], expanded: Mapping[str, float]) -> dict[str, float]:
    return {query: expanded[query] - score for query, score in baseline.items()}


def compare_scores(baseline: Scores, expanded: Scores) -> Comparison:
    gains = compute_gains(baseline[NDCG], expanded[NDCG]).values()
    return Comparison(
        {name: compute_difference(baseline[name], expanded[name]) for name in MEASURES},
        helped=sum(gain > _EPSILON for gain in gains),
        hurt=sum(gain < -_EPSILON for gain in gains),
        helped_much=sum(gain > LARGE_NDCG_CHANGE for gain in gains),
        hurt_much=sum(gain < -LARGE_NDCG_CHANGE for gain in gains),
    )


def compute_difference(baseline: Mapping[str, float], expanded: Mapping[str, float]) -> Difference:
    baseline_mean, expanded_mean = fmean(baseline.values()), fmean(expanded.values())
    relative_change = expanded_mean / baseline_mean - 1 if baseline_mean else None
    p_value = compute_paired_p_value(list(compute_gains(baseline, expanded).values()))
    return Difference(baseline_mean, expanded_mean, relative_change, p_value)


def compute_paired_p_value(differences: Sequence[float]) -> float:
    """Return the p-value of a two-sided paired randomization test (random sign flips) on `differences`."""
    from scipy.stats import permutation_test

    nonzero_differences = np.array([value for value in differences if abs(value) > _EPSILON])
    if len(nonzero_differences) < 2:
        return 1.0
    result = permutation_test(
        (nonzero_differences,),
        np.mean,
        permutation_type="samples",
        n_resamples=_PERMUTATION_COUNT,
        batch=500,
        random_state=0,
    )
    return float(result.pvalue)


def compute_zero_result_rate(run: Run) -> float:
    return fmean(ranking.total == 0 for ranking in run.values())


def compute_median_matches(run: Run) -> float:
    return median(ranking.total for ranking in run.values())


def compute_median_growth(baseline: Run, expanded: Run) -> float | None:
    """Return the median ratio of expanded to baseline matches, over the queries with baseline matches."""
    ratios = [expanded[query].total / ranking.total for query, ranking in baseline.items() if ranking.total]
    return median(ratios) if ratios else None

"""Print Markdown tables that compare each system with BM25."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from benchmarks.passages import print_table
from benchmarks.relevance.collection import ENGLISH
from benchmarks.relevance.systems import BASELINE, HYBRID
from expander.evaluate import metrics
from expander.evaluate.metrics import MEASURES, NDCG, SIGNIFICANCE_LEVEL, Run, Scores


@dataclass(frozen=True)
class Result:
    """One system's scores on one collection, with BM25's as the baseline."""

    scores: Scores
    baseline: Scores
    median_matches: float
    median_growth: float

    @property
    def query_count(self) -> int:
        return len(self.scores[NDCG])

    @property
    def gains(self) -> list[float]:
        return list(metrics.compute_gains(self.baseline[NDCG], self.scores[NDCG]).values())

    @property
    def regression_rate(self) -> float:
        """The fraction of queries whose nDCG@10 decreases by more than `LARGE_NDCG_CHANGE`."""
        return fmean(gain < -metrics.LARGE_NDCG_CHANGE for gain in self.gains)

    def compute_mean(self, measure: str) -> float:
        return fmean(self.scores[measure].values())

    def compute_change(self, measure: str) -> float:
        """Return the relative change of the mean of `measure` from the baseline."""
        baseline_mean = fmean(self.baseline[measure].values())
        return self.compute_mean(measure) / baseline_mean - 1 if baseline_mean else 0


# Keyed by system, then by collection.
type Results = Mapping[str, Mapping[str, Result]]


def score_against_baseline(run: Run, baseline: Run, grades: Mapping[str, Mapping[str, float]]) -> Result:
    scores = (metrics.score_run(scored_run, grades) for scored_run in (run, baseline))
    return Result(
        *scores, metrics.compute_median_matches(run), metrics.compute_median_growth(baseline, run) or 1
    )


def print_tables(results: Results, judged_only: Results) -> None:
    english_results = _filter_collections(results, ENGLISH)
    if english_results[BASELINE]:
        _print_summary(english_results, MEASURES)
    if len(results[BASELINE]) > len(english_results[BASELINE]):
        _print_summary(results, [NDCG])
    title_suffix = f"and its change against BM25 (* p < {SIGNIFICANCE_LEVEL}, paired randomization test)"
    _print_by_collection(f"{NDCG} {title_suffix}", results, _format_ndcg_cell)
    _print_by_collection(f"{NDCG} over judged hits only, {title_suffix}", judged_only, _format_ndcg_cell)
    _print_by_collection(
        "MAP and its change against BM25", english_results, partial(_format_cell, measure="MAP")
    )
    _print_by_collection(
        "recall@100 and its change against BM25", results, partial(_format_cell, measure="recall@100")
    )
    without_baseline = {
        system: by_collection for system, by_collection in results.items() if system != BASELINE
    }
    _print_by_collection(
        f"Queries that lose over {metrics.LARGE_NDCG_CHANGE} {NDCG}",
        without_baseline,
        lambda result: f"{result.regression_rate:.1%}",
    )
    _print_by_collection(
        "Median result set, and median growth of a query's result set",
        {system: by_collection for system, by_collection in results.items() if system != HYBRID},
        lambda result: f"{result.median_matches:,.0f} (×{result.median_growth:.2f})",
    )


def _print_summary(results: Results, measures: Collection[str]) -> None:
    rows = []
    for system, by_collection in results.items():
        system_results = by_collection.values()
        regression_rates = [result.regression_rate for result in system_results]
        query_counts = [result.query_count for result in system_results]
        worst_collection = min(by_collection, key=lambda name: by_collection[name].compute_change(NDCG))
        rows.append(
            [
                system,
                *(
                    f"{fmean(result.compute_change(measure) for result in system_results):+.1%}"
                    for measure in measures
                ),
                f"{fmean(regression_rates):.1%}",
                f"{fmean(regression_rates, query_counts):.1%}",
                f"{worst_collection} {by_collection[worst_collection].compute_change(NDCG):+.1%}",
            ]
        )
    print_table(
        ["", *measures, "hurt, mean of collections", "hurt, all queries", f"worst {NDCG}"],
        [row for row in rows if row[0] != BASELINE],
        f"Mean change against BM25 over {', '.join(results[BASELINE])}",
    )


def _format_cell(result: Result, measure: str) -> str:
    score, change = f"{result.compute_mean(measure):.3f}", result.compute_change(measure)
    return f"{score} {change:+.1%}" if change else score


def _format_ndcg_cell(result: Result) -> str:
    return _format_cell(result, NDCG) + "*" * (
        metrics.compute_paired_p_value(result.gains) < SIGNIFICANCE_LEVEL
    )


def _print_by_collection(title: str, results: Results, format_cell: Callable[[Result], str]) -> None:
    if names := next(iter(results.values()), {}):
        rows = [
            [system, *(format_cell(by_collection[name]) for name in names)]
            for system, by_collection in results.items()
        ]
        print_table(["", *names], rows, title)


def _filter_collections(results: Results, names: Collection[str]) -> Results:
    return {
        system: {name: result for name, result in by_collection.items() if name in names}
        for system, by_collection in results.items()
    }

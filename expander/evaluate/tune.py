"""Fitting of planner settings, with cross-validation of the fitting procedure."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from expander.errors import ExpanderError
from expander.evaluate.metrics import SIGNIFICANCE_LEVEL, Difference, compute_difference

FOLD_COUNT = 5
MIN_QUERY_COUNT = 20
type Settings = Mapping[str, float | str]
# Settings as a hashable cache key.
type _SettingsKey = tuple[tuple[str, float | str], ...]


@dataclass(frozen=True, slots=True)
class TuningResult:
    """The field names are JSON keys."""

    # Settings fitted on all queries.
    settings: dict[str, float | str]
    # Current settings compared with settings fitted without each query's fold.
    held_out: Difference
    # Whether the held-out improvement is significant.
    wins: bool
    # Number of distinct settings that were scored.
    tried: int


def describe_settings(settings: Settings) -> str:
    return ", ".join(
        f"{name}={value}" if isinstance(value, str) else f"{name}={value:g}"
        for name, value in settings.items()
    )


def require_min_queries(queries: Mapping[str, str]) -> None:
    if (count := len(set(queries.values()))) < MIN_QUERY_COUNT:
        raise ExpanderError(f"--tune needs at least {MIN_QUERY_COUNT} judged queries, and there are {count}")


def tune_settings(
    queries: Mapping[str, str],
    current_settings: Settings,
    grid: Mapping[str, Sequence[float | str]],
    score_settings: Callable[[Settings], Mapping[str, float]],
) -> TuningResult:
    """Search `grid` for the settings with the best mean score on `queries` (id -> text).

    `score_settings` returns the score of each query id. It is called once per distinct settings.
    """
    require_min_queries(queries)
    get_scores = cache(lambda key: score_settings(dict(key)))
    initial_key = tuple(current_settings.items())

    def fit_settings(training_queries: Sequence[str]) -> _SettingsKey:
        """Run one pass of coordinate ascent. A full grid search would run every query at every point."""
        best_key = initial_key
        for name, values in grid.items():
            candidates = [best_key, *(tuple((dict(best_key) | {name: value}).items()) for value in values)]
            best_key = max(
                candidates, key=lambda key: fmean(get_scores(key)[query] for query in training_queries)
            )
        return best_key

    held_out_scores: dict[str, float] = {}
    for fold in _split_into_folds(queries):
        scores = get_scores(fit_settings([query for query in queries if query not in fold]))
        held_out_scores |= {query: scores[query] for query in fold}
    difference = compute_difference(get_scores(initial_key), held_out_scores)
    best_key = fit_settings(list(queries))
    # Fitting to noise improves the held-out mean half of the time, so require a one-sided test to pass.
    is_improvement = (
        best_key != initial_key
        and difference.expanded > difference.baseline
        and difference.p_value / 2 < SIGNIFICANCE_LEVEL
    )
    return TuningResult(dict(best_key), difference, is_improvement, get_scores.cache_info().currsize)


def _split_into_folds(queries: Mapping[str, str]) -> list[set[str]]:
    """Return the query ids of each fold. Queries with the same text are in the same fold."""
    texts = sorted(set(queries.values()))
    random.Random(0).shuffle(texts)
    fold_by_text = {text: index % FOLD_COUNT for index, text in enumerate(texts)}
    return [
        {query for query, text in queries.items() if fold_by_text[text] == fold} for fold in range(FOLD_COUNT)
    ]

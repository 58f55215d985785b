"""Comparison of baseline and expanded results for a set of queries, with or without judgments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

import msgspec

from expander.evaluate import metrics
from expander.evaluate.runs import QueryResult, QueryRunner, get_rankings
from expander.evaluate.tune import Settings, TuningResult, describe_settings, tune_settings
from expander.expand.planner import STAGES, Planner
from expander.expand.tuning import TUNING_GRID, Tuning
from expander.model.store import Shelf
from expander.readers.judgments import JudgedQueries

FIRST_PAGE_SIZE = 10
# A note is added if expansion reduces the judged fraction of the top 10 below this ratio of the baseline's.
_MIN_JUDGED_RATIO = 0.9
# `add` is tuned last, from all stages down to none. On a tie, the earlier value is kept.
_GRID: dict[str, Sequence[float | str]] = {**TUNING_GRID, "add": list(reversed(STAGES))}
type Summary = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Evaluation:
    judged: JudgedQueries
    baseline: Mapping[str, QueryResult]
    expanded: Mapping[str, QueryResult]
    # The `--json` output, from which the HTML report is also rendered.
    summary: Summary


def evaluate_search(
    query_runner: QueryRunner, planner: Planner, judged: JudgedQueries, relevant_from: float
) -> Evaluation:
    baseline = query_runner.run_baseline(judged.queries)
    expanded = query_runner.run_expanded(judged.queries, planner, baseline)
    baseline_run, expanded_run = get_rankings(baseline), get_rankings(expanded)
    rows = {
        query: _build_query_row(query, text, baseline[query], expanded[query])
        for query, text in judged.queries.items()
    }
    summary: Summary = {
        "model": planner.name,
        "template": query_runner.template.body,
        "depth": query_runner.depth,
        "queries": len(rows),
        "queries_expanded": sum(result.is_expanded for result in expanded.values()),
        "first_hit_changed": sum(row["first_hit_changed"] for row in rows.values()),
        "new_in_top_10": fmean(row["new_in_top_10"] for row in rows.values()),
        "zero_result_rate": _make_pair(
            metrics.compute_zero_result_rate(baseline_run), metrics.compute_zero_result_rate(expanded_run)
        ),
        "median_matches": _make_pair(
            metrics.compute_median_matches(baseline_run), metrics.compute_median_matches(expanded_run)
        ),
        "median_growth": metrics.compute_median_growth(baseline_run, expanded_run),
    }
    if judged.grades:
        baseline_scores, expanded_scores = (
            metrics.score_run(run, judged.grades, relevant_from) for run in (baseline_run, expanded_run)
        )
        summary |= asdict(metrics.compare_scores(baseline_scores, expanded_scores))
        summary["judged_in_top_10"] = _make_pair(
            _compute_judged_fraction(baseline_run, judged), _compute_judged_fraction(expanded_run, judged)
        )
        judged_only_scores = (
            metrics.score_run(metrics.remove_unjudged_hits(run, judged.grades), judged.grades, relevant_from)
            for run in (baseline_run, expanded_run)
        )
        summary["judged_only"] = asdict(metrics.compare_scores(*judged_only_scores))["measures"]
        for query, row in rows.items():
            row["measures"] = {
                name: _make_pair(baseline_scores[name][query], expanded_scores[name][query])
                for name in metrics.MEASURES
            }
            row["gain"] = expanded_scores[metrics.NDCG][query] - baseline_scores[metrics.NDCG][query]
    summary["notes"] = [*judged.notes, *_generate_notes(summary, judged, baseline, expanded)]
    summary["per_query"] = list(rows.values())
    return Evaluation(judged, baseline, expanded, summary)


def tune_and_store_settings(
    model_store: Shelf,
    query_runner: QueryRunner,
    planner: Planner,
    evaluation: Evaluation,
    report_progress: Callable[[str], None],
) -> TuningResult:
    """Tune the settings for nDCG@10, and store them if they significantly improve held-out queries.

    The result's `settings` contains only the values that differ from the defaults.
    """
    first_page_runner, judged = replace(query_runner, depth=FIRST_PAGE_SIZE), evaluation.judged

    def score_settings(settings: Settings) -> Mapping[str, float]:
        report_progress("trying " + describe_settings({name: settings[name] for name in _GRID}))
        tuning = msgspec.convert(settings, Tuning, strict=False)
        stages = STAGES[str(settings["add"])]
        trial_planner = Planner(
            planner.model, name=planner.name, rules=planner.rules, tuning=tuning, stages=stages
        )
        run = get_rankings(first_page_runner.run_expanded(judged.queries, trial_planner, evaluation.baseline))
        return metrics.score_run(run, judged.grades)[metrics.NDCG]

    state, defaults = model_store.read_state(), {**asdict(Tuning()), "add": "all"}
    result = tune_settings(
        judged.queries, {**defaults, **state.tuning, "add": state.add}, _GRID, score_settings
    )
    non_default_settings = {name: value for name, value in result.settings.items() if value != defaults[name]}
    if result.wins:
        model_store.update_state(
            tuning={name: value for name, value in non_default_settings.items() if name != "add"},
            add=result.settings["add"],
        )
    return replace(result, settings=non_default_settings)


def _build_query_row(query: str, text: str, baseline: QueryResult, expanded: QueryResult) -> dict[str, Any]:
    baseline_page = baseline.ranking.documents[:FIRST_PAGE_SIZE]
    expanded_page = expanded.ranking.documents[:FIRST_PAGE_SIZE]
    return {
        "id": query,
        "text": text,
        "matches": _make_pair(baseline.ranking.total, expanded.ranking.total),
        "first_hit_changed": list(baseline_page[:1]) != list(expanded_page[:1]),
        "new_in_top_10": len(set(expanded_page).difference(baseline_page)),
        "added": [expansion["term"] for expansion in expanded.expansions],
    }


def _make_pair(baseline: float, expanded: float) -> dict[str, float]:
    return {"baseline": baseline, "expanded": expanded}


def _compute_judged_fraction(run: metrics.Run, judged: JudgedQueries) -> float:
    is_judged = [
        document in judged.grades[query]
        for query in run
        for document in run[query].documents[:FIRST_PAGE_SIZE]
    ]
    return fmean(is_judged) if is_judged else 0


def _generate_notes(
    summary: Summary,
    judged: JudgedQueries,
    baseline: Mapping[str, QueryResult],
    expanded: Mapping[str, QueryResult],
) -> Iterator[str]:
    for results, message in (
        (baseline, "Searches that failed as typed count as finding nothing"),
        (expanded, "Rewrites that the engine refused count as unexpanded"),
    ):
        if failed := [query for query, result in results.items() if result.error_message]:
            example = f"{judged.queries[failed[0]]!r} ({results[failed[0]].error_message})"
            yield f"{message}: {len(failed):,}, such as {example}."
    if not summary["queries_expanded"]:
        yield "No query was expanded. `expander expand TEXT` and the console say why."
    if not judged.grades:
        return
    judged_fractions = summary["judged_in_top_10"]
    if not any(judged_fractions.values()):
        yield "No hit on a first page has a judgment. If judgments do not name `_id`, pass --id-field."
    elif judged_fractions["expanded"] < _MIN_JUDGED_RATIO * judged_fractions["baseline"]:
        yield (
            "Expansion brings in hits that have no judgment, and those count as irrelevant. "
            "Judge them before you trust a loss."
        )

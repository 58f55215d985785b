"""Measure how a staged model would change the results of the queries in a log."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from expander.engine.client import Engine
from expander.engine.indices import fetch_indices
from expander.engine.search_template import SearchTemplate
from expander.errors import ExpanderError
from expander.evaluate import metrics
from expander.evaluate.runs import QueryResult, QueryRunner, get_rankings
from expander.evaluate.search import FIRST_PAGE_SIZE
from expander.expand.planner import Planner
from expander.readers.judgments import JudgedQueries

# The number of hits retrieved for each judged query.
_JUDGED_DEPTH = 1000


@dataclass(frozen=True, slots=True)
class ModelRunner:
    """Runs queries with one model, or without expansion if `planner` is None."""

    query_runner: QueryRunner
    planner: Planner | None

    @classmethod
    def from_staged_model(cls, query_runner: QueryRunner, planner: Planner) -> Self:
        """Search the staged model's own index. After `--replace`, the alias does not point to it yet."""
        alias, concrete_index = query_runner.index, planner.model.metadata.concrete_index
        if concrete_index in (None, alias):
            return cls(query_runner, planner)
        template = _apply_alias_filter(query_runner.engine, alias, query_runner.template)
        return cls(replace(query_runner, index=str(concrete_index), template=template), planner)

    def run_queries(self, queries: Mapping[str, str], depth: int) -> dict[str, QueryResult]:
        query_runner = replace(self.query_runner, depth=depth)
        baseline = query_runner.run_baseline(queries)
        return query_runner.run_expanded(queries, self.planner, baseline) if self.planner else baseline


def _apply_alias_filter(engine: Engine, alias: str, template: SearchTemplate) -> SearchTemplate:
    """Add the filter of `alias`, which will apply to the staged index once it is promoted.

    It is added as a `post_filter`, so that it does not affect how the query is rewritten.
    """
    filters = [index.aliases.get(alias, {}).get("filter") for index in fetch_indices(engine, alias)[-1:]]
    if not any(filters):
        return template
    filters.append(template.body.get("post_filter"))
    return SearchTemplate({**template.body, "post_filter": {"bool": {"filter": list(filter(None, filters))}}})


@dataclass(frozen=True, slots=True)
class QueryChange:
    query: str
    # The frequency of the query in the log.
    count: int
    # The expansion terms that only the staged model adds, and those that it no longer adds.
    gained: list[str]
    lost: list[str]
    matches_before: int
    matches_after: int
    # The fraction of the previous top 10 that is no longer in the top 10.
    churn: float

    @property
    def is_rescued(self) -> bool:
        return self.matches_after > self.matches_before == 0


@dataclass(frozen=True, slots=True)
class ScoreChange:
    before: float
    after: float
    p_value: float


@dataclass(frozen=True, slots=True)
class ModelDiff:
    """The result of `expander diff`. Each float is a fraction of searches: queries are weighted by count."""

    model: str
    against: str | None
    queries: int
    searches: int
    terms_changed: float
    empty_before: float
    empty_after: float
    rescued: float
    emptied: float
    churn: float
    # Searches that fail with the staged model, or whose rewrite the engine refuses.
    refused: float
    scores: dict[str, ScoreChange]
    # In descending order of impact.
    changes: list[QueryChange]


def compare_models(
    before: ModelRunner, after: ModelRunner, log: Mapping[str, int], judged: JudgedQueries | None = None
) -> ModelDiff:
    """Compare two models on `log`, which maps a query to its count, and on `judged` if it is provided."""
    assert after.planner
    queries = {query: query for query in log}
    old_results, new_results = (runner.run_queries(queries, FIRST_PAGE_SIZE) for runner in (before, after))
    changes = [
        _compare_results(query, count, old_results[query], new_results[query]) for query, count in log.items()
    ]
    search_count = sum(log.values())

    def compute_weighted_mean(values: Iterator[float]) -> float:
        return sum(value * change.count for value, change in zip(values, changes, strict=True)) / search_count

    nonempty_changes = [
        change
        for change in changes
        if change.gained or change.lost or change.churn or change.matches_before != change.matches_after
    ]
    return ModelDiff(
        model=after.planner.name,
        against=before.planner.name if before.planner else None,
        queries=len(log),
        searches=search_count,
        terms_changed=compute_weighted_mean(bool(change.gained or change.lost) for change in changes),
        empty_before=compute_weighted_mean(not change.matches_before for change in changes),
        empty_after=compute_weighted_mean(not change.matches_after for change in changes),
        rescued=compute_weighted_mean(change.is_rescued for change in changes),
        emptied=compute_weighted_mean(
            change.matches_before > change.matches_after == 0 for change in changes
        ),
        churn=compute_weighted_mean(change.churn for change in changes),
        refused=compute_weighted_mean(bool(new_results[change.query].error_message) for change in changes),
        scores=_compare_relevance(before, after, judged) if judged else {},
        changes=sorted(nonempty_changes, key=_compute_impact, reverse=True),
    )


def _compare_results(query: str, count: int, old: QueryResult, new: QueryResult) -> QueryChange:
    old_terms, new_terms = (
        dict.fromkeys(expansion["term"] for expansion in result.expansions) for result in (old, new)
    )
    displaced_documents = set(old.ranking.documents).difference(new.ranking.documents)
    return QueryChange(
        query,
        count,
        gained=[term for term in new_terms if term not in old_terms],
        lost=[term for term in old_terms if term not in new_terms],
        matches_before=old.ranking.total,
        matches_after=new.ranking.total,
        churn=len(displaced_documents) / max(1, len(old.ranking.documents)),
    )


def _compute_impact(change: QueryChange) -> tuple[float, int]:
    """Sort key: count times churn, where a rescue counts as full churn. Ties are ordered by count."""
    return change.count * (change.churn + change.is_rescued), change.count


def _compare_relevance(
    before: ModelRunner, after: ModelRunner, judged: JudgedQueries
) -> dict[str, ScoreChange]:
    runs = [get_rankings(runner.run_queries(judged.queries, _JUDGED_DEPTH)) for runner in (before, after)]
    if not any(
        document_id in judged.grades[query_id]
        for run in runs
        for query_id, ranking in run.items()
        for document_id in ranking.documents
    ):
        # Both scores would be 0, which passes any threshold.
        raise ExpanderError("no hit has a judgment. If the judgments do not use `_id`, pass --id-field")
    measures = metrics.compare_scores(*(metrics.score_run(run, judged.grades) for run in runs)).measures
    return {
        name: ScoreChange(measure.baseline, measure.expanded, measure.p_value)
        for name, measure in measures.items()
    }

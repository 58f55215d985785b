"""`expander diff`."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from expander.cli.options import (
    INPUT_FILE,
    index_option,
    json_option,
    models_option,
    template_option,
    url_option,
)
from expander.cli.output import print_json, print_message, print_table
from expander.errors import ExpanderError

if TYPE_CHECKING:
    from expander.evaluate.diff import ModelDiff

_MAX_DISPLAYED_CHANGES = 20


def _make_threshold_option(flag: str, metric_description: str) -> Callable[[Any], Any]:
    return click.option(
        flag, type=click.FloatRange(0, 100), metavar="PERCENT", help=f"Maximum {metric_description}."
    )


@click.command()
@click.argument("log", type=INPUT_FILE)
@index_option
@click.option(
    "--against",
    type=click.Choice(["serving", "none"]),
    help="Baseline; `none` means no expansion. [default: the serving model, if there is one]",
)
@template_option
@click.option(
    "--top",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    help="Run this many most frequent queries.",
)
@click.option("--judgments", "--qrels", type=INPUT_FILE, help="Judgments to score, as in `evaluate search`.")
@click.option("--queries", type=INPUT_FILE, help="Queries that the judgments refer to by id.")
@click.option("--id-field", metavar="FIELD", help="Field that identifies a document. [default: _id]")
@_make_threshold_option("--max-churn", "mean percentage of top-10 hits that leave the top 10")
@_make_threshold_option("--max-emptied", "percentage of searches that lose all their hits")
@_make_threshold_option("--max-refused", "percentage of searches or rewrites that the engine rejects")
@_make_threshold_option("--max-ndcg-loss", "relative decrease in nDCG@10; requires --judgments")
@url_option
@models_option
@json_option
def diff(
    log: Path,
    index: str,
    against: str | None,
    template_path: Path | None,
    top: int,
    judgments: Path | None,
    queries: Path | None,
    id_field: str | None,
    url: str,
    models: Path,
    as_json: bool,
    **thresholds: float | None,
) -> None:
    """Show what the staged model would change for the queries in LOG.

    LOG has one query per line, or is a table of queries and counts. The exit status is 1 if a --max-*
    threshold is exceeded, so `expander diff ... && expander promote ...` promotes only a model that passes.
    """
    from expander.engine.client import RETRY_DELAYS, Engine
    from expander.engine.indices import fetch_indices
    from expander.engine.search_template import SearchTemplate
    from expander.evaluate.diff import ModelRunner, compare_models
    from expander.evaluate.runs import QueryRunner
    from expander.evaluate.search import FIRST_PAGE_SIZE
    from expander.expand.planner import Planner
    from expander.model.store import Shelf
    from expander.readers.judgments import read_judged_queries
    from expander.readers.query_log import read_query_log

    if not judgments and (queries or thresholds["max_ndcg_loss"] is not None):
        raise click.UsageError("--queries and --max-ndcg-loss need --judgments")
    model_store = Shelf(models, index)
    staged_planner = Planner.open(model_store, model_store.load_model(model_store.get_staged_version()))
    state = model_store.read_state()
    uses_serving_model = against == "serving" or (against is None and state.versions)
    serving_planner = Planner.open(model_store) if uses_serving_model else None
    query_counts = dict(islice(read_query_log(log).items(), top))
    judged = read_judged_queries(queries, judgments) if judgments else None
    if template_path:
        template = SearchTemplate.from_file(template_path)
    else:
        template = SearchTemplate.from_model((serving_planner or staged_planner).model)
    with Engine(url) as engine:
        retrying_engine = engine.copy_with_retries(RETRY_DELAYS)
        # The alias of a first index does not exist until `promote`.
        has_live_index = serving_planner or fetch_indices(retrying_engine, index)
        live_name = index if has_live_index else staged_planner.model.metadata.concrete_index or index
        query_runner = QueryRunner(
            retrying_engine, live_name, template, FIRST_PAGE_SIZE, id_field, state.strict, state.relax
        )
        print_message(f"Searching {index!r} for {len(query_counts):,} queries, before and after")
        model_diff = compare_models(
            ModelRunner(query_runner, serving_planner),
            ModelRunner.from_staged_model(query_runner, staged_planner),
            query_counts,
            judged,
        )
    failures = list(_check_thresholds(model_diff, thresholds))
    if as_json:
        print_json({**asdict(model_diff), "failures": failures})
    else:
        _print_diff(model_diff)
    for note in judged.notes if judged else ():
        print_message(note)
    if failures:
        raise ExpanderError(f"{model_diff.model} exceeds a threshold: {'; '.join(failures)}")


def _check_thresholds(model_diff: ModelDiff, thresholds: dict[str, float | None]) -> Iterator[str]:
    """Yield a message for each exceeded threshold. `thresholds` are percentages, keyed by option name."""
    from expander.evaluate.metrics import NDCG

    ndcg = model_diff.scores.get(NDCG)
    fractions = {
        "churn": model_diff.churn,
        "emptied": model_diff.emptied,
        "refused": model_diff.refused,
        "ndcg_loss": 1 - ndcg.after / ndcg.before if ndcg and ndcg.before else 0,
    }
    for name, fraction in fractions.items():
        if (limit := thresholds[f"max_{name}"]) is not None and not round(100 * fraction, 9) <= limit:
            yield f"{100 * fraction:.3g}% is over --max-{name.replace('_', '-')} {limit:g}"


def _print_diff(model_diff: ModelDiff) -> None:
    click.echo(
        f"{model_diff.model} against {model_diff.against or 'no model'}, "
        f"on {model_diff.queries:,} queries that were sent {model_diff.searches:,} times:"
    )
    lines = {
        "terms change": f"{model_diff.terms_changed:.1%} of searches",
        "no hits": f"{model_diff.empty_before:.1%} -> {model_diff.empty_after:.1%} "
        f"({model_diff.rescued:.1%} rescued, {model_diff.emptied:.1%} emptied)",
        "top-10 churn": f"{model_diff.churn:.1%}",
        "refused": f"{model_diff.refused:.1%}",
        **{
            name: f"{score.before:.4f} -> {score.after:.4f} (p = {score.p_value:.3f})"
            for name, score in model_diff.scores.items()
        },
    }
    click.echo("\n".join(f"  {label:14}{text}" for label, text in lines.items()))
    if model_diff.changes:
        click.echo()
        rows = (
            (
                change.query,
                f"{change.count:,}",
                f"{change.matches_before:,} -> {change.matches_after:,}",
                f"{change.churn:.0%}",
                " ".join([*(f"+{term}" for term in change.gained), *(f"-{term}" for term in change.lost)]),
            )
            for change in model_diff.changes[:_MAX_DISPLAYED_CHANGES]
        )
        print_table(("query", "count", "hits", "churn", "terms"), rows)
    if (omitted_count := len(model_diff.changes) - _MAX_DISPLAYED_CHANGES) > 0:
        click.echo(f"{omitted_count:,} more queries change. --json lists them all.")

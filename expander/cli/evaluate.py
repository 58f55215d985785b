"""`expander evaluate search` and `expander evaluate similarity`."""

import random
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from expander.cli.options import (
    INPUT_FILE,
    MEASURE_HELP,
    OUTPUT_FILE,
    alpha_option,
    index_option,
    json_option,
    models_option,
    template_option,
    url_option,
)
from expander.cli.output import print_json, print_message, print_table
from expander.errors import ExpanderError
from expander.model.store import Shelf


@click.group()
def evaluate() -> None:
    """Score a model against relevance judgments or human similarity ratings."""


@evaluate.command()
@click.argument("beir", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--queries", type=INPUT_FILE, help="JSON Lines, TREC topics, a table, or one query per line.")
@click.option(
    "--judgments", "--qrels", type=INPUT_FILE, help="BEIR or TREC qrels, or CSV: query,docid,rating."
)
@template_option
@click.option("--id-field", metavar="FIELD", help="Field with the judgments' document ids. [default: _id]")
@click.option(
    "--relevant-from",
    type=click.FloatRange(0, 100),
    default=0,
    metavar="GRADE",
    help="Minimum grade that counts as relevant for MAP and recall. [default: any grade above 0]",
)
@click.option(
    "--depth", type=click.IntRange(100, 10_000), default=1000, show_default=True, help="Hits scored for MAP."
)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="expander-report",
    show_default=True,
    help="Output directory for the HTML report and the TREC run files.",
)
@click.option("--tune", is_flag=True, help="Fit the settings, and store them if held-out queries improve.")
@click.option("--reset-tuning", is_flag=True, help="Restore the default settings first.")
@index_option
@url_option
@models_option
@json_option
def search(
    beir: Path | None,
    queries: Path | None,
    judgments: Path | None,
    template_path: Path | None,
    id_field: str | None,
    relevant_from: float,
    depth: int,
    output_directory: Path,
    tune: bool,
    reset_tuning: bool,
    index: str,
    url: str,
    models: Path,
    as_json: bool,
) -> None:
    """Run queries with and without expansion, and compare the results.

    Specify a BEIR directory, or --judgments and --queries. --queries is optional if the judgments are a CSV
    file with the query text. With only --queries, the report shows how the results change.
    """
    from expander.engine.client import Engine
    from expander.engine.search_template import SearchTemplate, list_text_fields
    from expander.evaluate import report
    from expander.evaluate.runs import QueryRunner
    from expander.evaluate.search import FIRST_PAGE_SIZE, evaluate_search, tune_and_store_settings
    from expander.evaluate.tune import require_min_queries
    from expander.expand.planner import Planner
    from expander.readers.judgments import find_beir_files, read_judged_queries

    model_store = Shelf(models, index)
    if beir:
        queries, judgments = queries or beir / "queries.jsonl", judgments or find_beir_files(beir)[1]
    if tune and not judgments:
        raise click.UsageError("--tune needs judgments")
    if not (queries or judgments):
        if not reset_tuning:
            raise click.UsageError("specify a BEIR directory, --judgments or --queries")
        _reset_tuning(model_store)
        return
    judged = read_judged_queries(queries, judgments)
    custom_template = SearchTemplate.from_file(template_path) if template_path else None
    if tune:
        require_min_queries(judged.queries)
    output_paths = {(output_directory / name).resolve() for name in report.FILE_NAMES}
    if any(path and path.resolve() in output_paths for path in (queries, judgments, template_path)):
        raise ExpanderError(
            f"the report would overwrite an input in {output_directory}: choose another --out"
        )
    if reset_tuning:
        _reset_tuning(model_store)
    planner = Planner.open(model_store)
    output_directory.mkdir(parents=True, exist_ok=True)

    with Engine(url) as engine:
        state = model_store.read_state()
        query_runner = QueryRunner(
            engine,
            index,
            custom_template or SearchTemplate.from_model(planner.model),
            depth if judged.grades else FIRST_PAGE_SIZE,
            id_field,
            state.strict,
            state.relax,
        )
        print_message(f"Searching {index!r} for {len(judged.queries):,} queries, as typed and expanded")
        evaluation = evaluate_search(query_runner, planner, judged, relevant_from)
        summary = evaluation.summary
        if tune:
            tuning = tune_and_store_settings(model_store, query_runner, planner, evaluation, print_message)
            summary["tuning"] = asdict(tuning)
        report.write_files(
            output_directory,
            evaluation,
            lambda document_ids: query_runner.fetch_labels(document_ids, list_text_fields(planner.model)),
        )

    if as_json:
        print_json(summary)
    else:
        columns = slice(None if judged.grades else -1)  # the last column, the p-value, needs judgments
        print_table(report.COLUMNS[columns], [row[columns] for row in report.build_table_rows(summary)])
        click.echo("\n".join(("", *report.describe_findings(summary))))
    print_message("\n".join((*summary["notes"], f"Report: {output_directory / report.FILE_NAMES[0]}")))


def _reset_tuning(model_store: Shelf) -> None:
    model_store.get_current_version()  # raises for a mistyped index name
    state = model_store.read_state()
    print_message(
        f"{model_store.index!r} is back to the default settings, from {state.tuning or 'the same'}."
    )
    model_store.update_state(tuning={})
    if state.add != "all":
        print_message(f"It still has `expander mode --add {state.add}`.")


@evaluate.command()
@click.argument("rating_paths", nargs=-1, metavar="[RATINGS]...", type=INPUT_FILE)
@click.option(
    "--measure", "measure_names", multiple=True, metavar="NAME", help=f"{MEASURE_HELP} [default: all]"
)
@alpha_option
@click.option(
    "--synonyms",
    "synonyms_path",
    type=INPUT_FILE,
    help="Synonym pairs for selectivity, one per row. [default: WordNet]",
)
@click.option(
    "--pairs",
    "max_pairs",
    default=2_000,
    show_default=True,
    type=click.IntRange(0, 100_000),
    help="Maximum number of synonym pairs, and of random pairs. 0 skips selectivity.",
)
@click.option("--plot", "plot_path", type=OUTPUT_FILE, help="Plot selectivity to this .png or .svg file.")
@index_option
@models_option
@json_option
def similarity(
    rating_paths: tuple[Path, ...],
    measure_names: tuple[str, ...],
    alpha: float,
    synonyms_path: Path | None,
    max_pairs: int,
    plot_path: Path | None,
    index: str,
    models: Path,
    as_json: bool,
) -> None:
    """Score similarity measures against synonyms and RATINGS files (two words and a score per row)."""
    from expander.evaluate import similarity as scoring
    from expander.readers.word_pairs import read_ratings, read_synonyms
    from expander.similarity.measures import POV_MEASURES, Measure, list_available_measures

    model = Shelf(models, index).load_model()
    measures = {
        name: Measure(model, name, (), alpha) for name in measure_names or list_available_measures(model)
    }
    ratings_by_path = {path: read_ratings(path) for path in rating_paths}

    synonym_pairs = read_synonyms(synonyms_path) if synonyms_path else []
    if max_pairs and not synonyms_path and model.wordnet:
        synonym_pairs = scoring.find_wordnet_synonyms(model, model.wordnet)
    random_pairs = scoring.sample_random_pairs(synonym_pairs, max_pairs) if synonym_pairs else []
    synonym_pairs = random.Random(0).sample(synonym_pairs, min(max_pairs, len(synonym_pairs)))
    curves = {
        name: curve
        for name, measure in measures.items()
        if (curve := scoring.compute_selectivity(measure, synonym_pairs, random_pairs))
    }
    if not curves:
        message = (
            "selectivity needs synonyms in the model's vocabulary: pass --synonyms, or build with WordNet"
        )
        if plot_path or not rating_paths:
            raise ExpanderError(message)
        if max_pairs:
            print_message(f"Note: {message}.")
    if plot_path:
        scoring.plot_selectivity(curves, plot_path)

    correlations = []
    for path, ratings in ratings_by_path.items():
        for name, measure in measures.items():
            scores_by_pov = {"none": scoring.score_ratings(measure, ratings)}
            if ratings[0].contexts and name in POV_MEASURES:
                scores_by_pov["context"] = scoring.score_in_context(model, name, ratings, alpha)
            for pov, scores in scores_by_pov.items():
                row = {"ratings": path.name, "measure": name, "pov": pov}
                correlations.append(row | asdict(scoring.compute_correlation(ratings, scores)))
    selectivities = [
        {"measure": name, "synonyms": len(curve.synonym_scores), "random": len(curve.random_scores)}
        | {
            f"at {coverage:.0%}": round(curve.compute_random_coverage(coverage), 4)
            for coverage in scoring.COVERAGES
        }
        for name, curve in curves.items()
    ]
    if as_json:
        print_json({"selectivity": selectivities, "correlation": correlations})
    else:
        _print_similarity_tables(selectivities, correlations)


def _print_similarity_tables(selectivities: list[dict[str, Any]], correlations: list[dict[str, Any]]) -> None:
    if selectivities:
        rows = (
            [f"{cell:.1%}" if isinstance(cell, float) else cell for cell in row.values()]
            for row in selectivities
        )
        print_table(
            list(selectivities[0]), rows, title="Random pairs let through, at each coverage of synonyms"
        )
    if correlations:
        rows = (["-" if cell is None else cell for cell in row.values()] for row in correlations)
        print_table(list(correlations[0]), rows, title="Correlation with the ratings")

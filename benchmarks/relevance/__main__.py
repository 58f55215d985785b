"""python -m benchmarks.relevance --data DIR [--word2vec-python PYTHON]"""

import hashlib
import shlex
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.relevance import expected, shop
from benchmarks.relevance.collection import (
    ENGLISH,
    LANGUAGES,
    PRODUCT_COLLECTION,
    SPARSELY_JUDGED,
    Collection,
)
from benchmarks.relevance.systems import (
    ABLATIONS,
    BASELINE,
    PEERS,
    PRODUCT,
    WORD2VEC,
    run_ablation,
    run_original_queries,
    run_peer,
    start_tuned_proxy,
)
from benchmarks.relevance.tables import Result, print_tables, score_against_baseline
from expander.cli.options import url_option
from expander.cli.output import print_message
from expander.engine.client import Engine
from expander.evaluate import metrics
from expander.expand.tuning import Tuning
from expander.model.store import Shelf

_COLLECTION_GROUPS = {"all": list(LANGUAGES), "english": list(ENGLISH)}
_SYSTEM_GROUPS = {"all": [*PEERS, PRODUCT, *ABLATIONS], "peers": list(PEERS), "ablations": list(ABLATIONS)}


@click.command()
@click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The directory that contains one BEIR-format subdirectory per collection.",
)
@url_option
@click.option("--collections", default="all", help=f"Comma-separated: english, {', '.join(LANGUAGES)}.")
@click.option(
    "--systems",
    default="all",
    help=f"Comma-separated: peers, ablations, {', '.join([*PEERS, PRODUCT, *ABLATIONS])}.",
)
@click.option(
    "--try", "trials", multiple=True, metavar="NAME=VALUE,...", help="Also run with these settings."
)
@click.option(
    "--work",
    type=click.Path(file_okay=False, path_type=Path),
    help="Cache the models and peer runs in this directory, and retain the indices, for the next invocation.",
)
@click.option("--keep-models", is_flag=True, help="Reuse the models in --work instead of rebuilding them.")
@click.option("--quick", is_flag=True, help="Fetch 100 hits instead of 1,000. This affects only MAP.")
@click.option(
    "--shop/--no-shop",
    "with_shop",
    default=True,
    help=f"Print the zero-result and first-page tables for {PRODUCT_COLLECTION}.",
)
@click.option("--build-options", default="", metavar="TEXT", help="Extra options for `expander build`.")
@click.option(
    "--word2vec-python",
    metavar="PYTHON",
    help="An interpreter with gensim, which has no wheel for Python 3.14. Default: skip the word2vec peer.",
)
@click.option("--check", is_flag=True, help="Fail if a count or score differs from expected.json.")
@click.option("--record", is_flag=True, help="Write the counts and scores to expected.json.")
def main(
    data: Path,
    url: str,
    collections: str,
    systems: str,
    trials: tuple[str, ...],
    work: Path | None,
    keep_models: bool,
    quick: bool,
    with_shop: bool,
    build_options: str,
    word2vec_python: str | None,
    check: bool,
    record: bool,
) -> None:
    """Compare the relevance of Expander, through its proxy, with its ablations and peer systems."""
    if (quick or build_options) and record:
        raise click.UsageError("--record cannot be combined with --quick or --build-options")
    names = _parse_names(collections, _COLLECTION_GROUPS)
    system_names = _parse_names(f"{BASELINE},{systems}", _SYSTEM_GROUPS)
    if WORD2VEC in system_names:
        if word2vec_python:
            _require_gensim(word2vec_python)
        else:
            system_names.remove(WORD2VEC)
            print_message(f"skipping {WORD2VEC}: set --word2vec-python to an interpreter that has gensim")
    tunings: dict[str, dict[str, float]] = {PRODUCT: {}} if PRODUCT in system_names else {}
    tunings |= {trial: _parse_tuning(trial) for trial in trials}
    with ExitStack() as stack:
        engine = stack.enter_context(Engine(url))
        work_directory = (work or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        work_directory.mkdir(parents=True, exist_ok=True)
        prefix = f"relevance-{hashlib.sha256(bytes(work_directory)).hexdigest()[:6]}"
        judged_collections = [
            Collection(data / name, f"{prefix}-{name}", 100 if quick else 1000) for name in names
        ]
        needs_models = bool(tunings or ABLATIONS.keys() & system_names)
        for collection in judged_collections:
            if not work:
                stack.callback(collection.drop_index, engine)
            is_new = collection.ensure_indexed(engine)
            can_reuse_model = (
                keep_models
                and not is_new
                and Shelf(work_directory / "models", collection.index).read_state().versions
            )
            if needs_models and not can_reuse_model:
                print_message(f"building the model for {collection.name}")
                collection.build_model(url, work_directory / "models", shlex.split(build_options))
        document_counts = {
            collection.name: collection.count_indexed(engine) for collection in judged_collections
        }
        results = _compare_systems(
            system_names,
            tunings,
            judged_collections,
            engine,
            url,
            work_directory,
            with_shop=with_shop,
            word2vec_python=word2vec_python,
        )
    actual_metrics = expected.collect_metrics(
        {name: results[name] for name in system_names if name in results}, document_counts
    )
    if record:
        expected.record_expected(actual_metrics)
    if check:
        if deviations := list(expected.find_deviations(actual_metrics, expected.load_expected())):
            raise click.ClickException("\n".join(["metrics differ from expected.json:", *deviations]))
        print_message(f"all {len(actual_metrics)} metrics match expected.json")


def _compare_systems(
    systems: Sequence[str],
    tunings: Mapping[str, Mapping[str, float]],
    collections: Sequence[Collection],
    engine: Engine,
    url: str,
    work_directory: Path,
    *,
    with_shop: bool,
    word2vec_python: str | None,
) -> dict[str, dict[str, Result]]:
    """Run each system, print the tables, and return the results by system and collection."""
    results: dict[str, dict[str, Result]] = {}
    judged_only: dict[str, dict[str, Result]] = {}
    baselines: dict[str, metrics.Run] = {}
    start_time, models_directory = time.monotonic(), work_directory / "models"

    def record_run(system: str, collection: Collection, run: metrics.Run) -> None:
        name, grades = collection.name, collection.judged.grades
        runs = run, baselines.setdefault(name, run)  # BM25 runs first.
        result = results.setdefault(system, {})[name] = score_against_baseline(*runs, grades)
        if name in SPARSELY_JUDGED:
            condensed_runs = (metrics.remove_unjudged_hits(full_run, grades) for full_run in runs)
            judged_only.setdefault(system, {})[name] = score_against_baseline(*condensed_runs, grades)
        change = result.compute_change(metrics.NDCG)
        print_message(f"{time.monotonic() - start_time:4.0f} s  {system} on {name}: nDCG@10 {change:+.1%}")

    for system in filter(PEERS.__contains__, systems):
        for collection in collections:
            record_run(
                system, collection, run_peer(system, collection, engine, work_directory, word2vec_python)
            )
    catalogue = next(
        (collection for collection in collections if with_shop and collection.name == PRODUCT_COLLECTION),
        None,
    )
    conjunctive_runs = shop.run_conjunctive_peers(catalogue, engine, url, work_directory) if catalogue else {}
    pages = {}
    for system, tuning in tunings.items():
        with start_tuned_proxy(tuning, collections, url, models_directory) as proxy:
            for collection in collections:
                record_run(system, collection, run_original_queries(collection, proxy))
            if catalogue:
                conjunctive_runs |= shop.run_conjunctive_product(system, catalogue, proxy)
                pages[system] = shop.fetch_pages(catalogue, engine, proxy)
    for system in filter(ABLATIONS.__contains__, systems):
        for collection in collections:
            record_run(system, collection, run_ablation(system, collection, engine, models_directory))
    print_tables(results, judged_only)
    if catalogue:
        shop.print_empty_searches(catalogue, conjunctive_runs)
        if pages:
            shop.print_pages(catalogue, shop.fetch_pages(catalogue, engine, url), pages)
    return results


def _require_gensim(interpreter: str) -> None:
    try:
        subprocess.run([interpreter, "-c", "import gensim"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise click.UsageError(f"--word2vec-python: cannot import gensim with {interpreter}") from error


def _parse_names(option_value: str, groups: Mapping[str, Sequence[str]]) -> list[str]:
    """Split `option_value` at commas, expand the names of `groups`, and remove duplicates."""
    names = [name for item in map(str.strip, option_value.split(",")) for name in groups.get(item, [item])]
    if unknown := set(names).difference(groups["all"]):
        raise click.UsageError(
            f"unknown name {unknown.pop()!r}: expected one of {', '.join([*groups, *groups['all']])}"
        )
    return list(dict.fromkeys(names))


def _parse_tuning(trial: str) -> dict[str, float]:
    try:
        settings = {name: float(value) for name, value in (pair.split("=") for pair in trial.split(","))}
        Tuning(**settings)
    except (TypeError, ValueError) as error:
        raise click.UsageError(f"--try {trial}: {error}") from error
    return settings


if __name__ == "__main__":
    main()

"""Measure the relevance cost of a model's budgets, reduced until they take effect on small collections.

python -m benchmarks.relevance.caps --data DIR
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean

import click

from benchmarks.passages import print_table
from benchmarks.relevance.collection import ENGLISH, Collection
from benchmarks.relevance.systems import run_original_queries, start_tuned_proxy
from benchmarks.relevance.tables import score_against_baseline
from expander.cli.options import url_option
from expander.cli.output import print_message
from expander.engine.analysis import analyze_words
from expander.engine.client import Engine
from expander.evaluate import metrics
from expander.model.schema import Metadata, Model
from expander.model.store import Shelf
from ingest.learn.budgets import Budgets
from ingest.learn.encoder import MAX_TOKENS, get_default_encoder, load_encoder
from ingest.learn.pipeline import learn
from ingest.learn.similar_terms import get_encoder_cache

# Each function derives budgets from the metadata of the model that was built with the default budgets.
CAPS: dict[str, Callable[[Metadata], Budgets]] = {
    "half the text": lambda metadata: Budgets(sampled_tokens=metadata.words // 2),
    "a tenth of the text": lambda metadata: Budgets(sampled_tokens=metadata.words // 10),
    "a tenth of the passages encoded": lambda metadata: Budgets(
        encoded_tokens=min(metadata.words, metadata.passages * MAX_TOKENS) // 10
    ),
    "a quarter of the words": lambda metadata: Budgets(words=metadata.terms // 4),
    "2% of the passages for a term": lambda metadata: Budgets(passages_per_term=metadata.passages // 50),
}


def rebuild_model(
    engine: Engine, model_store: Shelf, collection: Collection, full_model: Model, budgets: Budgets
) -> None:
    with model_store.lock_for_build() as scratch_directory:
        model_directory = learn(
            collection.documents,
            snapshot=full_model.mapping,
            sources=("title", "text"),
            analyze=partial(analyze_words, engine, collection.index),
            scratch=scratch_directory,
            choose_encoder=lambda language: load_encoder(get_default_encoder(language)),
            previous=get_encoder_cache(full_model),
            budgets=budgets,
        )
        model_store.publish_model(model_directory)


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@url_option
def main(data: Path, url: str) -> None:
    collections = [Collection(data / name, f"relevance-caps-{name}", max_depth=10) for name in ENGLISH]
    rows: list[list[object]] = []
    with ExitStack() as stack:
        engine = stack.enter_context(Engine(url))
        models_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model_stores = {
            collection.name: Shelf(models_directory, collection.index) for collection in collections
        }
        for collection in collections:
            stack.callback(collection.drop_index, engine)
            collection.ensure_indexed(engine)
            collection.build_model(url, models_directory)
        full_models = {name: model_store.load_model() for name, model_store in model_stores.items()}
        baselines = {collection.name: run_original_queries(collection, url) for collection in collections}
        for title, cap in {"none": None, **CAPS}.items():
            print_message(f"cap: {title}")
            for collection in collections if cap else ():
                rebuild_model(
                    engine,
                    model_stores[collection.name],
                    collection,
                    full_models[collection.name],
                    cap(full_models[collection.name].metadata),
                )
            with start_tuned_proxy({}, collections, url, models_directory) as proxy:
                changes = [
                    score_against_baseline(
                        run_original_queries(collection, proxy),
                        baselines[collection.name],
                        collection.judged.grades,
                    ).compute_change(metrics.NDCG)
                    for collection in collections
                ]
            rows.append([title, f"{fmean(changes):+.1%}", f"{min(changes):+.1%}"])
    print_table(["cap", "nDCG@10 against BM25", "worst collection"], rows)


if __name__ == "__main__":
    main()

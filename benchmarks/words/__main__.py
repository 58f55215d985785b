"""python -m benchmarks.words --data DIR --work DIR

--data contains text/enwiki-*.jsonl.xz and ratings in words/. --work caches the model and word2vec vectors.
"""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from benchmarks.learning import ensure_index, iter_documents, run_expander_build
from benchmarks.words import similarity
from benchmarks.words.explanations import build_explanation_table
from benchmarks.words.substitutes import build_substitute_table, draw_sample
from expander.analysis.tokenizer import tokenize
from expander.demo.local_engine import run_local_engine
from expander.engine.client import Engine
from expander.model.schema import Model
from expander.model.store import Shelf
from ingest.workers import count_cpu_cores


def load_or_build_model(files: list[Path], work_directory: Path, url: str | None) -> Model:
    index_name_path = work_directory / "index.txt"
    if not index_name_path.exists():
        with nullcontext(url) if url else run_local_engine() as engine_url, Engine(engine_url) as engine:
            index = ensure_index(engine, files, 1)
            run_expander_build(engine_url, index, work_directory)
        index_name_path.write_text(index)
    return Shelf(work_directory, index_name_path.read_text()).load_model()


def load_or_train_word2vec(files: list[Path], work_directory: Path) -> Any:
    from gensim.models import KeyedVectors, Word2Vec

    vectors_path, corpus_path = work_directory / "word2vec.bin", work_directory / "words.txt"
    if not vectors_path.exists():
        with corpus_path.open("w", encoding="utf-8") as corpus:
            for document in iter_documents(files, 1):
                paragraphs = f"{document.fields['title']}\n{document.fields['text']}".splitlines()
                corpus.writelines(f"{' '.join(tokenize(paragraph))}\n" for paragraph in paragraphs)
        Word2Vec(corpus_file=str(corpus_path), workers=count_cpu_cores()).wv.save_word2vec_format(
            vectors_path, binary=True
        )
        corpus_path.unlink()
    return KeyedVectors.load_word2vec_format(vectors_path, binary=True)


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--work", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--url", help="The engine's URL. Default: start a temporary local engine.")
@click.option("--word2vec/--no-word2vec", default=True)
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="Plot selectivity to this file."
)
@click.option("--sample", type=int, metavar="SEED", help="Only print a new sample of substitutes to label.")
def main(
    data: Path, work: Path, url: str | None, word2vec: bool, plot: Path | None, sample: int | None
) -> None:
    if not (files := sorted(data.glob("text/enwiki-*.jsonl*"))):
        raise click.ClickException(f"no text/enwiki-*.jsonl.xz in {data}")
    work.mkdir(parents=True, exist_ok=True)
    model, ratings_directory = load_or_build_model(files, work, url), data / "words"
    if sample is not None:
        print(*draw_sample(model, data / "text" / "wikinews.jsonl.xz", sample), sep="\n")
        return
    if model.wordnet is None:
        raise click.ClickException("the model was built without WordNet: install it, and empty --work")
    print(*similarity.build_selectivity_tables(model, model.wordnet, plot), sep="\n", flush=True)
    print(similarity.build_synonym_correlation_table(model, model.wordnet, ratings_directory))
    print(
        similarity.build_ratings_table(
            model, load_or_train_word2vec(files, work) if word2vec else None, ratings_directory
        )
    )
    print(similarity.build_context_table(model, ratings_directory))
    print(build_explanation_table(model, ratings_directory))
    print(build_substitute_table(model))


if __name__ == "__main__":
    main()

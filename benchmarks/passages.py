"""The corpus for the serving benchmarks: Wikipedia, split into passages of 100 words.

    python -m benchmarks.passages --data DIR

The command builds the index and its model, and prints distinct queries for it.
"""

import lzma
import random
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec
import platformdirs

from expander.analysis.tokenizer import is_stop_word
from expander.cli.options import url_option
from expander.cli.output import print_message
from expander.engine.client import Engine
from expander.engine.indices import fetch_indices
from expander.errors import ModelError
from expander.model.store import Shelf
from ingest.build import build

# The budget affects the build time, but not the size of the arrays that a search reads.
ENCODER_BUDGET = 200_000
WORDS_PER_PASSAGE = 100
_ATTEMPTS_PER_QUERY = 50
_WORD = re.compile(r"\b[a-z]{3,}\b")


@dataclass(frozen=True)
class Corpus:
    data_directory: Path
    passage_count: int

    def iter_passages(self) -> Iterator[dict[str, str]]:
        return islice(self._split_articles(), self.passage_count)

    def _split_articles(self) -> Iterator[dict[str, str]]:
        files = sorted(self.data_directory.glob("text/enwiki-*.jsonl.xz"))
        if not files:
            raise click.ClickException(f"{self.data_directory} has no text/enwiki-*.jsonl.xz")
        for path in files:
            with lzma.open(path) as lines:
                for article in map(msgspec.json.decode, lines):
                    words = article["text"].split()
                    for start in range(0, len(words), WORDS_PER_PASSAGE):
                        text = " ".join(words[start : start + WORDS_PER_PASSAGE])
                        yield {"_id": f"{article['_id']}-{start}", "title": article["title"], "text": text}

    def sample_queries(self, counts_by_length: dict[int, int]) -> dict[int, list[str]]:
        """Return distinct queries by word count. Each is a run of content words from a random passage."""
        rng = random.Random(1)
        texts = [passage["text"] for passage in self.iter_passages()]
        queries_by_length: dict[int, list[str]] = {}
        for length, count in counts_by_length.items():
            queries: dict[str, None] = {}
            for text in rng.choices(texts, k=_ATTEMPTS_PER_QUERY * count):
                words = [word for word in _WORD.findall(text.lower()) if not is_stop_word(word)]
                if len(words) >= length:
                    start = rng.randint(0, len(words) - length)
                    queries[" ".join(words[start : start + length])] = None
                if len(queries) == count:
                    break
            queries_by_length[length] = list(queries)
        return queries_by_length

    def ensure_model(self, engine: Engine, models: Path, *, relearn: bool) -> Shelf:
        model_store = Shelf(models, f"benchmark-passages-{self.passage_count}")
        return ensure_index_and_model(
            engine, model_store, self.iter_passages(), ["title", "text"], relearn=relearn
        )


def ensure_index_and_model(
    engine: Engine,
    model_store: Shelf,
    documents: Iterable[Mapping[str, str]],
    fields: list[str],
    *,
    relearn: bool,
) -> Shelf:
    """Index `documents` and build their model, unless both exist. `relearn` forces a new model."""
    if not (fetch_indices(engine, model_store.index) and model_store.read_state().versions):
        print_message(f"building {model_store.index}")
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.writelines(msgspec.json.encode(document) + b"\n" for document in documents)
            file.flush()
            build(
                engine,
                model_store,
                [Path(file.name)],
                fields=fields,
                wordnet="",
                encoder_budget=ENCODER_BUDGET,
            )
        merge_segments(engine, model_store.index)
    elif relearn or not _can_load_model(model_store):
        print_message(f"learning {model_store.index}")
        build(engine, model_store)
    return model_store


def merge_segments(engine: Engine, index: str) -> None:
    """Force-merge `index`, so that background merges and deleted documents affect no timing or score."""
    for endpoint in ("_refresh", "_forcemerge?max_num_segments=1", "_refresh"):
        engine.request_json("POST", f"/{index}/{endpoint}")


def _can_load_model(model_store: Shelf) -> bool:
    try:
        model_store.load_model()
    except ModelError, KeyError:
        return False
    return True


def add_corpus_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        url_option,
        click.option(
            "--data",
            required=True,
            type=click.Path(exists=True, path_type=Path),
            help="The directory that contains text/enwiki-*.jsonl.xz.",
        ),
        click.option("--passages", default=306_000, show_default=True, help="Number of passages to index."),
        click.option(
            "--models",
            type=click.Path(path_type=Path),
            default=platformdirs.user_cache_path("expander") / "benchmark-models",
            help="The directory in which models are cached between runs.",
        ),
        click.option("--relearn", is_flag=True, help="Rebuild the models from the existing indices."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print a Markdown table."""
    if title:
        click.echo(f"{title}:\n")
    for row in (columns, ["---"] * len(columns), *rows):
        click.echo(f"| {' | '.join(map(str, row))} |")
    click.echo()


@click.command(help=__doc__)
@add_corpus_options
@click.option("--queries", default=10_000, show_default=True, help="Number of queries to print.")
@click.option("--words", default=3, show_default=True, help="Number of words per query.")
def main(url: str, data: Path, passages: int, models: Path, relearn: bool, queries: int, words: int) -> None:
    corpus = Corpus(data, passages)
    with Engine(url, timeout=600) as engine:
        corpus.ensure_model(engine, models, relearn=relearn)
    click.echo("\n".join(corpus.sample_queries({words: queries})[words]))


if __name__ == "__main__":
    main()

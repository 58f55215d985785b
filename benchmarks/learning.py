"""Compare build time and memory with gensim's word2vec at its defaults, on the same text and cores.

    python -m benchmarks.learning --data DIR [--url URL] [--word2vec-python PYTHON]

DIR contains enwiki-*.jsonl.xz. Both systems are timed as whole processes. Expander's time includes reading
the index, while word2vec receives tokenized text. With --url, the indices are retained for the next run.
A first build starts with an empty vector cache, but with the encoder already downloaded.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import click
import psutil
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.passages import merge_segments, print_table
from es_templates import load_documents_template
from expander.analysis.tokenizer import tokenize
from expander.demo.local_engine import run_local_engine
from expander.engine.bulk import DocumentUpdate, upsert_documents
from expander.engine.client import Engine
from expander.engine.indices import count_documents, fetch_indices
from expander.model.store import Shelf
from expander.readers.documents import create_readers, open_sources
from expander.readers.source import Dialect
from ingest.index.input_summary import iter_writes
from ingest.learn.encoder import load_encoder
from ingest.learn.encoder_files import ENGLISH
from ingest.workers import count_cpu_cores

_WORD2VEC_SCRIPT = Path(__file__).with_name("train_word2vec.py")
_MEMORY_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Measurement:
    word_count: int
    seconds: float
    peak_bytes: int
    model_bytes: int | None = None

    def format_cells(self, baseline: Measurement | None) -> list[str]:
        time_ratio = f"{self.seconds / baseline.seconds:.2f}" if baseline else ""
        model_size = "" if self.model_bytes is None else f"{self.model_bytes / 1e6:.0f}"
        return [
            f"{self.word_count:,}",
            f"{self.seconds:.1f}",
            time_ratio,
            f"{self.peak_bytes / 1e6:,.0f}",
            model_size,
        ]


def measure_process(command: list[str], environment: Mapping[str, str] | None = None) -> tuple[float, int]:
    """Run `command`, and return its elapsed seconds and the peak RSS of its process tree in bytes."""
    start_time, peak_bytes = time.perf_counter(), 0
    with subprocess.Popen(command, env=environment) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                tree = root, *root.children(recursive=True)
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in tree))
            time.sleep(_MEMORY_POLL_SECONDS)
    if process.returncode:
        # The remaining arguments are omitted because --url may contain credentials.
        raise click.ClickException(f"`{' '.join(command[:4])}` exited with status {process.returncode}")
    return time.perf_counter() - start_time, peak_bytes


def iter_documents(files: list[Path], step: int) -> Iterator[DocumentUpdate]:
    """Yield every `step`th document of `files`."""
    documents = iter_writes(create_readers(open_sources(files, Path(), Dialect()), print), None)
    return (document for index, document in enumerate(documents) if index % step == 0)


def ensure_index(engine: Engine, files: list[Path], step: int) -> str:
    """Index every `step`th document and return the index name.

    An existing index is reused if `_meta.documents`, which is written last, equals its document count.
    """
    name = f"benchmark-learning-{sum(file.stat().st_size for file in files)}-{step}"
    if existing := fetch_indices(engine, name):
        if existing[0].mappings.get("_meta", {}).get("documents") == count_documents(engine, name):
            return name
        engine.request_json("DELETE", f"/{name}")
    engine.request_json("PUT", f"/{name}", load_documents_template("english"))
    results = upsert_documents(engine, name, iter_documents(files, step), is_alias=False)
    document_count = sum(result.written_count for result in results)
    merge_segments(engine, name)
    engine.request_json("PUT", f"/{name}/_mapping", {"_meta": {"documents": document_count}})
    return name


def run_expander_build(
    url: str,
    index: str,
    models_directory: Path,
    *extra_arguments: str,
    environment: Mapping[str, str] | None = None,
) -> Measurement:
    command = [sys.executable, "-m", "expander", "build", "--index", index, "--url", url]
    command += ["--models", str(models_directory), "--workers", str(count_cpu_cores()), *extra_arguments]
    seconds, peak_bytes = measure_process(command, environment)
    model_store = Shelf(models_directory, index)
    version_path = model_store.get_version_path(model_store.get_current_version())
    model_bytes = sum(file.stat().st_size for file in version_path.iterdir())
    return Measurement(model_store.load_model().metadata.words, seconds, peak_bytes, model_bytes)


def measure_build_and_rebuild(url: str, index: str, directory: Path) -> tuple[Measurement, Measurement]:
    """Build twice, starting with an empty cache of encoder vectors in `directory`."""
    environment = {
        **os.environ,
        "XDG_CACHE_HOME": str(directory / f"cache-{index}"),
        "HF_HUB_CACHE": HF_HUB_CACHE,
    }
    first_build, rebuild = (
        run_expander_build(url, index, directory, "--wordnet", "", environment=environment) for _ in range(2)
    )
    return first_build, rebuild


def require_gensim(interpreter: str) -> None:
    """Raise a usage error unless `interpreter` can import gensim."""
    try:
        subprocess.run([interpreter, "-c", "import gensim"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise click.UsageError(
            f"cannot import gensim with {interpreter}: "
            "set --word2vec-python to an interpreter that has gensim, or pass --no-word2vec"
        ) from error


def run_word2vec(interpreter: str, files: list[Path], directory: Path) -> Measurement:
    corpus_path, word_count = directory / "words.txt", 0
    with corpus_path.open("w", encoding="utf-8") as corpus:
        for document in iter_documents(files, 1):
            # One line per paragraph, because word2vec truncates each line to 10,000 words.
            for line in f"{document.fields['title']}\n{document.fields['text']}".splitlines():
                if words := [token for token in tokenize(line) if token[0].isalnum()]:
                    word_count += len(words)
                    corpus.write(" ".join(words) + "\n")
    command = [interpreter, str(_WORD2VEC_SCRIPT), str(corpus_path), str(count_cpu_cores())]
    return Measurement(word_count, *measure_process(command))


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--url", help="The engine's URL. Default: start a local engine for this run.")
@click.option("--word2vec/--no-word2vec", default=True, help="Whether to measure word2vec too.")
@click.option(
    "--word2vec-python",
    default=sys.executable,
    metavar="PYTHON",
    help="An interpreter with gensim, which has no wheel for Python 3.14. Default: the current interpreter.",
)
def main(data: Path, url: str | None, word2vec: bool, word2vec_python: str) -> None:
    if not (files := sorted(data.glob("enwiki-*.jsonl*"))):
        raise click.ClickException(f"no enwiki-*.jsonl.xz in {data}")
    if word2vec:
        require_gensim(word2vec_python)
    with (
        nullcontext(url) if url else run_local_engine() as engine_url,
        Engine(engine_url, timeout=600) as engine,
        tempfile.TemporaryDirectory() as directory,
    ):
        load_encoder(ENGLISH)  # Download now, so that the timings exclude the network.
        measurements = {}
        for suffix, step in (("", 1), (", every tenth document", 10)):
            index = ensure_index(engine, files, step)
            builds = measure_build_and_rebuild(engine_url, index, Path(directory))
            measurements[f"first build{suffix}"], measurements[f"rebuild{suffix}"] = builds
        if word2vec:
            measurements["word2vec"] = run_word2vec(word2vec_python, files, Path(directory))
    baseline = measurements.get("word2vec")
    columns = ["words", "seconds", "of word2vec's time", "peak memory, MB", "model, MB"]
    print_table(
        [f"on {count_cpu_cores()} cores", *columns],
        [
            [name, *measurement.format_cells(None if "tenth" in name else baseline)]
            for name, measurement in measurements.items()
        ],
    )


if __name__ == "__main__":
    main()

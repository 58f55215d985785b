"""Measure the proxy's latency overhead, against the engine alone and against two-pass expansion.

    python -m benchmarks.latency --data DIR [--shop DIR]

No query is in the proxy's cache. Each query is sent over every route in random order, so that engine caches
and system noise favor no route. The "added" columns are percentiles of per-query differences.
"""

import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np

from benchmarks.load import Client, format_percentiles, rewrite_body
from benchmarks.passages import Corpus, add_corpus_options, ensure_index_and_model, print_table
from benchmarks.relevance.brands import infer_brands
from benchmarks.relevance.collection import EXPANDER_COMMAND, Collection
from benchmarks.relevance.peers import RM3, SearchTarget, SignificantText
from expander.console.app import create_console
from expander.console.workspace import Workspace
from expander.engine.client import Engine
from expander.model.store import Shelf
from expander.rewrite.dsl import Json
from expander.search.rewriter import Rewriter
from ingest.workers import count_cpu_cores
from tests.support.proxy import start_server
from tests.support.searching import encode_ndjson, get_ranking

type Latencies = np.typing.NDArray[np.float64]

SMALL_INDEX_SIZE = 4000
POV = "music"
_FACETS_AND_HIGHLIGHTS = {
    "aggs": {"brands": {"terms": {"field": "brand.keyword"}}},
    "highlight": {"fields": {"title": {}}},
}


@dataclass
class LatencyBenchmark:
    """Times searches of one index. Each `measure_*` method returns the cells of one table row."""

    target: SearchTarget
    rewriter: Rewriter
    engine: Client
    proxy: Client

    def build_path(self, endpoint: str = "_search") -> str:
        return f"/{self.target.index}/{endpoint}"

    def build_bodies(self, text: str, **options: Any) -> tuple[Json, Json]:
        """Return the original and the rewritten request body."""
        body = {"query": self.target.build_query(text), **options}
        return body, rewrite_body(self.rewriter, body)

    def run_warmup(self, texts: Sequence[str], **options: Any) -> None:
        """Warm the caches, and verify that the locally rewritten body ranks like the proxy's."""
        path = self.build_path()
        for text in texts:
            original, expanded = map(msgspec.json.encode, self.build_bodies(text, **options))
            self.engine.post(path, original)
            responses = self.proxy.post(path, original), self.engine.post(path, expanded)
            proxied, direct = (get_ranking(msgspec.json.decode(response)) for response in responses)
            if proxied != direct:
                raise click.ClickException(f"the proxy and the local rewrite rank {text!r} differently")

    def measure_searches(self, texts: Sequence[str], **options: Any) -> list[object]:
        pairs = [tuple(map(msgspec.json.encode, self.build_bodies(text, **options))) for text in texts]
        return self._compare_routes(pairs, self.build_path())

    def measure_pov_searches(self, texts: Sequence[str]) -> list[object]:
        bodies = (self.build_bodies(text)[0] for text in texts)
        pairs = [
            (msgspec.json.encode(body), msgspec.json.encode(rewrite_body(self.rewriter, body, [POV])))
            for body in bodies
        ]
        return self._compare_routes(pairs, self.build_path(), f"?pov={POV}")

    def measure_msearches(self, batches: Sequence[Sequence[str]]) -> list[object]:
        pairs = [
            tuple(encode_ndjson(*(line for body in bodies for line in ({}, body))) for bodies in variants)
            for variants in (zip(*map(self.build_bodies, texts), strict=True) for texts in batches)
        ]
        return self._compare_routes(pairs, self.build_path("_msearch"))

    def _compare_routes(
        self, pairs: Sequence[tuple[bytes, ...]], path: str, proxy_query: str = ""
    ) -> list[object]:
        """Time each (original, expanded) body pair on the engine, and the original through the proxy."""
        routes: dict[str, Callable[[Any], object]] = {
            "expanded": lambda pair: self.engine.post(path, pair[1]),
            "plain": lambda pair: self.engine.post(path, pair[0]),
            "proxy": lambda pair: self.proxy.post(path + proxy_query, pair[0]),
        }
        latencies = time_routes(pairs, routes)
        medians = (f"{np.median(latencies[name]):.2f}" for name in ("plain", "expanded", "proxy"))
        expanded_share = sum(original != expanded for original, expanded in pairs) / len(pairs)
        overhead = format_percentiles(latencies["proxy"] - latencies["expanded"])
        return [len(pairs), f"{expanded_share:.0%}", *medians, *overhead]


def time_routes(
    requests: Sequence[Any], routes: Mapping[str, Callable[[Any], object]]
) -> dict[str, Latencies]:
    """Return milliseconds by route and request. Each request is first sent untimed over the first route."""
    latencies, rng = {name: np.zeros(len(requests)) for name in routes}, random.Random(1)
    for index, request in enumerate(requests):
        next(iter(routes.values()))(request)
        for name in rng.sample(list(routes), len(routes)):
            start_time = time.perf_counter()
            routes[name](request)
            latencies[name][index] = (time.perf_counter() - start_time) * 1000
    return latencies


def insert_typo(text: str) -> str:
    """Delete one letter, or transpose two, in the longest word of `text`."""
    word, rng = max(text.split(), key=len), random.Random(text)
    position = rng.randrange(1, len(word) - 1)
    replacement = rng.choice([word[position + 1], word[position + 1] + word[position]])
    return text.replace(word, word[:position] + replacement + word[position + 2 :], 1)


def compare_with_peers(
    benchmark: LatencyBenchmark, models: Path, warmup_texts: list[str], texts: list[str]
) -> None:
    """Print the latency of Expander and of two-pass expansion, all with one client and parsed responses."""
    target, path = benchmark.target, benchmark.build_path()
    rm3, significant_text = RM3(target), SignificantText(target)
    # A new rewriter, whose plan cache contains none of these queries.
    rewriter, send = Rewriter.open(target.index, models), partial(target.engine.request_json, "POST", path)
    # Fill RM3's cache of analyzed words, so that a search takes two round trips instead of three.
    for text in texts:
        rm3.build_query(text)
    bodies = {text: benchmark.build_bodies(text) for text in (*warmup_texts, *texts)}
    with Engine(benchmark.proxy.url) as proxy:
        routes: dict[str, Callable[[str], object]] = {
            "plain search": lambda text: send(bodies[text][0]),
            "Expander, the engine's share": lambda text: send(bodies[text][1]),
            "Expander, through the proxy": lambda text: proxy.request_json("POST", path, bodies[text][0]),
            "Expander, by `Rewriter.search`": lambda text: rewriter.search(send, bodies[text][0]),
            "two-pass RM3": rm3.search,
            "`significant_text`, then a second search": significant_text.search,
        }
        time_routes(warmup_texts, routes)
        latencies = time_routes(texts, routes)
    plain_median, _, proxy_median, *_ = medians = [np.median(values) for values in latencies.values()]
    print_table(
        [
            f"{len(texts)} three-word queries",
            "median ms",
            "p99 ms",
            "times plain",
            "the proxy's time over it",
        ],
        [
            [
                name,
                *format_percentiles(values),
                f"{median / plain_median:.2f}",
                f"{proxy_median / median:.2f}",
            ]
            for (name, values), median in zip(latencies.items(), medians, strict=True)
        ],
    )


def measure_overheads(
    benchmark: LatencyBenchmark, short_queries: Iterator[str], long_queries: list[str], query_count: int
) -> list[list[object]]:
    """Return one table row for each request type."""

    def take_queries(count: int) -> list[str]:
        return list(islice(short_queries, count))

    tenth = query_count // 10
    return [
        ["three words", *benchmark.measure_searches(take_queries(query_count))],
        [
            "three words, one misspelt",
            *benchmark.measure_searches(list(map(insert_typo, take_queries(3 * tenth)))),
        ],
        [f"three words, `pov={POV}`", *benchmark.measure_pov_searches(take_queries(3 * tenth))],
        ["40 words", *benchmark.measure_searches(long_queries)],
        ["`_msearch` of 10", *benchmark.measure_msearches([take_queries(10) for _ in range(tenth)])],
        ["100 hits", *benchmark.measure_searches(take_queries(tenth), size=100)],
    ]


def measure_console(engine: Engine, model_store: Shelf, texts: Sequence[str]) -> list[object]:
    """Return the median and p99 latency of the console's `search` and `word` endpoints, without a browser."""
    client = create_console(Workspace(engine, model_store.path.parent), "token").test_client()

    def send_request(endpoint: str, **parameters: str) -> None:
        headers = {"authorization": "Bearer token"}
        response = client.post(
            f"/api/{endpoint}", json={"index": model_store.index, **parameters}, headers=headers
        )
        if response.status_code != 200:
            raise click.ClickException(f"/api/{endpoint} failed for {parameters}: {response.text}")

    latencies: dict[str, list[float]] = {"search": [], "word": []}
    for text in texts:
        for endpoint, parameters in ("search", {"q": text}), ("word", {"word": text.split()[0]}):
            start_time = time.perf_counter()
            send_request(endpoint, **parameters)
            latencies[endpoint].append((time.perf_counter() - start_time) * 1000)
    # The first request is excluded because it loads the model.
    return [cell for values in latencies.values() for cell in format_percentiles(values[1:])]


def time_commands(url: str, model_store: Shelf, products: Collection, query_count: int) -> None:
    """Print the wall time of CLI commands on the first `query_count` queries of `products`."""
    with tempfile.TemporaryDirectory() as directory:
        queries, grades = dict(islice(products.judged.queries.items(), query_count)), products.judged.grades
        Path(directory, "log.txt").write_text("\n".join(queries.values()))
        Path(directory, "queries.jsonl").write_bytes(
            encode_ndjson(*({"_id": query_id, "text": text} for query_id, text in queries.items()))
        )
        qrels = (
            f"{query_id} 0 {document_id} {grade}"
            for query_id in queries
            for document_id, grade in grades[query_id].items()
        )
        Path(directory, "qrels").write_text("\n".join(qrels))
        model_options = ["--index", model_store.index, "--models", str(model_store.path.parent.resolve())]
        engine_options = ["--url", url, *model_options]
        evaluate = ["evaluate", "search", "--queries", "queries.jsonl", "--qrels", "qrels"]
        commands = {
            "`expander --help`": ["--help"],
            "`expander expand`": ["expand", next(iter(queries.values())), *model_options],
            f"`expander suggest`, {len(queries)} queries": [
                "suggest",
                "log.txt",
                "--no-keep",
                *engine_options,
            ],
            f"`expander evaluate search`, {len(queries)} queries": [*evaluate, *engine_options],
        }
        rows = []
        for name, arguments in commands.items():
            start_time = time.perf_counter()
            result = subprocess.run(
                [*EXPANDER_COMMAND, *arguments], cwd=directory, capture_output=True, text=True
            )
            if result.returncode:
                raise click.ClickException(f"{name} failed:\n{result.stderr}")
            rows.append([name, f"{time.perf_counter() - start_time:.2f}"])
    print_table([f"command, on {products.name}", "seconds"], rows)


def iter_branded_documents(products: Collection) -> Iterator[dict[str, str]]:
    titles = [document["title"] for document in products.documents]
    for document, brand in zip(products.documents, infer_brands(titles), strict=True):
        yield {"_id": document["_id"], "title": document["title"], "brand": brand}


@click.command(help=__doc__)
@add_corpus_options
@click.option(
    "--shop",
    "products_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A judged collection of product titles in BEIR's layout, to time facets, highlights and commands.",
)
@click.option(
    "--queries",
    "query_count",
    default=1000,
    type=click.IntRange(50),
    show_default=True,
    help="Number of three-word queries.",
)
def main(
    url: str,
    data: Path,
    passages: int,
    models: Path,
    relearn: bool,
    products_directory: Path | None,
    query_count: int,
) -> None:
    large_corpus, small_corpus, half = (
        Corpus(data, passages),
        Corpus(data, SMALL_INDEX_SIZE),
        query_count // 2,
    )
    products = (
        Collection(products_directory, f"benchmark-{products_directory.name}") if products_directory else None
    )
    with Engine(url, timeout=600) as engine:
        large_store = large_corpus.ensure_model(engine, models, relearn=relearn)
        small_store = small_corpus.ensure_model(engine, models, relearn=relearn)
        if products:
            product_store = ensure_index_and_model(
                engine,
                Shelf(models, products.index),
                iter_branded_documents(products),
                ["title"],
                relearn=relearn,
            )
        queries_by_length = large_corpus.sample_queries({3: 5 * query_count, 40: query_count // 10})
        short_queries = iter(queries_by_length[3])
        small_queries = small_corpus.sample_queries({3: query_count})[3]
        with start_server(url, models, "--workers", count_cpu_cores()) as server:

            def create_benchmark(index: str, *fields: str) -> LatencyBenchmark:
                target = SearchTarget(engine, index, fields)
                return LatencyBenchmark(target, Rewriter.open(index, models), Client(url), Client(server.url))

            passage_count = engine.request_json("GET", f"/{large_store.index}/_count")["count"]
            click.echo(
                f"{passage_count:,} passages, {count_cpu_cores()} cores, private indices, reasons included.\n"
            )
            benchmark = create_benchmark(large_store.index, "title", "text")
            benchmark.run_warmup(list(islice(short_queries, query_count)))
            compare_with_peers(
                benchmark, models, list(islice(short_queries, half)), list(islice(short_queries, half))
            )
            rows = measure_overheads(benchmark, short_queries, queries_by_length[40], query_count)
            benchmark = create_benchmark(small_store.index, "title", "text")
            benchmark.run_warmup(small_queries[half:])
            cells = benchmark.measure_searches(small_queries[:half])
            rows.append([f"an index of {SMALL_INDEX_SIZE:,} passages", *cells])
            if products:
                benchmark = create_benchmark(products.index, "title")
                product_queries = list(dict.fromkeys(products.judged.queries.values()))
                benchmark.run_warmup(product_queries[half:query_count], **_FACETS_AND_HIGHLIGHTS)
                cells = benchmark.measure_searches(product_queries[:half], **_FACETS_AND_HIGHLIGHTS)
                rows.append([f"{products.name}, with facets and highlights", *cells])
        console_rows = [
            [f"{passage_count:,} passages", *measure_console(engine, large_store, small_queries[:100])]
        ]
        if products:
            console_rows.append(
                [products.name, *measure_console(engine, product_store, product_queries[:100])]
            )
    median_columns = ("engine, plain", "engine, expanded", "through the proxy")
    print_table(["median ms", "requests", "expanded", *median_columns, "added", "added, p99"], rows)
    print_table(["the console, ms", "a search", "p99", "a word's neighbours", "p99"], console_rows)
    if products:
        time_commands(url, product_store, products, half)


if __name__ == "__main__":
    main()

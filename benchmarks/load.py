"""Measure search throughput with 32 concurrent clients, through the proxy and on the engine alone.

    python -m benchmarks.load --data DIR

The clients use keep-alive connections, and share the CPU cores with the proxy and the engine.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec
import numpy as np

from benchmarks.passages import Corpus, add_corpus_options, print_table
from benchmarks.relevance.peers import SearchTarget
from expander.engine.client import Engine
from expander.rewrite.dsl import Json
from expander.search.rewriter import Rewriter
from ingest.workers import count_cpu_cores
from tests.support.proxy import start_server

CLIENT_COUNT = 32
_WARMUP_QUERY_COUNT = 2000
# Queries generated per second of the run. A route that is faster exhausts them and stops early.
_QUERIES_PER_SECOND = 1000


class Client:
    """A keep-alive HTTP connection that returns unparsed response bodies."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._connection = HTTPConnection(urlsplit(url).netloc, timeout=60)

    def post(self, target: str, body: bytes) -> bytes:
        try:
            self._connection.request("POST", target, body, {"content-type": "application/json"})
            response = self._connection.getresponse()
            content = response.read()
        except OSError, HTTPException:
            self.close()  # The next request reconnects.
            raise
        if response.status != 200:
            raise HTTPException(f"status {response.status}: {content[:200]!r}")
        return content

    def close(self) -> None:
        self._connection.close()


@dataclass
class LoadResult:
    # The latency of each successful request, in seconds.
    durations: list[float] = field(default_factory=list)
    # The `time.monotonic()` value at the end of each failed request.
    failure_times: list[float] = field(default_factory=list)
    # Successful responses that do not contain the expected bytes.
    unexpected_count: int = 0
    elapsed_seconds: float = 0


def run_clients(
    url: str, target: str, bodies: Iterator[bytes], seconds: float, expected: bytes = b""
) -> LoadResult:
    """Post `bodies` from `CLIENT_COUNT` threads until they are exhausted or `seconds` have elapsed."""
    result, lock, start_time = LoadResult(), threading.Lock(), time.monotonic()

    def run_client() -> None:
        client = Client(url)
        while (request_time := time.monotonic()) < start_time + seconds:
            with lock:
                if (body := next(bodies, None)) is None:
                    break
            try:
                content = client.post(target, body)
            except OSError, HTTPException:
                result.failure_times.append(time.monotonic())
                continue
            with lock:
                result.durations.append(time.monotonic() - request_time)
                result.unexpected_count += expected not in content
        client.close()

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        for future in [pool.submit(run_client) for _ in range(CLIENT_COUNT)]:
            future.result()
    result.elapsed_seconds = time.monotonic() - start_time
    return result


def rewrite_body(rewriter: Rewriter, body: Json, pov: Sequence[str] = ()) -> Json:
    """Return the body that the proxy would send to the engine, including its rescore and named queries."""
    return rewriter.rewrite(body, pov=pov, endpoint="_search").body


def format_percentiles(milliseconds: np.typing.ArrayLike) -> list[str]:
    """Return the median and the 99th percentile."""
    return [f"{value:.2f}" for value in np.percentile(milliseconds, [50, 99])]


@click.command(help=__doc__)
@add_corpus_options
@click.option("--seconds", default=10, type=click.IntRange(1), show_default=True, help="Duration per route.")
def main(url: str, data: Path, passages: int, models: Path, relearn: bool, seconds: int) -> None:
    corpus = Corpus(data, passages)
    with Engine(url, timeout=600) as engine:
        index = corpus.ensure_model(engine, models, relearn=relearn).index
        texts = corpus.sample_queries({3: _WARMUP_QUERY_COUNT + seconds * _QUERIES_PER_SECOND})[3]
        original_bodies = [{"query": SearchTarget(engine, index).build_query(text)} for text in texts]
    rewriter, path = Rewriter.open(index, models), f"/{index}/_search"
    rewritten_bodies = [rewrite_body(rewriter, body) for body in original_bodies]
    results = {}
    with start_server(url, models, "--workers", count_cpu_cores()) as server:
        for name, route_url, bodies in (
            ("engine, plain query", url, original_bodies),
            ("engine, expanded query", url, rewritten_bodies),
            ("through the proxy", server.url, original_bodies),
        ):
            payloads = list(map(msgspec.json.encode, bodies))
            run_clients(route_url, path, iter(payloads[:_WARMUP_QUERY_COUNT]), seconds)
            results[name] = run_clients(route_url, path, iter(payloads[_WARMUP_QUERY_COUNT:]), seconds)
    rates = [len(result.durations) / result.elapsed_seconds for result in results.values()]
    columns = ["searches/s", "of plain", "median ms", "p99 ms", "failures"]
    print_table(
        [f"{CLIENT_COUNT} clients, {count_cpu_cores()} cores", *columns],
        [
            [
                name,
                f"{rate:,.0f}",
                f"{rate / rates[0]:.0%}",
                *format_percentiles(np.array(result.durations) * 1000),
                len(result.failure_times),
            ]
            for (name, result), rate in zip(results.items(), rates, strict=True)
        ],
    )


if __name__ == "__main__":
    main()

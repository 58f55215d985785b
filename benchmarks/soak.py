"""Run 32 clients against four proxy workers while the model is replaced ten times and one worker is killed.

    python -m benchmarks.soak --data DIR

The run fails if a request fails that was not in flight when the worker was killed, if memory use grows, or
if the workers do not share the model's pages. It requires Linux, for the proportional set size (PSS).
"""

import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from itertools import cycle
from pathlib import Path

import click
import msgspec
import numpy as np

from benchmarks.load import CLIENT_COUNT, LoadResult, run_clients
from benchmarks.passages import Corpus, add_corpus_options, print_table
from benchmarks.relevance.peers import SearchTarget
from expander.engine.client import Engine
from expander.model.store import Shelf
from tests.support.proxy import Server, start_server, wait_until
from tests.support.searching import publish_model_copy

WORKER_COUNT = 4
REPLACEMENT_COUNT = 10
MAX_MEMORY_GROWTH = 1.15
# The limit on the model's total PSS, relative to its size on disk.
MAX_MODEL_MEMORY_RATIO = 1.05
_MEGABYTE = 1 << 20
# Failures within this many seconds after the kill are attributed to it.
_KILL_WINDOW_SECONDS = 2
# Searches continue for this long, so that the last model is paged in and the previous one is unmapped.
_COOLDOWN_SECONDS = 5


def run_cyclic_load(url: str, path: str, bodies: list[bytes], seconds: float, expected: bytes) -> LoadResult:
    return run_clients(url, path, cycle(bodies), seconds, expected)


def measure_memory(server: Server) -> tuple[float, float, float]:
    """Return (PSS without the model, the model's RSS, the model's PSS) in megabytes, summed over workers."""
    regions = [region for worker in server.list_workers() for region in worker.memory_maps()]
    model_regions = [region for region in regions if ".model" in region.path]
    return (
        sum(region.pss for region in regions if ".model" not in region.path) / _MEGABYTE,
        sum(region.rss for region in model_regions) / _MEGABYTE,
        sum(region.pss for region in model_regions) / _MEGABYTE,
    )


def replace_model(server: Server, model_store: Shelf) -> float:
    """Publish a new model version, and return the seconds until the last worker has loaded it."""
    model_name, publish_time = f"{model_store.index}@{publish_model_copy(model_store)}", time.time()

    def get_load_times() -> list[str]:
        times = [event["time"] for event in server.read_events("loaded") if event["model"] == model_name]
        return times if len(times) >= WORKER_COUNT else []

    return datetime.fromisoformat(max(wait_until(get_load_times))).timestamp() - publish_time


@click.command(help=__doc__)
@add_corpus_options
@click.option("--seconds", default=60, type=click.IntRange(10, 600), show_default=True)
def main(url: str, data: Path, passages: int, models: Path, relearn: bool, seconds: int) -> None:
    corpus = Corpus(data, passages)
    with Engine(url, timeout=600) as engine, tempfile.TemporaryDirectory() as directory:
        cached_store = corpus.ensure_model(engine, models, relearn=relearn)
        index = cached_store.index
        model_store, target = Shelf(Path(directory), index), SearchTarget(engine, index)
        shutil.copytree(cached_store.path, model_store.path)
        version_path = model_store.get_version_path(model_store.get_current_version())
        model_megabytes = sum(file.stat().st_size for file in version_path.iterdir()) / _MEGABYTE
        texts = corpus.sample_queries({3: 20_000})[3]
        bodies = [msgspec.json.encode({"query": target.build_query(text)}) for text in texts]
        reload_delays, memory_samples, interval = [], [], seconds / (REPLACEMENT_COUNT + 1)
        with (
            start_server(url, directory, "--workers", WORKER_COUNT) as server,
            ProcessPoolExecutor(1) as pool,
        ):
            path, expected = f"/{index}/_search", f'"model":"{index}@'.encode()
            load_future = pool.submit(run_cyclic_load, server.url, path, bodies, seconds, expected)
            start_time = time.monotonic()
            for replacement in range(1, REPLACEMENT_COUNT + 1):
                time.sleep(max(0, start_time + replacement * interval - time.monotonic()))
                memory_samples.append(measure_memory(server))
                reload_delays.append(replace_model(server, model_store))
                if replacement == REPLACEMENT_COUNT // 3:
                    busiest_worker = max(server.list_workers(), key=lambda worker: worker.num_fds())
                    kill_time = time.monotonic()
                    busiest_worker.kill()
                    busiest_worker.wait()
            result = load_future.result()
            run_cyclic_load(server.url, path, bodies, _COOLDOWN_SECONDS, expected)
            memory_samples.append(measure_memory(server))
            fallback_count = len(server.read_events("fallback")) + result.unexpected_count
    kill_failures = sum(
        0 <= failure_time - kill_time < _KILL_WINDOW_SECONDS for failure_time in result.failure_times
    )
    other_failures = len(result.failure_times) - kill_failures
    worker_pss, model_rss, model_pss = np.array(memory_samples).T
    # The first sample is skipped because thread pools and caches are still growing.
    early_pss, late_pss = worker_pss[1:4].max(), worker_pss[-3:].max()
    median, p99, maximum = np.percentile(result.durations, [50, 99, 100]) * 1000
    print_table(
        [f"{CLIENT_COUNT} clients, {WORKER_COUNT} workers, {seconds} s", ""],
        [
            ["searches answered", f"{len(result.durations):,}"],
            ["median, p99 and longest", f"{median:.0f}, {p99:.0f}, {maximum:.0f} ms"],
            ["failed as the worker was killed", kill_failures],
            ["failed at any other time", other_failures],
            ["unexpanded due to an error or a missing model", fallback_count],
            [
                f"slowest of {REPLACEMENT_COUNT} new models to reach every worker",
                f"{max(reload_delays):.2f} s",
            ],
            ["workers' own memory (PSS), early and late", f"{early_pss:.0f}, {late_pss:.0f} MB"],
            ["the model on disk", f"{model_megabytes:.0f} MB"],
            [
                "the model in the workers: sum of RSS, and of PSS",
                f"{model_rss[-1]:.0f}, {model_pss[-1]:.0f} MB",
            ],
        ],
    )
    checks = {
        "requests failed": kill_failures > CLIENT_COUNT or other_failures > 0 or fallback_count > 0,
        "worker memory grew": late_pss > MAX_MEMORY_GROWTH * early_pss,
        "the workers do not share the model": not 0
        < model_pss[-1]
        < MAX_MODEL_MEMORY_RATIO * model_megabytes,
    }
    if error_messages := [message for message, failed in checks.items() if failed]:
        raise click.ClickException("; ".join(error_messages))


if __name__ == "__main__":
    main()

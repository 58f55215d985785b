import os
import subprocess
import sys
from contextlib import ExitStack

import msgspec
import pytest

from expander.demo.child_process import run_child_process
from expander.demo.local_engine import find_free_port
from expander.errors import ExpanderError
from ingest import workers
from ingest.learn.budgets import Budgets
from ingest.workers import connect_cluster_workers, start_local_workers
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_model_directory
from tests.support.proxy import wait_until

PRODUCTS = [{"title": product["title"], "text": product["text"]} for product in generate_catalogue()]
SMALL_CHUNKS = Budgets(chunk_characters=15_000)


@pytest.fixture(scope="module")
def single_process_checksums(tmp_path_factory):
    return read_checksums(learn_model_directory(tmp_path_factory.mktemp("single_process"), PRODUCTS))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Start a Dask scheduler and two workers on loopback. Yield its address and the worker processes."""
    directory, port = tmp_path_factory.mktemp("dask"), find_free_port()
    address, dask_command = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    popen_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": directory}
    loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(
            run_child_process(
                [
                    *dask_command,
                    "scheduler",
                    *loopback_options,
                    "--port",
                    str(port),
                    "--scheduler-file",
                    "scheduler.json",
                ],
                **popen_options,
            )
        )
        wait_until((directory / "scheduler.json").exists)
        worker_command = [
            *dask_command,
            "worker",
            address,
            *loopback_options,
            "--nthreads",
            "1",
            "--no-nanny",
            "--local-directory",
            ".",
        ]
        yield (
            address,
            [stack.enter_context(run_child_process(worker_command, **popen_options)) for _ in range(2)],
        )


def read_checksums(directory):
    return msgspec.json.decode((directory / "manifest.json").read_bytes())["checksums"]


def test_process_pool_builds_the_same_model_as_one_process(tmp_path, single_process_checksums):
    with start_local_workers(2) as (executor, worker_count):
        directory = learn_model_directory(
            tmp_path, PRODUCTS, executor=executor, workers=worker_count, budgets=SMALL_CHUNKS
        )
    assert read_checksums(directory) == single_process_checksums


def test_cluster_that_loses_a_worker_builds_the_same_model_as_one_process(
    tmp_path, single_process_checksums, cluster
):
    address, (worker_process, _) = cluster

    class WorkerKillingExecutor:
        submit_count = 0

        def submit(self, *task):
            future = executor.submit(*task)
            self.submit_count += 1
            if self.submit_count == 18:
                worker_process.kill()
            return future

        def shutdown(self):
            executor.shutdown()

    def has_two_workers():
        with connect_cluster_workers(address) as (_, worker_count):
            return worker_count == 2

    wait_until(has_two_workers)
    with connect_cluster_workers(address) as (executor, worker_count):
        killing_executor = WorkerKillingExecutor()
        directory = learn_model_directory(
            tmp_path, PRODUCTS, executor=killing_executor, workers=worker_count, budgets=SMALL_CHUNKS
        )
    assert worker_process.wait() < 0
    assert killing_executor.submit_count > 30
    assert read_checksums(directory) == single_process_checksums


def test_cli_builds_on_a_cluster(env, cluster):
    local_result = env.build(generate_catalogue(300))
    cluster_result = subprocess.run(
        env.build_command("build", "--scheduler", cluster[0], "--json"), capture_output=True, check=True
    )
    assert msgspec.json.decode(cluster_result.stdout)["documents"] == 300
    assert read_checksums(env.model_store.get_version_path(env.get_serving_state()[1])) == read_checksums(
        env.model_store.get_version_path(local_result.version)
    )


def test_unreachable_scheduler_is_reported(monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with (
        pytest.raises(ExpanderError, match="cannot reach the Dask scheduler"),
        connect_cluster_workers(f"127.0.0.1:{find_free_port()}"),
    ):
        pass


def test_worker_crash_is_reported():
    with pytest.raises(ExpanderError, match="worker process died"), start_local_workers(2) as (executor, _):
        executor.submit(os._exit, 1).result()

"""Executors for the counting tasks of a build: in-process, a process pool, or a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version

from expander.errors import ExpanderError

_CONNECT_TIMEOUT_SECONDS = 10
_FIRST_WORKER_TIMEOUT_SECONDS = 60

# An executor (None to run tasks in this process) and its worker count.
type Workers = tuple[Executor | None, int]


def count_cpu_cores() -> int:
    """Return the number of cores that this process is allowed to use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def start_local_workers(worker_count: int) -> Iterator[Workers]:
    if worker_count == 1:
        yield None, 1
        return
    # A forked child would inherit the build lock and the locks that the scroll threads hold.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(worker_count, context, initializer=_initialize_worker)
    try:
        yield pool, worker_count
    except BrokenExecutor as error:
        raise ExpanderError("a worker process died, possibly out of memory: try fewer --workers") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent terminates for any reason."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_wait_for_parent_and_exit, daemon=True).start()


def _wait_for_parent_and_exit() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def connect_cluster_workers(scheduler: str) -> Iterator[Workers]:
    """Connect to the Dask scheduler at the address `scheduler`, and check its workers' package version."""
    try:
        import distributed
    except ImportError as error:
        raise ExpanderError(
            "--scheduler requires Dask: install this package with its [cluster] extra"
        ) from error
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ExpanderError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise ExpanderError(f"the Dask scheduler at {scheduler} has no workers") from error
        expected_version = version("expander")
        worker_versions = client.run(version, "expander", on_error="return").values()
        if any(worker_version != expected_version for worker_version in worker_versions):
            raise ExpanderError(f"every Dask worker must have expander {expected_version} installed")
        try:
            # Dask derives the key of a pure task by hashing its arguments, which are large here.
            yield client.get_executor(pure=False), sum(client.nthreads().values())
        except CancelledError as error:
            raise ExpanderError(f"the Dask scheduler at {scheduler} cancelled the build's tasks") from error
        except distributed.KilledWorker as error:
            raise ExpanderError(f"Dask workers died repeatedly, possibly out of memory: {error}") from error

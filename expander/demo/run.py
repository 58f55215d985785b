"""Run the demo: start an engine, build an index and a model, then start the proxy and the console."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, Self

import click
import msgspec
from filelock import FileLock, Timeout

from expander.console.app import format_console_url, generate_token
from expander.demo.child_process import run_child_process
from expander.demo.dataset import ATTRIBUTION, fetch_news_dataset
from expander.demo.local_engine import (
    find_free_port,
    get_engine_home,
    install_engine,
    is_installed,
    run_local_engine,
)
from expander.demo.searches import (
    CONSOLE_SEARCH_TEMPLATE,
    NEWS_SEARCHES,
    format_instructions,
    generate_example_searches,
)
from expander.engine.client import Engine, EngineError
from expander.engine.indices import count_documents
from expander.errors import ExpanderError
from expander.expand.planner import Planner
from expander.model.store import Shelf
from ingest.build import build
from ingest.learn.encoder import load_encoder
from ingest.learn.encoder_files import ENGLISH
from ingest.learn.similar_terms import fill_cache
from ingest.progress import Progress

# A quarter of the default, so that the demo starts sooner.
ENCODER_BUDGET = 300_000
NEWS_INDEX = "demo"
FILES_INDEX = "demo-files"
_START_TIMEOUT_SECONDS = 120
_MAX_LOG_CHARACTERS = 2000


@dataclass(frozen=True, slots=True)
class Ports:
    proxy: int
    console: int
    engine: int

    @classmethod
    def choose(cls, proxy: int | None, console: int | None, engine: int | None) -> Self:
        """Validate the requested ports. For None, use the default port, or a free one if it is in use."""
        for requested_port in filter(None, (proxy, console, engine)):
            if find_free_port(requested_port) != requested_port:
                raise ExpanderError(f"port {requested_port} is in use")
        return cls(
            proxy or find_free_port(9280), console or find_free_port(9281), engine or find_free_port(9200)
        )


def run_demo(
    files: Sequence[str],
    language: str,
    models_directory: Path,
    cache_directory: Path,
    ports: Ports,
    progress: Progress,
) -> None:
    """Serve `files`, or the news dataset if `files` is empty, until interrupted."""
    model_store = Shelf(models_directory, FILES_INDEX if files else NEWS_INDEX)
    # Download the dataset and the encoder concurrently with the engine's installation and startup.
    dataset_future = None if files else _run_in_background(partial(fetch_news_dataset, cache_directory))
    encoder_future = (
        _run_in_background(_fetch_encoder)
        if not model_store.read_state().versions and language == "english"
        else None
    )
    if not is_installed():
        progress.report(
            f"Installing OpenSearch and Java from conda-forge into {get_engine_home()} (about 400 MB, once)"
        )
        install_engine()
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(get_engine_home() / "demo.lock", blocking=False))
        except Timeout:
            raise ExpanderError("another demo is running: stop it first") from None
        progress.report("Starting the engine")
        url = stack.enter_context(
            run_local_engine(
                port=ports.engine, data_directory=get_engine_home() / "demo-data", fast_start=True
            )
        )
        engine = stack.enter_context(Engine(url))
        dataset_path = dataset_future.result() if dataset_future else None
        if encoder_future:
            # Wait, but ignore errors: the build retries the download and warns if it fails again.
            encoder_future.exception()
        if dataset_path is None:
            # The files may differ between runs, so ignore the previous document count, fields and mapping.
            _build_index_and_model(engine, model_store, files, language, ["*"], progress)
        elif not _is_built(engine, model_store):
            _build_index_and_model(
                engine, model_store, [dataset_path], "english", ["title", "text"], progress
            )
        template_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "search.json")
        template_path.write_bytes(msgspec.json.encode(CONSOLE_SEARCH_TEMPLATE))
        common_options, token = ["--url", url, "--models", str(models_directory)], generate_token()
        serve_arguments = ["serve", *common_options, "--public", model_store.index, "--workers", "2"]
        console_arguments = [
            "console",
            *common_options,
            "--index",
            model_store.index,
            "--template",
            str(template_path),
        ]
        servers = [
            stack.enter_context(_start_server(serve_arguments, ports.proxy, "/_expander/health")),
            stack.enter_context(
                _start_server(console_arguments, ports.console, "/", EXPANDER_CONSOLE_TOKEN=token)
            ),
        ]
        planner = Planner.open(model_store)
        searches = (
            NEWS_SEARCHES if dataset_path else generate_example_searches(engine, model_store.index, planner)
        )
        for server in servers:
            server.wait_until_ready()
        if dataset_path:
            progress.report(f"Dataset: {ATTRIBUTION}.")
        console_url = format_console_url(ports.console, token)
        click.echo(
            format_instructions(
                model_store.index,
                searches,
                planner,
                proxy_port=ports.proxy,
                console_url=console_url,
                engine_port=ports.engine,
            )
        )
        stack.callback(progress.report, "Stopping")
        while all(server.process.poll() is None for server in servers):
            time.sleep(0.5)
        raise ExpanderError("the proxy or the console exited unexpectedly")


def _run_in_background[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` in a daemon thread. An executor's thread would delay the exit after Ctrl-C."""
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future


def _fetch_encoder() -> None:
    fill_cache(load_encoder(ENGLISH), "en")


def _is_built(engine: Engine, model_store: Shelf) -> bool:
    """Return whether a model exists and its document count equals that of the index."""
    try:
        return bool(
            model_store.load_model().metadata.index_documents == count_documents(engine, model_store.index)
        )
    except ExpanderError:
        return False


def _build_index_and_model(
    engine: Engine,
    model_store: Shelf,
    files: Sequence[Path | str],
    language: str,
    fields: list[str],
    progress: Progress,
) -> None:
    result = build(
        engine,
        model_store,
        files,
        replace=True,
        force=True,
        new_mapping=True,
        language=language,
        fields=fields,
        encoder_budget=ENCODER_BUDGET,
        progress=progress,
    )
    if result.indexed.rejected:
        progress.report(f"Warning: {result.indexed.error_message}")


class _ServerProcess(NamedTuple):
    name: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]
    port: int
    health_path: str

    def wait_until_ready(self) -> None:
        """Poll `health_path`. If the process exits or times out, raise an error with the end of its log."""
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        with Engine(f"http://127.0.0.1:{self.port}", timeout=5) as client:
            while not _is_responding(client, self.health_path):
                if self.process.poll() is not None or time.monotonic() > deadline:
                    self.log.seek(0)
                    log_tail = self.log.read().decode()[-_MAX_LOG_CHARACTERS:]
                    raise ExpanderError(f"`expander {self.name}` did not start:\n{log_tail}")
                time.sleep(0.1)


@contextmanager
def _start_server(
    arguments: list[str], port: int, health_path: str, **environment: str
) -> Iterator[_ServerProcess]:
    command = [sys.executable, "-m", "expander", *arguments, "--port", str(port)]
    with (
        tempfile.TemporaryFile() as log,
        run_child_process(command, stdout=log, stderr=log, env=os.environ | environment) as process,
    ):
        yield _ServerProcess(arguments[0], process, log, port, health_path)


def _is_responding(client: Engine, path: str) -> bool:
    with suppress(EngineError):
        return client.forward("GET", path, {}, None).status == 200
    return False

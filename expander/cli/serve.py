"""The commands that run servers: `expander serve`, `console` and `demo`."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any

import click
import platformdirs

from expander.cli.options import INPUT_FILE, models_option, optional_index_option, template_option, url_option
from expander.cli.output import print_message

_RUNTIME_DIRECTORY_PREFIX = "expander-serve-"
_PORT = click.IntRange(0, 65535)
_NONZERO_PORT = click.IntRange(1, 65535)


def _parse_aliases(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> object:
    pairs = tuple(value.rpartition("=")[::2] for value in values)
    if not all(map(all, pairs)):
        raise click.BadParameter("expected PATTERN=INDEX")
    return pairs


def _parse_allowlist(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> object:
    items = tuple(item.strip().rstrip("/") for value in values for item in value.split(","))
    if any(item.startswith("-") for item in items):
        raise click.BadParameter("exclusions are not supported: list only the allowed values")
    return tuple(filter(None, items))


@click.command(context_settings={"show_default": True})
@url_option
@models_option
@click.option("--host", default="127.0.0.1", help="Address to listen on.")
@click.option("--port", default=9280, type=_PORT, help="Port to listen on.")
@click.option(
    "--workers",
    default=lambda: min(os.cpu_count() or 1, 4),
    type=click.IntRange(1),
    show_default="one per core, at most 4",
    help="Number of worker processes. They share one copy of each model.",
)
@click.option(
    "--threads", default=256, type=click.IntRange(1, 512), help="Concurrent engine requests per worker."
)
@click.option(
    "--public",
    multiple=True,
    callback=_parse_allowlist,
    metavar="PATTERN",
    help="Indices whose documents every client may read, so explanations may show any word.",
)
@click.option("--allow-writes", is_flag=True, help="Forward all routes, not only those needed for searching.")
@click.option(
    "--cors",
    multiple=True,
    callback=_parse_allowlist,
    metavar="ORIGIN",
    help="Allow requests from this origin.",
)
@click.option("--elastic-clients", is_flag=True, help="Support Elastic's client libraries on OpenSearch.")
@click.option(
    "--alias",
    "aliases",
    multiple=True,
    callback=_parse_aliases,
    metavar="PATTERN=INDEX",
    help="Use INDEX's model for names that match PATTERN, such as aliases created after the build.",
)
@click.option(
    "--timeout",
    default=25.0,
    type=click.FloatRange(0, 86400, min_open=True),
    help="Timeout in seconds for a whole search.",
)
@click.option(
    "--max-body", default=100, type=click.IntRange(1), help="Maximum decompressed request size in megabytes."
)
@click.option("--max-clauses", default=1024, type=click.IntRange(1), help="The engine's clause limit.")
@click.option("--tls-cert", type=INPUT_FILE, help="Serve HTTPS with this certificate chain.")
@click.option("--tls-key", type=INPUT_FILE, help="Private key of the certificate.")
@click.option("--access-log", is_flag=True, help="Log each request's route type, status and timings.")
def serve(
    *,
    host: str,
    port: int,
    workers: int,
    max_body: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    **settings: Any,
) -> None:
    """Proxy the engine's API, expanding and explaining searches.

    Health and metrics show private indices only to clients with the bearer token in EXPANDER_OPERATOR_TOKEN.
    """
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    with _create_runtime_directory() as runtime_directory:
        # prometheus_client reads this variable at import time.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(runtime_directory)
        from expander.proxy.server import run_server
        from expander.proxy.settings import MEGABYTE, Settings

        run_server(
            Settings(
                **settings,
                max_body=max_body * MEGABYTE,
                copies=runtime_directory / "models",
                operator_token=os.environ.get("EXPANDER_OPERATOR_TOKEN", "").strip() or None,
            ),
            host=host,
            port=port,
            workers=workers,
            tls=(tls_cert, tls_key or tls_cert) if tls_cert else None,
        )


@contextmanager
def _create_runtime_directory() -> Iterator[Path]:
    """Yield a temporary directory for metrics and model copies, locked while any worker is running."""
    import fcntl

    # Remove the directories of killed proxies. The marker file is created only after the lock is acquired.
    for marker_path in Path(tempfile.gettempdir()).glob(f"{_RUNTIME_DIRECTORY_PREFIX}*/locked"):
        with suppress(OSError):
            descriptor = os.open(marker_path.parent, os.O_RDONLY | os.O_DIRECTORY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(marker_path.parent)
            finally:
                os.close(descriptor)
    directory, master_pid = Path(tempfile.mkdtemp(prefix=_RUNTIME_DIRECTORY_PREFIX)), os.getpid()
    # systemd-tmpfiles also respects this lock.
    fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX)
    (directory / "locked").touch()
    try:
        yield directory
    finally:
        if os.getpid() == master_pid:  # forked workers also exit through this block
            shutil.rmtree(directory, ignore_errors=True)


@click.command()
@click.option("--port", default=9281, show_default=True, type=_PORT, help="Port to listen on, on loopback.")
@optional_index_option
@template_option
@click.option("--snippet", is_flag=True, help="Print the script that shows explanations in your own page.")
@url_option
@models_option
def console(
    port: int, index: str | None, template_path: Path | None, snippet: bool, url: str, models: Path
) -> None:
    """Serve the web console, where you can inspect, accept and block expansions.

    Its URL contains an access token, which is generated at each start unless EXPANDER_CONSOLE_TOKEN is set.
    """
    if snippet:
        click.echo(resources.files("expander.console").joinpath("static/expander.js").read_bytes(), nl=False)
        return
    from threadpoolctl import threadpool_limits

    from expander.console.app import create_console_server, format_console_url, generate_token
    from expander.console.workspace import Workspace
    from expander.engine.client import Engine
    from expander.engine.search_template import SearchTemplate

    # The arrays are small, so more BLAS threads only add synchronization overhead.
    with Engine(url, timeout=30) as engine, threadpool_limits(1):
        template = SearchTemplate.from_file(template_path) if template_path else None
        workspace = Workspace(engine, models, index, template)
        if index:
            workspace.open_model(index)  # report a mistyped index name at startup
        token = os.environ.get("EXPANDER_CONSOLE_TOKEN", "").strip() or generate_token()
        server = create_console_server(workspace, port, token)
        print_message(f"The console is at {format_console_url(server.port, token)} (Ctrl-C stops it)")
        server.serve_forever()


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(exists=True, allow_dash=True))
@click.option("--port", type=_NONZERO_PORT, help="Proxy port. [default: 9280, or any free port]")
@click.option("--console-port", type=_NONZERO_PORT, help="Console port. [default: 9281, or any free port]")
@click.option("--engine-port", type=_NONZERO_PORT, help="Engine port. [default: 9200, or any free port]")
@click.option("--language", default="english", show_default=True, help="Engine analyzer for FILEs.")
@click.option("--fetch", is_flag=True, help="Only download the news articles and print the file path.")
@models_option
def demo(
    files: tuple[str, ...],
    port: int | None,
    console_port: int | None,
    engine_port: int | None,
    language: str,
    fetch: bool,
    models: Path,
) -> None:
    """Start a local engine, build a model from news articles or FILEs, serve it, and print example searches.

    Ctrl-C stops all processes that the demo started.
    """
    from expander.cli.progress import ProgressBars, interrupt_on_sigterm
    from expander.demo.dataset import fetch_news_dataset
    from expander.demo.run import Ports, run_demo

    cache_directory = platformdirs.user_cache_path("expander")
    if fetch:
        click.echo(fetch_news_dataset(cache_directory))
        return
    with suppress(KeyboardInterrupt), interrupt_on_sigterm():
        ports = Ports.choose(port, console_port, engine_port)
        run_demo(files, language, models, cache_directory, ports, ProgressBars())

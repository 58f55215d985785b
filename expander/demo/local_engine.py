"""Install OpenSearch and run it on loopback, for the demo and the tests. No system package is required."""

import asyncio
import os
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from expander.demo.child_process import run_child_process
from expander.engine.client import Engine, EngineError
from expander.errors import ExpanderError

DEFAULT_VERSION = "3.5.0"
_START_TIMEOUT_SECONDS = 240
_POLL_INTERVAL_SECONDS = 0.25
_LOG_TAIL_LINES = 15
# OpenSearch does not run as root, so root starts it as this user.
_UNPRIVILEGED_USER = "nobody"


def get_engine_home() -> Path:
    """Return the directory that engines are installed in.

    Root uses the system cache directory, because the unprivileged engine user cannot access root's home.
    """
    if os.name != "posix":
        raise ExpanderError("the local engine runs on Linux and macOS: on Windows, use WSL")
    if configured_home := os.environ.get("EXPANDER_ENGINE_HOME"):
        return Path(configured_home).absolute()
    get_cache_path = platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path
    return get_cache_path("expander")


def find_free_port(preferred: int = 0) -> int:
    """Return `preferred` if it is nonzero and free on loopback, and otherwise an ephemeral port."""
    try:
        listener = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return int(listener.getsockname()[1])


def is_installed(version: str = DEFAULT_VERSION) -> bool:
    return (get_engine_home() / f"opensearch-{version}" / "ready").exists()


def install_engine(version: str = DEFAULT_VERSION) -> Path:
    """Install OpenSearch and a JDK from conda-forge unless already installed, and return the prefix."""
    prefix = get_engine_home() / f"opensearch-{version}"
    with _ensure_world_readable(prefix.parent), FileLock(f"{prefix}.lock"):
        if not is_installed(version):
            try:
                asyncio.run(_install_packages(version, prefix))
            except Exception as error:  # rattler's errors share no base class
                raise ExpanderError(
                    f"cannot install OpenSearch {version} from conda-forge: {error}"
                ) from error
            (prefix / "libexec/opensearch/plugins").mkdir(exist_ok=True)
            (prefix / "ready").touch()
    return prefix


@contextmanager
def _ensure_world_readable(home: Path) -> Iterator[None]:
    """Create `home`, and set the umask so that files created in the context are world-readable."""
    previous_umask = os.umask(0o022)
    try:
        home.mkdir(parents=True, exist_ok=True)
        inaccessible_paths = [
            path for path in (home, *home.resolve().parents) if not path.stat().st_mode & stat.S_IXOTH
        ]
        if inaccessible_paths and os.geteuid() == 0:
            raise ExpanderError(
                f"root runs the engine as user {_UNPRIVILEGED_USER!r}, "
                f"which cannot access {inaccessible_paths[-1]}: "
                "set EXPANDER_ENGINE_HOME to a directory that all users can access"
            )
        yield
    finally:
        os.umask(previous_umask)


async def _install_packages(version: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        # 2.x needs the security manager, which JDK 24 removed.
        [f"opensearch=={version}", "openjdk 21.*" if version.startswith("2.") else "openjdk"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)


@contextmanager
def run_local_engine(
    *,
    version: str = DEFAULT_VERSION,
    port: int | None = None,
    data_directory: Path | None = None,
    heap: str = "1g",
    fast_start: bool = False,
) -> Iterator[str]:
    """Run an engine and yield its URL. Indices persist only if `data_directory` is set.

    `fast_start` disables the JVM's optimizing compiler, which reduces startup time and peak throughput.
    """
    prefix = install_engine(version)
    port = port or find_free_port()
    url = f"http://127.0.0.1:{port}"
    jvm_options = [f"-Xms{heap}", f"-Xmx{heap}", *(["-XX:TieredStopAtLevel=1"] if fast_start else [])]
    with (
        _create_run_directory(prefix.parent) as run_directory,
        _launch_engine(
            prefix, run_directory, data_directory or run_directory / "data", port, jvm_options
        ) as process,
    ):
        _wait_until_ready(process, url, run_directory / "console.log")
        yield url


@contextmanager
def _create_run_directory(home: Path) -> Iterator[Path]:
    """Yield a locked temporary directory in `home`, after deleting the unlocked ones of killed runs."""
    with ExitStack() as stack:
        with FileLock(home / "runs.lock"):
            for lock_path in home.glob("run-*/owner.lock"):
                with suppress(Timeout, OSError), FileLock(lock_path, blocking=False):
                    shutil.rmtree(lock_path.parent)
            run_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=home)))
            stack.enter_context(FileLock(run_directory / "owner.lock"))
        yield run_directory


@contextmanager
def _launch_engine(
    prefix: Path, run_directory: Path, data_directory: Path, port: int, jvm_options: list[str]
) -> Iterator[subprocess.Popen[bytes]]:
    home = prefix / "libexec/opensearch"
    config_directory = shutil.copytree(home / "config", run_directory / "config")
    # The default options write logs to the installation directory, which is shared and may be read-only.
    (config_directory / "jvm.options").write_text("\n".join([*jvm_options, _read_default_jvm_options(home)]))
    data_directory.mkdir(parents=True, exist_ok=True)
    settings = {
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": find_free_port(),
        "path.data": data_directory,
        "path.logs": run_directory,
        "cluster.routing.allocation.disk.threshold_enabled": "false",
    }
    user = group = None
    if os.geteuid() == 0:
        import pwd

        user, group = pwd.getpwnam(_UNPRIVILEGED_USER)[2:4]
        for path in (data_directory, run_directory, *run_directory.rglob("*")):
            os.chown(path, user, group)
    with (
        (run_directory / "console.log").open("wb") as log,
        run_child_process(
            [home / "bin/opensearch", *(f"-E{name}={value}" for name, value in settings.items())],
            env={
                "PATH": os.environ.get("PATH", os.defpath),
                "JAVA_HOME": str(prefix / "lib/jvm"),
                "OPENSEARCH_PATH_CONF": str(config_directory),
                "OPENSEARCH_TMPDIR": str(run_directory),
            },
            cwd=run_directory,
            user=user,
            group=group,
            extra_groups=None if user is None else [],
            stdout=log,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        yield process


def _read_default_jvm_options(home: Path) -> str:
    """Return the installed jvm.options without its heap size, log and heap dump options."""
    lines = (home / "config/jvm.options").read_text().splitlines()
    excluded_patterns = ("-Xms", "-Xmx", "logs/", "HeapDump")
    return "\n".join(line for line in lines if not any(pattern in line for pattern in excluded_patterns))


def _wait_until_ready(process: subprocess.Popen[bytes], url: str, log_path: Path) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    with Engine(url) as engine:
        while process.poll() is None and time.monotonic() < deadline:
            try:
                engine.request_json("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")
            except EngineError:
                time.sleep(_POLL_INTERVAL_SECONDS)
            else:
                return
    log_tail = "\n".join(log_path.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:])
    raise ExpanderError(f"the local engine did not start. Last lines of its log:\n{log_tail}")

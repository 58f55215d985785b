"""Downloads Maven artifacts, and compiles and runs Java servers with the demo engine's JDK."""

import os
import pwd
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError

import msgspec
from filelock import FileLock

from expander.demo.child_process import run_child_process
from expander.demo.local_engine import find_free_port, get_engine_home, install_engine

FAST_STARTUP_JVM_OPTIONS = ["-Xms1g", "-Xmx1g", "-XX:TieredStopAtLevel=1"]
_STARTUP_TIMEOUT_SECONDS = 240
_COPY_DEPENDENCIES_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"


def get_jdk_home():
    return install_engine() / "lib/jvm"


def fetch_artifacts(directory, *artifacts, transitive=True):
    """Download each `group:name:version[:type]` in `artifacts` to `directory`."""
    assert shutil.which("mvn"), "these tests need Maven: install it, and put `mvn` on PATH"
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version><type>{artifact_type}</type></dependency>"
        for group, name, version, artifact_type, *_ in (
            f"{artifact}:jar".split(":") for artifact in artifacts
        )
    )
    with tempfile.TemporaryDirectory() as project:
        Path(project, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>expander</groupId><artifactId>tests"
            f"</artifactId><version>0</version><dependencies>{dependencies}</dependencies></project>"
        )
        options = [f"-DoutputDirectory={directory}", f"-DexcludeTransitive={not transitive}"]
        subprocess.run(
            ["mvn", "--batch-mode", "--quiet", _COPY_DEPENDENCIES_GOAL, *options],
            cwd=project,
            check=True,
            stdout=2,
        )


def unpack_artifact(artifact, output_directory):
    with tempfile.TemporaryDirectory() as directory:
        fetch_artifacts(directory, f"{artifact}:zip", transitive=False)
        shutil.unpack_archive(next(Path(directory).iterdir()), output_directory)


def compile_jar(sources, libraries, jar):
    with tempfile.TemporaryDirectory() as classes:
        options = ["-proc:none", "--release", "21", "-cp", f"{libraries}/*", "-d", classes]
        subprocess.run([get_jdk_home() / "bin/javac", *options, *sources], check=True)
        jar.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(shutil.make_archive(str(jar), "zip", classes), jar)


def ensure_installed(name, install_files):
    """Return the directory `name` in the engine home. `install_files` populates it on first use."""
    get_jdk_home()  # also checks that the servers' user account can access the engine home
    home = get_engine_home() / name
    with FileLock(f"{home}.lock"):
        if not (home / "ready").exists():
            shutil.rmtree(home, ignore_errors=True)
            install_files(home)
            subprocess.run(["chmod", "-R", "a+rX", home], check=True)
            (home / "ready").touch()
    return home


@contextmanager
def create_run_directory():
    with tempfile.TemporaryDirectory(prefix="test-", dir=get_engine_home()) as directory:
        yield Path(directory)


def write_settings(path, run_directory, settings):
    """Write the settings of a single loopback node as JSON, which is valid YAML. Returns its HTTP port."""
    settings = {
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": find_free_port(),
        "transport.port": find_free_port(),
        "path.data": str(run_directory / "data"),
        "path.logs": str(run_directory),
        "cluster.routing.allocation.disk.threshold_enabled": False,
        **settings,
    }
    path.write_bytes(msgspec.json.encode(settings))
    return settings["http.port"]


@contextmanager
def run_server(command, run_directory, env, is_ready):
    """Run `command` and wait until `is_ready()` is true. It may raise `OSError` while the server starts.

    Both engines refuse to run as root, so root runs them as `nobody`.
    """
    user_options = {}
    if os.geteuid() == 0:
        user, group = pwd.getpwnam("nobody")[2:4]
        user_options = {"user": user, "group": group, "extra_groups": []}
        for path in (run_directory, *run_directory.rglob("*")):
            os.chown(path, user, group)
    env = {"PATH": os.environ["PATH"], **env}
    with (
        (run_directory / "console.log").open("wb") as log,
        run_child_process(
            command, env=env, cwd=run_directory, stdout=log, stderr=log, **user_options
        ) as process,
    ):
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while True:
            try:
                if is_ready():
                    break
            except HTTPError as error:
                error.close()  # it holds the response's socket
            except OSError:
                pass
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(
                    f"the engine did not start:\n{(run_directory / 'console.log').read_text()[-6000:]}"
                )
            time.sleep(0.25)
        yield

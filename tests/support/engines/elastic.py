"""Runs Elasticsearch on loopback, from the artifacts that Elastic publishes for plugin tests.

Version 8 is the `integ-test-zip` distribution. Version 9 is assembled from the server and HTTP module jars.
`python -m tests.support.engines.elastic 9` runs a node until Ctrl-C.
"""

import hashlib
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.engines import java

VERSIONS = {"9": "9.5.3", "8": "8.19.21"}
_PLUGIN_DIRECTORY, _SERVER_SOURCE = (Path(__file__).with_name(name) for name in ("plugin", "Server.java"))


def is_distribution(version):
    return version.startswith("8")


def install(version):
    """Install `version` and the test plugin if necessary, and return the home directory."""
    version = VERSIONS.get(version, version)
    plugin_class = f"Plugin{version.partition('.')[0]}"
    sources = [_PLUGIN_DIRECTORY / f"{name}.java" for name in (plugin_class, "LuceneAnalysis", "Root")]

    def install_files(home):
        (_unpack_distribution if is_distribution(version) else _install_from_jars)(version, home)
        plugin = home / "plugins/stand-ins"
        java.compile_jar(sources, home / "lib", plugin / "stand-ins.jar")
        (plugin / "plugin-descriptor.properties").write_text(
            "name=stand-ins\ndescription=Lucene's analyzers, and GET /\nversion=0\njava.version=21\n"
            f"classname=expander.{plugin_class}\nelasticsearch.version={version}\n"
        )

    digest = hashlib.sha256(b"".join(map(Path.read_bytes, [*sources, _SERVER_SOURCE]))).hexdigest()[:8]
    return java.ensure_installed(f"elasticsearch-{version}-{digest}", install_files)


def _unpack_distribution(version, home):
    with tempfile.TemporaryDirectory() as directory:
        java.unpack_artifact(
            f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{version}", directory
        )
        shutil.move(Path(directory, f"elasticsearch-{version}"), home)
    for script in (home / "bin").iterdir():
        script.chmod(0o755)


def _install_from_jars(version, home):
    lib, module = home / "lib", home / "modules/transport-netty4"
    artifacts = ("org.elasticsearch:elasticsearch", "org.elasticsearch.plugin:transport-netty4")
    java.fetch_artifacts(lib, *(f"{artifact}:{version}" for artifact in artifacts))
    module.mkdir(parents=True)
    for jar in [*lib.glob("*netty*"), *lib.glob("*ssl-config*")]:
        jar.rename(module / jar.name)
    with zipfile.ZipFile(module / f"transport-netty4-{version}.jar") as jar:
        descriptor = jar.read("META-INF/es-plugins/transport-netty4/plugin-descriptor.properties").decode()
    # Remove `modulename`: without the launcher the server is on the class path, so no module can require it.
    lines = [line for line in descriptor.splitlines() if not line.startswith("modulename")]
    (module / "plugin-descriptor.properties").write_text("\n".join(lines))
    java.compile_jar([_SERVER_SOURCE], lib, lib / "launcher.jar")


@contextmanager
def run_elasticsearch(version, *, settings=None, files=None, password=None, is_ready=None):
    """Start a node and yield its port. `files` are written to its config directory.

    `password` enables security and is the superuser's password. `is_ready` takes the port.
    """
    home = install(version)
    with java.create_run_directory() as run_directory:
        config, env = run_directory / "config", {}
        config.mkdir()
        if is_distribution(version):
            shutil.copy(home / "config/log4j2.properties", config)
            (config / "jvm.options").write_text("\n".join(java.FAST_STARTUP_JVM_OPTIONS))
            settings = {"xpack.security.enabled": bool(password), **(settings or {})}
            env = {
                "ES_JAVA_HOME": str(java.get_jdk_home()),
                "ES_PATH_CONF": str(config),
                "ES_TMPDIR": str(run_directory),
            }
            command = [home / "bin/elasticsearch"]
        else:
            options = [
                *java.FAST_STARTUP_JVM_OPTIONS,
                f"-Djava.io.tmpdir={run_directory}",
                "-cp",
                f"{home}/lib/*",
            ]
            command = [java.get_jdk_home() / "bin/java", *options, "expander.Server", home, config]
        port = java.write_settings(config / "elasticsearch.yml", run_directory, settings or {})
        for name, content in (files or {}).items():
            (config / name).write_bytes(content)
        if password:
            keystore_command = [
                home / "bin/elasticsearch-keystore",
                "add",
                "--stdin",
                "--force",
                "bootstrap.password",
            ]
            subprocess.run(keystore_command, input=password, text=True, env=env, check=True)
        with java.run_server(command, run_directory, env, lambda: (is_ready or _check_health)(port)):
            yield port


def _check_health(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/_cluster/health?wait_for_status=yellow&timeout=1s"):
        return True


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), run_elasticsearch(sys.argv[1]) as port:
        print(f"http://127.0.0.1:{port}", flush=True)
        signal.pause()

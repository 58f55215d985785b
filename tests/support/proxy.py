"""Run the proxy in the test process or as an `expander serve` subprocess."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil
from prometheus_client.parser import text_string_to_metric_families

from expander.proxy import Settings, create_app

OPERATOR_TOKEN = "test-operator-token"
OPERATOR_HEADERS = {"authorization": f"Bearer {OPERATOR_TOKEN}"}
_POLL_INTERVAL_SECONDS = 0.05


@contextmanager
def open_proxy_client(engine_url, models, **settings):
    """Yield a Flask test client. `client.reload()` reloads the model, rules and state immediately."""
    app = create_app(Settings(engine_url, models, **{"operator_token": OPERATOR_TOKEN, **settings}))
    proxy = app.extensions["expander"]
    client = app.test_client()
    client.reload = proxy.registry.refresh
    try:
        yield client
    finally:
        proxy.close()


def get_metric_samples(proxy, name, headers=OPERATOR_HEADERS):
    """Return the values of the metric `name`, keyed by their tuple of label values."""
    families = text_string_to_metric_families(proxy.get("/_expander/metrics", headers=headers).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {tuple(sample.labels.values()): sample.value for sample in samples}


def wait_until(condition, timeout=60):
    """Poll `condition()` and return its first truthy result. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition still false after {timeout} seconds"
        time.sleep(_POLL_INTERVAL_SECONDS)
    return value


@dataclass
class Server:
    process: subprocess.Popen
    log_path: Path
    url: str = ""

    def read_log(self):
        return self.log_path.read_text()

    def read_events(self, name):
        complete_lines = self.read_log().split("\n")[:-1]
        events = [msgspec.json.decode(line) for line in complete_lines if line.startswith("{")]
        return [event for event in events if event["event"] == name]

    def list_workers(self):
        return psutil.Process(self.process.pid).children()


@contextmanager
def start_server(engine_url, models, *arguments, env=None):
    """Run `expander serve` on a free port, with one worker unless `arguments` override `--workers`."""
    command = [sys.executable, "-m", "expander", "serve", "--url", engine_url, "--models", str(models)]
    command += ["--port", "0", "--workers", "1", *map(str, arguments)]
    with (
        tempfile.NamedTemporaryFile() as log_file,
        subprocess.Popen(command, stdout=log_file, stderr=log_file, env=env) as process,
    ):
        server = Server(process, Path(log_file.name))

        def get_address_if_ready():
            assert process.poll() is None, server.read_log()
            events = server.read_events("serving")
            is_ready = events and len(server.read_events("worker ready")) >= events[0]["workers"]
            return events[0]["address"] if is_ready else None

        try:
            server.url = wait_until(get_address_if_ready)
            yield server
        finally:
            process.terminate()

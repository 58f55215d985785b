"""Helpers that build an index and its model, and inspect the result."""

import sys
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import psutil
from click.testing import CliRunner

from expander.cli import main
from expander.engine.client import Engine
from expander.engine.indices import count_documents, fetch_indices
from expander.model.store import Shelf
from ingest.build import build
from tests.support.relay import start_relay


def make_documents(count, word="sofa"):
    return [{"id": str(number), "title": f"{word} number {number}"} for number in range(count)]


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@dataclass
class BuildEnvironment:
    """An engine, an index name, and a directory for input files and models."""

    engine: Engine
    url: str
    name: str
    directory: Path

    @property
    def models_directory(self):
        return self.directory / "models"

    @property
    def model_store(self):
        return Shelf(self.models_directory, self.name)

    def write_file(self, content, suffix=".jsonl"):
        """Write `content`, a string or a list of documents, to a new file and return its path."""
        path = self.directory / f"{uuid.uuid4().hex[:8]}{suffix}"
        lines = (
            content.encode() if isinstance(content, str) else b"\n".join(map(msgspec.json.encode, content))
        )
        path.write_bytes(lines)
        return path

    def build(self, documents=None, **options):
        files = (
            []
            if documents is None
            else [documents if isinstance(documents, Path) else self.write_file(documents)]
        )
        return build(self.engine, self.model_store, files, **{"wordnet": "", "encoder": "none", **options})

    def clone_on_other_host(self):
        """Return a copy with a new directory, to simulate another host with the same engine and index."""
        (directory := self.directory / uuid.uuid4().hex[:8]).mkdir()
        return replace(self, directory=directory)

    @contextmanager
    def route_through_relay(self, script):
        """Yield a copy whose requests go through a relay that calls `script(request, relay)`."""
        with start_relay(self.engine) as relay, Engine(relay.url) as engine:
            relay.script = lambda request: script(request, relay)
            yield replace(self, engine=engine, url=relay.url)

    def run_before_request(self, url_fragment, action):
        """Yield a copy that calls `action` before the first request whose URL contains `url_fragment`."""
        once_lock = threading.Lock()

        def handle_request(request, _relay):
            if url_fragment in request.target and once_lock.acquire(blocking=False):
                action()

        return self.route_through_relay(handle_request)

    def write_documents(self, *documents, name=None):
        """Index `documents` directly, as an application would, and return whether all writes succeeded.

        The optional keys `_id` and `routing` are sent as bulk metadata.
        """
        lines = []
        for document in map(dict, documents):
            lines += [
                {"index": {key: document.pop(key) for key in {"_id", "routing"} & set(document)}},
                document,
            ]
        content = b"".join(msgspec.json.encode(line) + b"\n" for line in lines)
        return not self.engine.request_json("POST", f"/{name or self.name}/_bulk?refresh", content)["errors"]

    def count_documents(self, name=None):
        self.engine.request_json("POST", f"/{name or self.name}/_refresh")
        return count_documents(self.engine, name or self.name)

    def build_arguments(self, command, *arguments, url=None):
        common_options = ["--index", self.name, "--url", url or self.url, "--models", self.models_directory]
        offline_options = ["--wordnet", "", "--encoder", "none"] if command == "build" else []
        return [str(argument) for argument in (command, *offline_options, *arguments, *common_options)]

    def run_cli(self, command, *arguments, url=None, input=None):
        """Invoke `command` in this process. An unhandled exception propagates and fails the test."""
        return CliRunner().invoke(
            main, self.build_arguments(command, *arguments, url=url), input, catch_exceptions=False
        )

    def build_command(self, *arguments, url=None):
        return [sys.executable, "-m", "expander", *self.build_arguments(*arguments, url=url)]

    def create_index(self, documents, mappings=None, *, name=None, **body):
        """Create an index directly, so that Expander does not own it."""
        name = name or self.name
        self.engine.request_json("PUT", f"/{name}", {"mappings": mappings or {}, **body})
        lines = b"".join(b'{"index":{}}\n' + msgspec.json.encode(document) + b"\n" for document in documents)
        assert not lines or not self.engine.request_json("POST", f"/{name}/_bulk?refresh", lines)["errors"]

    def search(self, name=None, **body):
        return self.engine.request_json("POST", f"/{name or self.name}/_search", {"size": 2000, **body})

    def fetch_documents(self, name=None, **body):
        return {hit["_id"]: hit["_source"] for hit in self.search(name, **body)["hits"]["hits"]}

    def list_indices(self):
        return [index.name for index in fetch_indices(self.engine, f"{self.name}*", hidden=True)]

    def get_serving_state(self):
        """Return the concrete indices that `name` resolves to, and the current model version."""
        index_names = [index.name for index in fetch_indices(self.engine, self.name)]
        return index_names, self.model_store.get_current_version()

    def has_word(self, word):
        return self.model_store.load_model().get_document_frequency(None, word) > 0

"""The permissions of stored models, and changes to the store's files that fail or happen during a read."""

import resource
import stat
import subprocess
import sys

import pytest

from expander.model.store import Shelf
from expander.rules.editing import RuleEditor
from expander.rules.format import parse_rules
from tests.support.models import learn_model_directory

TRUNCATING_SCRIPT = """
import sys
from pathlib import Path

from expander.console.workspace import Workspace
from expander.model.store import Shelf
from expander.search.snapshot import ModelSnapshot

models = Path(sys.argv[1])
snapshot, handle = ModelSnapshot.open(Shelf(models, "shop")), Workspace(None, models).open_model("shop")
for path in models.rglob("*.npy"):
    path.write_bytes(b"")
print(*(owner.planner.model.get_document_frequency(None, "mug") for owner in (snapshot, handle)))
"""


@pytest.fixture
def model_store(tmp_path):
    return Shelf(tmp_path / "models", "shop")


@pytest.mark.parametrize(("directory_mode", "expected_bits"), [(0o755, 0), (0o2750, stat.S_IRGRP)])
def test_model_is_private_unless_its_store_is_setgid(model_store, tmp_path, directory_mode, expected_bits):
    model_store.path.mkdir(parents=True)
    model_store.path.chmod(directory_mode)
    model_directory = learn_model_directory(tmp_path, ["red mug"])
    for path in model_directory.iterdir():
        path.chmod(0o644)
    version_path = model_store.get_version_path(model_store.publish_model(model_directory))
    assert {path.stat().st_mode & 0o077 for path in version_path.iterdir()} == {expected_bits}
    assert version_path.stat().st_mode & stat.S_IRWXO == 0


def test_python_api_and_console_survive_truncation_of_the_model_files(model_store, tmp_path):
    model_store.publish_model(learn_model_directory(tmp_path, ["red mug"]))
    command = [sys.executable, "-c", TRUNCATING_SCRIPT, model_store.path.parent]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "1 1\n"), result.stderr


def test_file_size_limit_changes_neither_the_rules_nor_their_undo_history(model_store):
    editor = RuleEditor(model_store)
    for line in ("sofa, couch", "mug, cup"):
        editor.add(list(parse_rules(line)))
    before = {path.name: path.read_bytes() for path in model_store.path.iterdir()}
    entries = list(parse_rules("\n".join(f"word{number}, term{number}" for number in range(100))))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            editor.add(entries)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in model_store.path.iterdir()} == before

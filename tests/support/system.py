"""`--deselect-absent` deselects and reports the tests marked `system` whose programs are not installed."""

import shutil
from collections import Counter

import pytest

from ingest.settings import Settings

_DESELECTED_COUNTS = pytest.StashKey[Counter]()


def pytest_addoption(parser):
    parser.addoption("--deselect-absent", action="store_true", help=__doc__)


def is_installed(name):
    return Settings().resolve_wordnet_directory() if name == "wordnet" else shutil.which(name)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--deselect-absent"):
        return
    missing_by_item = {
        item: {name for mark in item.iter_markers("system") for name in mark.args if not is_installed(name)}
        for item in items
    }
    config.stash[_DESELECTED_COUNTS] = Counter(name for names in missing_by_item.values() for name in names)
    config.hook.pytest_deselected(items=[item for item in items if missing_by_item[item]])
    items[:] = [item for item in items if not missing_by_item[item]]


def pytest_terminal_summary(terminalreporter, config):
    for name, count in config.stash.get(_DESELECTED_COUNTS, {}).items():
        terminalreporter.write_line(
            f"Not run: {count} tests that need {name}, which is not installed.", yellow=True
        )

"""A pytest plugin that selects tests by engine, and lists those that need a module the engine lacks."""

import os

import pytest

from tests.support.engines import elastic

ELASTICSEARCH = os.environ.get("EXPANDER_TEST_ELASTICSEARCH")
# Without Painless, the generated-query tests omit scripts instead of being deselected.
HAS_PAINLESS = not ELASTICSEARCH
_DESELECTED_TESTS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--integration", action="store_true", help="Run only the tests that use an engine.")


def pytest_collection_modifyitems(config, items):
    selected = items
    if config.getoption("--integration"):
        selected = [item for item in items if {"engine_url", "secured"}.intersection(item.fixturenames)]
    if ELASTICSEARCH:
        available_modules = {"security"} if elastic.is_distribution(ELASTICSEARCH) else set()
        missing_modules = {
            item: {mark.args[0] for mark in item.iter_markers("module")} - available_modules
            for item in selected
        }
        config.stash[_DESELECTED_TESTS] = {
            item.nodeid: names for item, names in missing_modules.items() if names
        }
        selected = [item for item in selected if not missing_modules[item]]
    else:
        selected = [item for item in selected if not item.get_closest_marker("elasticsearch")]
    config.hook.pytest_deselected(items=list(set(items) - set(selected)))
    items[:] = selected


def pytest_terminal_summary(terminalreporter, config):
    if deselected := config.stash.get(_DESELECTED_TESTS, {}):
        terminalreporter.write_line(
            f"Not run: {len(deselected)} tests that need a module which this server lacks.", yellow=True
        )
        for test_id, modules in deselected.items():
            terminalreporter.write_line(f"  {', '.join(sorted(modules))}: {test_id}")

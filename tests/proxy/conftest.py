import shutil
from contextlib import ExitStack

import pytest

from expander.model.store import Shelf
from tests.support.catalogue import generate_catalogue
from tests.support.proxy import open_proxy_client
from tests.support.relay import start_relay
from tests.support.searching import create_index_with_model


@pytest.fixture(scope="package")
def built(engine, new_index_name, tmp_path_factory):
    """Create the catalog index with an alias, build its model, and return the model store."""
    model_store = Shelf(tmp_path_factory.mktemp("models"), new_index_name())
    create_index_with_model(
        engine,
        model_store,
        generate_catalogue(560),
        aliases=[f"{model_store.index}-alias"],
        rules="sofa => couch",
    )
    return model_store


@pytest.fixture
def shelf(built, models):
    """A per-test copy of the model store."""
    shutil.copytree(built.path.parent, models)
    return Shelf(models, built.index)


@pytest.fixture
def shop(shelf):
    """The name of the catalog index."""
    return shelf.index


@pytest.fixture
def node(engine):
    """A relay between the proxy and the engine that records requests."""
    with start_relay(engine) as node:
        yield node


@pytest.fixture
def open_proxy(node, shelf, models):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(open_proxy_client(node.url, models, **settings))


@pytest.fixture
def proxy(open_proxy):
    return open_proxy()

import pytest

from tests.support.catalogue import generate_catalogue
from tests.support.proxy import open_proxy_client
from tests.support.rewriting import ENGLISH, PROPERTIES, CatalogFixture
from tests.support.sofas import COUCH_SUBSTITUTE, RELATED_EXPANSIONS, create_sofa_catalog

RULES = "sofa, couch\njacket => coat\nmug => cup|0.5\nleather => velvet\nknapsack => roomy backpack\n"


@pytest.fixture(scope="session")
def create_catalog(engine, new_index_name, tmp_path_factory):
    """A factory that indexes documents, builds their model and returns a `CatalogFixture`."""
    return lambda documents, *mapping, **options: CatalogFixture.create(
        engine, new_index_name(), tmp_path_factory.mktemp("models"), documents, *mapping, **options
    )


@pytest.fixture(scope="session")
def products(create_catalog):
    """A catalog that is large enough to learn expansions from, with a few curated rules."""
    copied_field = ENGLISH | {"copy_to": "everything", "fields": {"analyzed": {"type": "text"}}}
    properties = {"title": copied_field, "text": copied_field, "everything": ENGLISH}
    properties |= {name: {"type": "keyword"} for name in ("brand", "colour")}
    catalog = create_catalog(generate_catalogue(700), PROPERTIES | properties, encoder=None)
    catalog.model_store.rules_path.write_text(RULES)
    return catalog


@pytest.fixture(scope="session")
def proxy(engine_url, products):
    with open_proxy_client(engine_url, products.models) as client:
        yield client


@pytest.fixture(scope="session")
def sofa_catalog(create_catalog):
    return create_sofa_catalog(create_catalog)


@pytest.fixture(scope="session")
def sofa_searcher(sofa_catalog):
    return sofa_catalog.make_searcher(COUCH_SUBSTITUTE, *RELATED_EXPANSIONS)

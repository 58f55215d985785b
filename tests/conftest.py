import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from expander.demo.local_engine import DEFAULT_VERSION, run_local_engine
from expander.engine.client import Engine
from tests.support.engines.elastic import run_elasticsearch
from tests.support.engines.selection import ELASTICSEARCH

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated_state_directory(tmp_path_factory):
    """Point XDG_STATE_HOME, where builds write rejected documents, at a temporary directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def engine_url():
    """The URL of a real engine: EXPANDER_TEST_URL if set, otherwise a local engine started for this run."""
    if url := os.environ.get("EXPANDER_TEST_URL"):
        yield url
    elif ELASTICSEARCH:
        with run_elasticsearch(ELASTICSEARCH) as port:
            yield f"http://127.0.0.1:{port}"
    else:
        with run_local_engine(
            version=os.environ.get("EXPANDER_TEST_OPENSEARCH", DEFAULT_VERSION), fast_start=True
        ) as url:
            yield url


@pytest.fixture(scope="session")
def engine(engine_url):
    with Engine(engine_url) as engine:
        yield engine


@pytest.fixture(scope="session")
def new_index_name(engine):
    """A factory for unique index names. Indices with these names as a prefix are deleted after the run."""
    prefix = f"test-{uuid.uuid4().hex[:8]}"
    yield lambda: f"{prefix}-{uuid.uuid4().hex[:8]}"
    for name in engine.request_json("GET", f"/{prefix}*/_alias"):
        engine.request_json("DELETE", f"/{name}")


@pytest.fixture
def index(new_index_name):
    return new_index_name()


@pytest.fixture
def models(tmp_path):
    return tmp_path / "models"

import pytest

from expander.engine import client
from tests.support.building import BuildEnvironment


@pytest.fixture(autouse=True)
def _disable_retry_delays(monkeypatch):
    monkeypatch.setattr(client, "RETRY_DELAYS", (0, 0, 0))


@pytest.fixture
def env(engine, engine_url, index, tmp_path):
    """Yield a `BuildEnvironment`, and delete its indices afterwards."""
    env = BuildEnvironment(engine, engine_url, index, tmp_path)
    yield env
    for name in env.list_indices():
        engine.request_json("DELETE", f"/{name}")

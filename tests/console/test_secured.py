"""The console with an engine that requires TLS and authentication."""

import uuid

import pytest
from playwright.sync_api import expect

from expander.console.workspace import Workspace
from expander.engine.client import Engine
from expander.model.store import Shelf
from ingest.build import build
from tests.console.page_helpers import click_button, get_card, requires_browser
from tests.support.engines.secured import PASSWORD, run_secured_elasticsearch, run_secured_opensearch
from tests.support.engines.selection import ELASTICSEARCH

pytestmark = [requires_browser, pytest.mark.system("mvn"), pytest.mark.module("security")]


@pytest.fixture
def secured_engine(tmp_path, monkeypatch):
    ca_file = tmp_path / "ca.pem"
    engine_context = (
        run_secured_elasticsearch(ELASTICSEARCH, ca_file)
        if ELASTICSEARCH
        else run_secured_opensearch(ca_file)
    )
    with engine_context as secured_engine:
        monkeypatch.setenv("EXPANDER_CA_CERTS", str(ca_file))
        yield secured_engine


def test_page_shows_only_documents_readable_with_the_credentials(
    page, secured_engine, models, start_console, tmp_path, monkeypatch
):
    model_store, file = Shelf(models, f"shop-{uuid.uuid4().hex[:8]}"), tmp_path / "sofas.csv"
    file.write_text("id,title,tenant\n1,Red sofa,north\n2,Blue sofa,south\n")
    monkeypatch.setenv("EXPANDER_USERNAME", secured_engine.superuser)
    monkeypatch.setenv("EXPANDER_PASSWORD", PASSWORD)
    with Engine(secured_engine.url) as engine, start_console(Workspace(engine, models)) as url:
        build(engine, model_store, [file], fields=["title"], wordnet="", encoder="none", workers=1)
        model_store.rules_path.write_text("divan => sofa")
        secured_engine.add_user(
            "north", [model_store.index], ["read"], document_filter={"match": {"tenant": "north"}}
        )
        monkeypatch.setenv("EXPANDER_USERNAME", "north")
        monkeypatch.setenv("EXPANDER_PASSWORD", "wrong")
        page.goto(f"{url}#q=divan")
        expect(page.get_by_role("alert")).to_contain_text("401")
        monkeypatch.setenv("EXPANDER_PASSWORD", PASSWORD)
        click_button(page, "Retry")
        expect(get_card(page, "Expanded").get_by_role("heading", level=3)).to_have_text(["Red sofa"])
        click_button(page, "Block sofa for divan")
        expect(page.get_by_role("status")).to_contain_text("It has 0 matches, against 1 before")

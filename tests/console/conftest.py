import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict

import msgspec
import pytest

from expander.console.app import create_console_server, format_console_url, generate_token
from expander.console.workspace import Workspace
from expander.model.store import Shelf
from ingest.build import build
from tests.console.page_helpers import BROWSER, BROWSER_EXECUTABLES
from tests.support.catalogue import generate_catalogue
from tests.support.searching import create_index_with_model

TIMEOUT_MILLISECONDS = 10_000


@pytest.fixture(scope="session")
def markup():
    return "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="session")
def console_model_store(engine, new_index_name, tmp_path_factory, markup):
    model_store = Shelf(tmp_path_factory.mktemp("models"), new_index_name())
    definitions = ["light emitting diode (LED)", "universal serial bus (USB)", "Human Rights Watch (HRW)"]
    gadgets = [
        {"_id": f"g{n}", "title": "Gadget", "text": f"Has a {definitions[n % 3]}, no. {n}."}
        for n in range(18)
    ]
    markup_document = {"_id": "odd", "title": f"zither {markup}", "text": f"<b>zither</b> &amp; {markup}"}
    document_with_periods = {
        "_id": "sized",
        "title": "Ocarina 5 in. Clay Flute No. 2 with Lanyard",
        "text": "",
    }
    create_index_with_model(
        engine, model_store, [*generate_catalogue(), *gadgets, markup_document, document_with_periods]
    )
    return model_store


@pytest.fixture(scope="session")
def long_document_index(engine, new_index_name, tmp_path_factory):
    """A model store whose documents are long enough to have topic words, and their source file."""
    directory, products = tmp_path_factory.mktemp("stories"), generate_catalogue(4200)
    texts = (
        " ".join(product["text"] for product in products[start + category_index : start + 168 : 14])
        for start in range(0, 4200, 168)
        for category_index in range(14)
    )
    file = directory / "stories.json"
    file.write_bytes(
        msgspec.json.encode([{"id": n, "title": "Story", "text": text} for n, text in enumerate(texts)])
    )
    model_store = Shelf(directory / "models", new_index_name())
    build(engine, model_store, [file], replace=True, wordnet="", encoder="none", workers=1)
    return model_store, file


@pytest.fixture
def model_store(console_model_store):
    console_model_store.rules_path.write_text("divan => sofa\n")
    console_model_store.queries_path.unlink(missing_ok=True)
    state = console_model_store.read_state()
    yield console_model_store
    console_model_store.update_state(**asdict(state))


@pytest.fixture(scope="session")
def start_console():
    @contextmanager
    def run_server(workspace):
        token = generate_token()
        server = create_console_server(workspace, 0, token)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(server.serve_forever, 0.02)
            try:
                yield format_console_url(server.port, token)
            finally:
                server.shutdown()

    return run_server


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    executable_path = next(filter(None, map(shutil.which, BROWSER_EXECUTABLES[BROWSER])), None)
    assert executable_path, f"these tests need {BROWSER} on PATH"
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        # This channel controls an unpatched Firefox through WebDriver BiDi.
        options = {"channel": "moz-firefox"} if BROWSER == "firefox" else {}
        with getattr(playwright, BROWSER).launch(executable_path=executable_path, **options) as browser:
            yield browser


@pytest.fixture
def page(browser):
    """A browser page that fails the test on any JavaScript error or dialog."""
    errors = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        yield page
    assert not errors


@pytest.fixture(scope="session")
def console_url(engine, console_model_store, start_console):
    with start_console(Workspace(engine, console_model_store.path.parent)) as url:
        yield url


@pytest.fixture
def console(page, model_store, console_url):
    page.goto(console_url)
    page.get_by_text("See what expansion does").wait_for()
    return page

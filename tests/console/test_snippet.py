"""The public functions of expander.js."""

from functools import partial

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from expander.cli import main
from tests.console.page_helpers import click_button, requires_browser
from tests.support.proxy import open_proxy_client
from tests.support.relay import start_relay

pytestmark = requires_browser
COUCH = {"term": "couch", "source": "sofa", "why": "couch is like sofa"}
LEATHER = {"term": "leather", "source": "lether", "why": "leather is the likely spelling of lether"}
SUEDE = {"term": "suede", "source": "lether", "why": "suede is like leather"}


def make_response(**explanation):
    return {"fields": {"expander": explanation}}


@pytest.fixture(scope="module")
def render(browser, console_url):
    """A function that calls an export of expander.js and returns the element's text, or None if hidden."""
    script = """async ([name, ...args]) => {
        const node = (await import("./static/expander.js"))[name](...args);
        return node.hidden ? null : node.textContent;
    }"""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(console_url)
        yield lambda *arguments: page.evaluate(script, list(arguments))


@pytest.mark.parametrize(
    ("explanation", "expected_text"),
    [
        ({"expansions": [COUCH, COUCH | {"source": "divan"}], "topic": ["seat"]}, "Also searched: couch."),
        ({"expansions": [], "topic": ["seat"]}, None),
        (
            {"corrected": "leather sofa", "expansions": [LEATHER, COUCH, SUEDE]},
            "Showing results for leather sofa. Also searched: couch, suede.",
        ),
        (
            {"dropped": ["pink", "big"]},
            "No result has every word. Not required: pink, big. Showing the closest matches.",
        ),
        ({"rewritten": "laptop bag"}, "Showing results for laptop bag."),
        ({"did_you_mean": "linked"}, "Did you mean linked?"),
        (
            {"corrected": "Pink leather sofa", "dropped": ["pink"], "expansions": [LEATHER]},
            "No result has every word. Not required: pink. Showing results for leather sofa.",
        ),
    ],
)
def test_summary_lists_corrections_dropped_words_and_expansions(render, explanation, expected_text):
    assert render("renderSummary", make_response(**explanation)) == expected_text


def test_summary_accepts_limit_and_wording(render):
    options = {"limit": 1, "wording": {"also": "Auch: "}}
    assert (
        render("renderSummary", make_response(expansions=[COUCH, SUEDE]), options)
        == "Auch: couch and 1 more."
    )
    assert render("renderSummary", {"hits": {}}) is None


@pytest.mark.parametrize(
    ("hit", "source", "is_visible"),
    [
        ({"_source": {"title": "Red couch"}}, "sofa", True),
        ({}, "sofa", True),
        ({"_source": {"title": "Couch", "tags": [{"name": "SOFAS"}]}}, "sofa", False),
        ({"highlight": {"text": ["a <em>sofa</em> or couch"]}}, "sofa", False),
        ({"_source": {"title": "Canapés, couches"}}, "canape", False),
        ({"_source": {"title": "Glass couch"}}, "glasses", False),
        ({"_source": {"title": "Couch for a lobby"}}, "lobbies", False),
        ({"_source": {"title": "Couch on a carpet"}}, "car", True),
        ({"_source": {"title": "Couch for a day"}}, "day bed", True),
        ({"_source": {"title": "赤いソファとカウチ"}}, "ソファ", False),
    ],
)
def test_reason_is_visible_only_if_hit_has_no_typed_word(render, hit, source, is_visible):
    render_reason = partial(
        render, "renderReason", hit | {"fields": {"expander": [COUCH | {"source": source}]}}
    )
    assert render_reason() == (COUCH["why"] if is_visible else None)
    assert render_reason({"always": True}) == COUCH["why"]


def test_reason_lists_the_words_that_a_relaxed_hit_lacks(render):
    assert render("renderReason", {"fields": {"expander_missing": ["pink", "big"]}}) == "Missing: pink, big"


def test_reason_omits_corrections_shown_in_summary(render):
    def render_reason(*matches):
        options = {"response": make_response(corrected="leather sofa"), "limit": 2}
        return render("renderReason", {"_source": "Bed", "fields": {"expander": matches}}, options)

    assert render_reason(LEATHER, SUEDE, SUEDE | {"source": "lether bed"}) is None
    assert render_reason(LEATHER, COUCH) == COUCH["why"]
    assert render_reason(SUEDE, COUCH) == f"{SUEDE['why']}; {COUCH['why']}"


def test_documented_example_page_works_through_proxy(page, engine, engine_url, model_store, pytestconfig):
    documentation = (pytestconfig.rootpath / "docs/front-ends.md").read_text()
    example = documentation.partition("```html")[2].partition("```")[0]
    files = {
        "/shop.html": (
            "text/html",
            example.replace("leather sofa", "divan").replace("products", model_store.index),
        ),
        "/expander.js": ("text/javascript", CliRunner().invoke(main, ["console", "--snippet"]).stdout),
    }
    with open_proxy_client(engine_url, model_store.path.parent) as proxy, start_relay(engine) as site:

        def handle_request(request):
            if "_search" in request.target:
                return 200, proxy.post(request.target, json=request.json).json
            content_type, content = files.get(request.target, ("text/plain", ""))
            return 200, content.encode(), {"content-type": content_type}

        site.script = handle_request
        page.goto(f"{site.url}/shop.html")
        expect(page.locator(".expander-reason").first).to_contain_text("sofa stands for divan")
        click_button(page, "Search only for what I typed")
        expect(page.locator("#results")).to_have_text("Showing only what you typed. Include similar words")

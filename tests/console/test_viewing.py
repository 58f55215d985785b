"""The Search and Words views."""

import re
from dataclasses import replace

import msgspec
import pytest
from playwright.sync_api import expect

from expander.console.workspace import Workspace
from expander.engine.client import Engine
from expander.model.serialization import save_model
from tests.console.page_helpers import (
    click_button,
    get_button,
    get_card,
    get_group,
    get_notice,
    open_view,
    requires_browser,
    submit_form,
)
from tests.support.relay import DISCONNECT, start_relay
from tests.support.searching import get_total_hits

pytestmark = requires_browser
TERM_PATTERNS_BY_POV = {
    "fishing": re.compile("trout|lure|hooks|bait|reel"),
    "band": re.compile("guitar|strings|pickups|frets|tuners"),
}


def test_search_shows_both_lists_reasons_and_request_bodies(console, engine, model_store):
    submit_form(console, q="divan")
    expect(get_card(console, "As typed")).to_contain_text("No document matches")
    first_hit = get_card(console, "Expanded").get_by_role("listitem").first
    expect(first_hit).to_contain_text("sofa stands for divan by a curated rule")
    expect(first_hit.locator("mark.added").first).to_have_text("sofa")
    expect(first_hit.locator(".tag")).to_have_text("new")
    console.get_by_text("Show it rewritten").click()
    bodies = map(msgspec.json.decode, get_card(console, "The query").locator("pre").all_inner_texts())
    for side, body in zip(("As typed", "Expanded"), bodies, strict=True):
        match_count = get_total_hits(engine.request_json("POST", f"/{model_store.index}/_search", body))
        expect(get_card(console, side)).to_contain_text(f"{match_count} matches")
    click_button(console, "Copy")
    expect(get_notice(console)).to_contain_text("Copied")


def test_summary_button_toggles_expansion(console):
    submit_form(console, q="divan")
    expect(console.locator(".expander-summary")).to_contain_text("Also searched: sofa")
    click_button(console, "Search only for what I typed")
    expect(get_card(console, "Expanded")).to_have_count(0)
    click_button(console, "Include similar words")
    expect(get_card(console, "Expanded")).to_be_visible()


def test_corrections_substitutes_and_related_terms_are_grouped_separately(console):
    submit_form(console, q="kettel divan bass", pov="fishing")
    expect(get_group(console, "Corrections").locator(".term")).to_have_text(["kettle"])
    expect(get_group(console, "Substitutes").locator(".term").first).to_have_text("sofa")
    expect(console.locator(".expander-corrected")).to_have_text("Showing results for kettle divan bass.")
    for pov, term_pattern in TERM_PATTERNS_BY_POV.items():
        submit_form(console, q="bass", pov=pov)
        expect(get_group(console, "Related terms")).to_contain_text(f"seen from {pov}")
        expect(get_group(console, "Related terms").locator(".term").first).to_have_text(term_pattern)


def test_topic_words_are_listed_separately_and_can_be_banned(
    page, engine, long_document_index, start_console
):
    with start_console(Workspace(engine, long_document_index[0].path.parent)) as url:
        page.goto(f"{url}#q=kettle")
        chips = get_card(page, "Topic words").get_by_role("listitem")
        word = chips.first.inner_text().rstrip("×").strip()
        expect(page.locator(".expander-summary, mark.added").filter(has_text=word)).to_have_count(0)
        click_button(page, f"Ban {word}")
        expect(get_notice(page)).to_contain_text(f"“kettle” no longer gains {word}")
        expect(get_button(page, f"Ban {word}")).to_have_count(0)
        expect(get_card(page, "Left alone")).to_contain_text(f"keeps out {word}")
        click_button(page, f"Lift #@ban {word}")
        expect(get_notice(page)).to_contain_text(f"“kettle” now gains {word}")


def test_search_without_hits_can_be_relaxed_and_shows_dropped_word(console):
    console.get_by_label("Require all words").check()
    submit_form(console, q="zither velvet sofa")
    expect(get_card(console, "Expanded")).to_contain_text("No document matches")
    click_button(console, "Relax this search")
    expect(console.locator(".expander-dropped")).to_have_text(
        "No result has every word. Not required: zither."
    )
    expect(get_card(console, "Expanded").get_by_role("listitem")).to_have_count(10)
    console.get_by_label("Relax if nothing matches").uncheck()
    expect(get_card(console, "Expanded")).to_contain_text("No document matches")


def test_rejected_candidate_shows_reason_and_can_be_accepted(console):
    submit_form(console, q="red kettle")
    get_card(console, "Not added").get_by_text("it is an opposite").click()
    click_button(console, "Accept blue for red")
    expect(get_notice(console)).to_contain_text("“red kettle” now gains blue")
    expect(get_group(console, "Substitutes")).to_contain_text("stands for red by a curated rule")
    expect(get_button(console, "Accept blue for red")).to_have_count(0)


def test_staged_model_preview_compares_with_serving_model(console, model_store):
    expect(console.get_by_label("Preview the staged model")).to_be_hidden()
    with model_store.lock_for_build() as build_directory:
        save_model(build_directory / "model", replace(model_store.load_model(), similar_terms=None))
        model_store.stage_model(build_directory / "model")
    submit_form(console, q="fridge")
    console.get_by_label("Preview the staged model").check()
    expect(get_group(console, "Only in the serving model")).to_contain_text("refrigerator for fridge")
    serving_count, staged_count = (
        int(get_card(console, side).locator(".heading .muted").inner_text().split()[0])
        for side in ("Serving model", "Staged model")
    )
    assert serving_count > staged_count > 0
    model_store.discard_staged_version()
    submit_form(console, q="fridge")
    expect(get_card(console, "Expanded")).to_contain_text(f"{serving_count} matches")


def test_network_depends_on_pov_and_shows_legend_and_role_phrases(console):
    open_view(console, "Words")
    for pov, term_pattern in TERM_PATTERNS_BY_POV.items():
        submit_form(console, word="bass", pov=pov)
        expect(get_card(console, f"bass, seen from {pov}").locator(".neighbour text").first).to_have_text(
            term_pattern
        )
    submit_form(console, word="sofa", pov="")
    expect(get_card(console, "sofa")).to_contain_text("a link: the documents use it with both words")
    expect(get_card(console, "Neighbours")).to_contain_text(re.compile(r"both appear in “(\w+\s)*…(\s\w+)*”"))
    expect(get_card(console, "Neighbours")).not_to_contain_text(re.compile(r"\(|done to it|before with"))


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("back-pack", "so this shows backpack, which stands for it"),
        ("red kettle spout", "a part of it"),
        ("human rights watch", "HRW is like human rights watch"),
    ],
)
def test_source_without_graph_node_still_shows_neighbours(console, model_store, source, expected_text):
    model_store.rules_path.write_text("red kettle spout => zzyzx")
    submit_form(console, q=source)
    get_card(console, "Expansions").get_by_role("link", name=source, exact=True).first.click()
    expect(get_card(console, "Neighbours").get_by_role("listitem").first).to_be_visible()
    expect(console.locator("#view")).to_contain_text(expected_text)


def test_markup_in_documents_queries_and_rules_is_rendered_as_text(console, markup):
    open_view(console, "Rules")
    submit_form(console, line="zither => <b>lute</b> " + markup.replace("=", r"\="))
    expect(get_notice(console)).to_contain_text(f"now gains <b>lute</b> {markup}")
    expect(get_card(console, "Rules and blocks").get_by_role("listitem").first).to_contain_text(
        "<b>lute</b> <img"
    )
    open_view(console, "Search")
    submit_form(console, q=f"zither {markup}")
    expect(get_card(console, "As typed").get_by_role("heading", level=3).first).to_have_text(
        f"zither {markup}"
    )
    expect(get_card(console, "As typed")).to_contain_text("<b>zither</b> &amp;")
    expect(console.locator(".expander-summary")).to_contain_text(f"<b>lute</b> {markup}")
    expect(console.locator("#view img, #notice img")).to_have_count(0)
    open_view(console, "Words")
    submit_form(console, word=markup)
    expect(console.locator("#view")).to_contain_text(markup)


def test_narrow_viewport_has_pane_buttons_and_no_horizontal_overflow(console, model_store):
    model_store.rules_path.write_text(f"divan => {'sofa' * 30}, sofa")
    console.set_viewport_size({"width": 340, "height": 700})
    submit_form(console, q="divan leather")
    for pane, name in (("As typed", "As typed"), ("Expanded", "Expanded"), ("Terms", "Expansions")):
        click_button(console, pane)
        expect(get_card(console, name).get_by_role("heading").first).to_be_in_viewport()
        assert console.evaluate("document.documentElement.scrollWidth") <= 340, pane
    for view, values, selector in (
        ("Words", {"word": "bass"}, ".network svg"),
        ("Review", {"filter": ""}, ".queue"),
        ("Rules", {"filter": ""}, ".rules"),
    ):
        open_view(console, view)
        submit_form(console, **values)
        expect(console.locator(selector).first).to_be_visible()
        assert console.evaluate("document.documentElement.scrollWidth") <= 340, view


def test_missing_token_shows_error(page, console_url):
    page.goto(console_url.partition("?")[0])
    expect(page.get_by_role("alert")).to_contain_text("with its token")


def test_missing_model_shows_build_command(page, engine, models, start_console):
    with start_console(Workspace(engine, models)) as url:
        page.goto(url)
        expect(page.get_by_role("main")).to_contain_text("expander build --index NAME")


def test_unknown_index_links_to_indices_with_models(page, model_store, console_url):
    page.goto(f"{console_url}#index=absent&q=divan")
    page.get_by_role("link", name=model_store.index).click()
    expect(get_card(page, "Expanded")).to_contain_text("sofa")


def test_words_and_rules_work_without_engine_and_search_can_be_retried(
    page, engine, model_store, start_console
):
    with (
        start_relay(engine) as relay,
        Engine(relay.url) as unreliable_engine,
        start_console(Workspace(unreliable_engine, model_store.path.parent)) as url,
    ):
        relay.script = lambda _: DISCONNECT
        page.goto(f"{url}#view=words&word=sofa&q=sofa")
        click_button(page, "Block couch for sofa")
        expect(get_notice(page)).to_contain_text("“sofa” no longer gains couch")
        expect(get_notice(page)).not_to_contain_text("matches")
        open_view(page, "Search")
        expect(page.get_by_role("alert")).to_contain_text("engine")
        relay.script = lambda _: None
        click_button(page, "Retry")
        expect(get_card(page, "Expanded")).to_contain_text("matches")

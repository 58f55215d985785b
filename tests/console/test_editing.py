"""Rule edits in the console page. Notifications must report only measured effects."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.page_helpers import (
    click_button,
    get_button,
    get_card,
    get_group,
    get_input,
    get_notice,
    open_view,
    read_added_rules,
    requires_browser,
    submit_form,
)
from tests.support.proxy import open_proxy_client
from tests.support.searching import build_search_body, get_added_terms

pytestmark = requires_browser
HRW = "human rights watch"


def test_blocked_term_is_removed_from_page_and_proxy_until_unblocked(console, engine_url, model_store):
    with open_proxy_client(engine_url, model_store.path.parent, public=(model_store.index,)) as proxy:

        def fetch_proxy_terms():
            proxy.reload()
            return get_added_terms(
                proxy.post(f"/{model_store.index}/_search", json=build_search_body(HRW)).json
            )

        assert "HRW" in fetch_proxy_terms()
        submit_form(console, q=HRW)
        click_button(console, f"Block HRW for {HRW}")
        expect(get_notice(console)).to_contain_text(f"“{HRW}” no longer gains hrw")
        expect(get_card(console, "Expansions")).not_to_contain_text("HRW")
        assert "HRW" not in fetch_proxy_terms()
        console.reload()
        expect(get_card(console, "Left alone")).to_contain_text("keeps out hrw")
        click_button(console, f"Lift #@block {HRW}, HRW")
        expect(get_notice(console)).to_contain_text(f"“{HRW}” now gains hrw")
        assert "HRW" in fetch_proxy_terms()


def test_block_that_overrides_accepted_term_is_reported_and_removable(console, model_store):
    submit_form(console, q="sofa")
    click_button(console, "Never expand sofa")
    expect(get_card(console, "Left alone")).to_contain_text("#@block sofa")
    open_view(console, "Words")
    submit_form(console, word="sofa")
    click_button(console, "Accept couch for sofa")
    expect(get_notice(console)).to_contain_text("“sofa” does not gain couch: #@block sofa wins")
    click_button(console, "Lift the block")
    expect(get_notice(console)).to_contain_text("“sofa” now gains couch")
    assert read_added_rules(model_store) == ["sofa => couch"]


def test_invalid_rule_shows_error_next_to_input(console, model_store):
    open_view(console, "Rules")
    for line, expected_error in {
        "famine -> hunger, starvation": "did you mean 'famine => hunger, starvation'",
        "famine hunger": "did you mean 'famine, hunger'",
        "#block famine": "did you mean '#@block famine'",
        "# a remark": "this is a comment",
        "a => b => c": "a rule has one '=>' at most",
    }.items():
        submit_form(console, line=line)
        expect(get_input(console, "line")).to_have_accessible_description(re.compile(f"^{expected_error}"))
        expect(get_input(console, "line")).to_have_value(line)
    assert read_added_rules(model_store) == []


def test_new_rule_notification_reports_its_effect(console, model_store):
    open_view(console, "Rules")
    submit_form(console, line="zzyzx => zither")
    expect(get_notice(console)).to_contain_text("“zzyzx” now gains zither. It has 1 match, against 0 before.")
    expect(get_input(console, "line")).to_have_value("")
    submit_form(console, line="zzyzx => zither")
    expect(get_notice(console)).to_contain_text("The rules already say that")
    submit_form(console, line="inch => in.")
    expect(get_notice(console)).to_contain_text("“inch” does not gain in.: the analyzer english drops")
    submit_form(console, line="kettle, Kettle")
    expect(get_notice(console)).to_contain_text("The rule does nothing")
    expect(get_card(console, "Rules and blocks").get_by_role("listitem").first).to_contain_text(
        "does nothing"
    )
    model_store.update_state(mode="shadow")
    submit_form(console, line="#@block zither, lute")
    expect(get_notice(console)).to_contain_text("This changes no term of “zither” or “lute”")
    expect(get_notice(console)).to_contain_text("The proxy's mode is shadow")


@pytest.mark.parametrize("delay_milliseconds", [0, 350])
def test_double_click_creates_one_undoable_block(console, model_store, delay_milliseconds):
    model_store.rules_path.write_text("divan => sofa, couch, cushion\n")
    submit_form(console, q="divan")
    get_button(console, "Block sofa for divan").hover()
    for click_count in (1, 2):
        console.mouse.down(click_count=click_count)
        console.mouse.up(click_count=click_count)
        console.wait_for_timeout(delay_milliseconds * (click_count == 1))
    expect(get_notice(console)).to_contain_text("no longer gains sofa")
    assert read_added_rules(model_store) == ["#@block divan, sofa"]
    click_button(console, "Undo")
    expect(get_notice(console)).to_contain_text("Undone")
    assert read_added_rules(model_store) == []


def test_keyboard_edit_preserves_focus_and_supports_undo_shortcuts(console, model_store):
    model_store.rules_path.write_text("divan => sofa, cushion\n")
    submit_form(console, q="divan")
    get_button(console, "Block sofa for divan").press("Enter")
    expect(get_notice(console)).to_contain_text("no longer gains sofa")
    expect(get_group(console, "Substitutes").get_by_role("listitem")).to_be_focused()
    console.keyboard.press("u")
    expect(get_notice(console)).to_contain_text("now gains sofa")
    assert read_added_rules(model_store) == []
    submit_form(console, q="fridge")
    get_button(console, "Accept refrigerator for fridge").press("Enter")
    expect(get_notice(console)).to_contain_text("“fridge” now has refrigerator by a rule")
    expect(console.locator("li:focus .term")).to_have_text("refrigerator")
    console.keyboard.press("Control+z")
    expect(get_notice(console)).to_contain_text("“fridge” still gains refrigerator from the model")


def test_unsubmitted_input_is_preserved_after_edit(console):
    submit_form(console, q="divan")
    expect(get_card(console, "Expanded")).to_be_visible()
    get_input(console, "pov").fill("loun")
    click_button(console, "Block sofa for divan")
    expect(get_notice(console)).to_contain_text("no longer gains sofa")
    expect(get_input(console, "pov")).to_have_value("loun")
    open_view(console, "Rules")
    get_input(console, "line").fill("settee, so")
    click_button(console, "Remove divan => sofa")
    expect(get_notice(console)).to_contain_text("Removed divan => sofa")
    expect(get_input(console, "line")).to_have_value("settee, so")

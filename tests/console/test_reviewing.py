"""The Review view's queues."""

from playwright.sync_api import expect

from expander.console import review
from expander.console.workspace import Workspace
from tests.console.page_helpers import (
    click_button,
    get_button,
    get_card,
    get_notice,
    open_view,
    read_added_rules,
    requires_browser,
)

pytestmark = requires_browser
QUERY_COUNTS = {"qqqq": 90, "wuksack": 40, "kushon": 30, "wefrigerater": 30, "blue wuksack": 5, "sofa": 3}


def wait_for_rows(page, name):
    rows = get_card(page, name).get_by_role("listitem")
    expect(rows.first).to_be_visible()
    return rows


def test_suggested_rules_are_sorted_by_search_count_then_gained_hits(console, model_store):
    model_store.save_query_counts(QUERY_COUNTS)
    open_view(console, "Review")
    rows = wait_for_rows(console, "Suggested rules")
    pairs = ["wuksack → rucksack", "kushon → cushion", "wefrigerater → refrigerator"]
    expect(rows.locator(".term")).to_have_text(pairs)
    expect(rows.first).to_contain_text("45 searches")
    expect(rows.first.locator(".titles")).to_contain_text("rucksack")
    expect(get_card(console, "No rule found")).to_contain_text("qqqq")
    gained_hits = rows.first.locator(".figures b").last.inner_text().lstrip("+")
    click_button(console, "Accept rucksack for wuksack")
    expect(get_notice(console)).to_contain_text(f"It has {gained_hits} matches, against 0 before")


def test_queue_can_be_reviewed_with_keyboard_only(console, model_store):
    model_store.save_query_counts(QUERY_COUNTS)
    console.get_by_role("link", name="Review").press("Enter")
    rows = wait_for_rows(console, "Suggested rules")
    expect(rows.first).to_be_focused()
    for key in "abau":  # without waiting for the page
        console.keyboard.press(key)
    expect(get_notice(console)).to_contain_text("Undone")
    assert read_added_rules(model_store) == ["wuksack => rucksack", "#@block kushon, cushion"]
    expect(rows.locator(".tag")).to_have_text(["rule", "blocked"])
    expect(get_card(console, "Suggested rules")).to_contain_text("1 of 3 to review")
    for key in "kks":
        console.keyboard.press(key)
    expect(get_card(console, "Expanded")).to_contain_text("rucksack stands for wuksack")


def test_navigation_keys_change_page(console, monkeypatch):
    monkeypatch.setattr(review, "PAGE_SIZE", 1)
    open_view(console, "Review")
    first_pair = wait_for_rows(console, "Learned substitutes").locator(".term").inner_text()
    console.keyboard.press("j")
    expect(get_button(console, "Previous")).to_be_enabled()
    expect(console.locator("li:focus .term")).not_to_have_text(first_pair)
    console.keyboard.press("k")
    expect(console.locator("li:focus .term")).to_have_text(first_pair)


def test_query_log_is_run_partially_until_full_run_is_requested(
    page, engine, model_store, start_console, monkeypatch
):
    monkeypatch.setattr(review, "INITIAL_QUERY_COUNT", 2)
    model_store.save_query_counts(QUERY_COUNTS)
    with start_console(Workspace(engine, model_store.path.parent)) as url:
        page.goto(f"{url}#view=review")
        expect(get_card(page, "Suggested rules")).to_contain_text("the 2 commonest of 6 queries")
        expect(wait_for_rows(page, "Suggested rules")).to_have_count(1)
        click_button(page, "Try all 6")
        expect(wait_for_rows(page, "Suggested rules")).to_have_count(3)


def test_without_query_log_learned_pairs_are_listed_once_with_suggest_hint(console, model_store):
    open_view(console, "Review")
    expect(console.locator(".advice")).to_contain_text(f"expander suggest LOG --index {model_store.index}")
    rows = wait_for_rows(console, "Learned substitutes")
    pairs = [
        frozenset(text.replace("↔", "→").strip().split(" → "))
        for text in rows.locator(".term").all_inner_texts()
    ]
    assert len(set(pairs)) == len(pairs)
    assert pairs.index({"sofa", "couch"}) < pairs.index({"usb", "universal serial bus"})
    rows.filter(has_text="sofa ↔ couch").get_by_role("button", name="Block").dblclick()
    expect(get_notice(console)).to_contain_text("“couch” no longer gains sofa")
    assert read_added_rules(model_store) == ["#@block sofa, couch"]
    click_button(console, "Accept universal serial bus for usb")
    expect(get_notice(console)).to_contain_text("Saved usb, universal serial bus")

"""Browser selection, and locators and actions for the console page."""

import os

import pytest
from playwright.sync_api import expect

BROWSER = os.environ.get("EXPANDER_TEST_BROWSER", "chromium")
BROWSER_EXECUTABLES = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
requires_browser = pytest.mark.system(BROWSER_EXECUTABLES[BROWSER][0])


def get_input(page, name):
    return page.locator(f"form:visible input[name={name}]")


def submit_form(page, **values):
    for name, value in values.items():
        get_input(page, name).fill(value)
    page.keyboard.press("Enter")


def open_view(page, view):
    page.get_by_role("link", name=view, exact=True).click()
    expect(page.locator(f"#{view.lower()}-form")).to_be_visible()
    expect(page.locator("#view")).to_have_attribute("aria-busy", "false")


def get_card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def get_group(page, name):
    return page.get_by_role("group", name=name, exact=True)


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click_button(page, name):
    get_button(page, name).click()


def get_notice(page):
    return page.get_by_role("status")


def read_added_rules(model_store):
    """Return the rule lines after the first, which the `model_store` fixture writes."""
    return model_store.rules_path.read_text().splitlines()[1:]

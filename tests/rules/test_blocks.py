"""Blocks and bans together with spelling corrections and curated rules."""

import pytest

from expander.expand.planner import Planner
from expander.rules.matching import Rules
from tests.support.catalogue import BRANDS, generate_catalogue
from tests.support.models import learn_tiny_model


@pytest.fixture(scope="module")
def get_terms(tmp_path_factory):
    model = learn_tiny_model(
        tmp_path_factory.mktemp("model"), generate_catalogue(), keyword_values={"brand.keyword": BRANDS}
    )

    def plan_terms(query, rules):
        plan = Planner(model, name="shop", rules=Rules(rules)).plan(query)
        return {expansion.term for expansion in plan.expansions}

    return plan_terms


@pytest.mark.parametrize(
    ("query", "rule", "expected_term"),
    [("kestrl sofa", "", "kestrel"), ("hal den", "", "halden"), ("hn", "hn, halden", "halden")],
)
def test_value_ban_allows_corrections_and_rules(get_terms, query, rule, expected_term):
    assert expected_term in get_terms(query, f"#@ban-values brand.keyword\n{rule}")


@pytest.mark.parametrize("blocked_word", ["refridgerator", "refrigerator"])
def test_block_matches_the_typed_or_corrected_word(get_terms, blocked_word):
    rules = "refrigerator => fridge\n"
    assert {"refrigerator", "fridge"} <= get_terms("refridgerator", rules)
    terms = get_terms("refridgerator", f"{rules}#@block {blocked_word}, fridge")
    assert terms & {"refrigerator", "fridge"} == {"refrigerator"}


def test_blocked_phrase_leaves_a_rule_for_one_of_its_words(get_terms):
    assert get_terms("bathtub", "bathtub => tub, bath tub\n#@block bathtub, bath tub") == {"tub"}

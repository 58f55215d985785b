"""A masked word is planned as if no document contained it."""

from dataclasses import replace

import pytest

from expander.expand.masking import COMMON_WORD_COUNT
from ingest.learn.budgets import Budgets
from tests.support.planning import create_planner


def test_common_words_are_those_that_every_build_encodes():
    assert Budgets().general_words == COMMON_WORD_COUNT


@pytest.mark.parametrize(("text", "pov"), [("sofa {}", ""), ("{} kettle", ""), ("sofa", "{}"), ("{}", "")])
def test_masked_word_has_the_plan_of_an_unknown_word(shop, text, pov):
    planner = create_planner(shop)

    def describe_plan(word, *masked_words):
        plan = planner.plan(text.format(word), tuple(pov.format(word).split()), frozenset(masked_words))
        return repr(replace(plan, rejections=())).replace("xqzvik", "norvik")

    assert describe_plan("norvik", "norvik") == describe_plan("xqzvik") != describe_plan("norvik")


def test_correction_is_a_corpus_word_and_can_be_masked(shop):
    planner = create_planner(shop)
    assert planner.plan("jakcet").corpus_words == ("jacket",)
    assert not planner.plan("jakcet", (), frozenset({"jackets"})).expansions

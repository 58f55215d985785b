"""Terms that the nearest passages vote for, and the evidence that other learned terms need."""

import random

import pytest

from expander.expand.votes import NO_EVIDENCE_REASON
from tests.support.planning import get_added_terms, plan_query

PRODUCTS = {
    "flash drive": "usb memory keychain pocket tiny gigabytes portable stick cap",
    "hard drive": "sata internal desktop terabytes rpm spinning server bay cache",
    "water filter": "pitcher refrigerator drinking cartridge faucet taste chlorine",
    "lens filter": "camera polarizer glare photos glass ultraviolet thread",
    "queen mattress": "firm foam sleep springs bedroom coils plush",
    "king mattress": "firm foam sleep springs bedroom coils plush",
    "elizabeth portrait": "royal painting frame canvas print monarch gallery",
    "garden hose": "nozzle lawn watering rubber sprinkler reel brass",
}


@pytest.fixture(scope="module")
def model(learn_model):
    rng = random.Random(0)
    documents = [
        {"title": f"The {name} {rng.choice(words.split())}", "text": ", ".join(rng.sample(words.split(), 4))}
        for name, words in PRODUCTS.items()
        for _ in range(40)
    ]
    return learn_model(documents)


def test_lay_phrase_gains_the_documents_phrase(model):
    terms = get_added_terms(model, "photography filter")
    assert "lens filter" in terms
    assert "water filter" not in terms


def test_query_in_the_documents_words_gains_no_voted_term(model):
    assert not [item for item in plan_query(model, "garden hose").expansions if item.origin == "votes"]


@pytest.mark.parametrize(
    ("pov", "expected", "unexpected"),
    [("photography", "lens filter", "water filter"), ("thirst", "water filter", "lens filter")],
)
def test_pov_that_no_document_contains_selects_a_sense(model, pov, expected, unexpected):
    plan = plan_query(model, "filter", pov)
    assert expected in {expansion.term for expansion in plan.expansions}
    words = {item.term for item in plan.expansions} | {word.text for word in plan.topic}
    assert words.isdisjoint([unexpected, *PRODUCTS[unexpected].split()])


def test_neighbor_without_evidence_is_rejected(model):
    plan = plan_query(model, "queen bed")
    assert "elizabeth" not in {expansion.term for expansion in plan.expansions}
    assert {item.term: item.reason for item in plan.rejections}["elizabeth"] == NO_EVIDENCE_REASON

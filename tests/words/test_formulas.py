"""Worked examples of the equations of Nagamatsu and Tanaka, and of the sections of Vyas and Pantel."""

from math import cos, log, radians

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from expander.evaluate.similarity import Selectivity
from expander.similarity.cooccurrence import (
    compute_all_cooccurrence_similarities,
    compute_mic,
    compute_reinforced_probability,
    compute_role_mic,
    compute_shared_probability,
)
from expander.similarity.information_gain import compute_marginal_gain, select_greedily
from expander.similarity.measures import find_similar_words
from expander.similarity.pov import compute_closeness
from tests.support.models import learn_tiny_model


@pytest.fixture(scope="module")
def animal_model(tmp_path_factory):
    """A model with known co-occurrence counts, which are also its triple counts.

    cat: drinks 3, purrs 1. dog: drinks 1, barks 3. cow: drinks 4. hen: purrs 2.
    """
    pairs = ["cat drinks"] * 3 + ["cat purrs", "dog drinks"] + ["dog barks"] * 3 + ["cow drinks"] * 4
    return learn_tiny_model(
        tmp_path_factory.mktemp("pets"), [". ".join([*pairs, "hen purrs", "hen purrs", "hen"])]
    )


def compute_similarity(model, word, other, measure, **options):
    return find_similar_words(model, word, other, measure=measure, **options)[0]["similarity"]


@pytest.mark.parametrize(
    ("word", "other", "depth", "link"),
    [
        ("sofa", "couch", 1, 1),
        ("sofa", "chair", 4 / 5, 1 / 3),  # depths: seat 4, sofa and chair 5; path length 2
        ("sofas", "table", 3 / 4.5, 1 / 4),
        ("mice", "sofa", 1 / 4, 1 / 7),
        ("bass", "trout", 3 / 4, 1 / 3),  # the maximum over both senses of "bass"
        ("bass", "guitar", 3 / 4, 1 / 3),
    ],
)
def test_equations_1_and_2(dictionary_model, word, other, depth, link):
    assert compute_similarity(dictionary_model, word, other, "depth") == approx(depth, abs=1e-4)
    assert compute_similarity(dictionary_model, word, other, "link") == approx(link, abs=1e-4)


def test_equation_3_averages_shared_context_probabilities(animal_model):
    assert compute_shared_probability(np.array([0.5, 0.1]), np.array([0.2, 0.4])) == approx(0.35 + 0.25)
    assert compute_similarity(animal_model, "cat", "dog", "cooccur") == approx((3 / 4 + 1 / 4) / 2)
    assert compute_similarity(animal_model, "cat", "hen", "cooccur") == approx((1 / 4 + 1) / 2)
    assert compute_similarity(animal_model, "dog", "hen", "cooccur") == 0
    similarities = compute_all_cooccurrence_similarities(animal_model, animal_model.get_node("cat"))
    assert similarities[[animal_model.get_node(word) for word in ("cat", "dog", "cow", "hen")]] == approx(
        [1, 0.5, 0.875, 0.625]
    )


def test_equation_5_reinforces_and_renormalizes_a_count():
    probabilities = compute_reinforced_probability(np.array([2, 2, 2]), 10, np.array([2, 0, -1]), alpha=2)
    assert probabilities == approx([8 / 16, 2 / 10, 1 / 9])


def test_equation_6_is_mutual_information_and_zero_without_cooccurrence(animal_model):
    mic = compute_mic(np.array([4, 0]), 8, np.array([5, 5]), 100)
    assert mic == approx([log(10), 0])
    # 14 triples, each counted for both words: "cow" is in 4, "drinks" in 8, and both together in 4.
    assert compute_role_mic(
        animal_model.roles, animal_model.get_node("cow"), np.array([animal_model.get_node("drinks")])
    ) == approx([log(4 * 28 / 32)])


def test_equation_4_with_explicit_and_default_point_of_view(animal_model):
    def compute_expected(mic):
        factor = 1.5**mic
        return (3 * factor / (3 * factor + 1) + factor / (factor + 3)) / 2

    explicit = compute_similarity(animal_model, "cat", "dog", "pov-paper", pov=["cow"], alpha=1.5)
    assert explicit == approx(compute_expected(log(4 * 28 / 32)), abs=1e-4)
    implicit = compute_similarity(animal_model, "cat", "dog", "pov-paper", alpha=1.5)
    assert implicit == approx(
        (compute_expected(log(3 * 28 / 32)) + compute_expected(log(1 * 28 / 32))) / 2, abs=1e-4
    )
    assert compute_similarity(animal_model, "cat", "dog", "pov-paper", alpha=1) == compute_similarity(
        animal_model, "cat", "dog", "cooccur"
    )


@given(st.integers(1, 1000), st.integers(0, 1000), st.floats(0, 10), st.floats(1, 10))
def test_reinforced_probability_is_between_plain_probability_and_one(count, other_count, mic, alpha):
    (probability,) = compute_reinforced_probability(
        np.array([count]), count + other_count, np.array([mic]), alpha
    )
    assert count / (count + other_count) - 1e-9 <= probability <= 1 + 1e-9


def test_marginal_gain_of_sections_4_1_and_4_2():
    gains = compute_marginal_gain(
        np.array([0.25, 0.75]), np.array([[0.5, 0.1], [0.2, 0.0]]), np.array([0.1, 0.2])
    )
    assert gains == approx([0.25 * 0.5 * log(5) + 0.75 * 0.2 * log(2), 0.25 * 0.1 * log(0.5)])


def test_greedy_selection_discounts_overlap():
    overlaps = np.array([[1, 0.9, 0, 0], [0.9, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    selected = select_greedily(np.array([10, 9, 2, -1]), overlaps.__getitem__, 4)
    assert selected == [(0, 10), (2, 2), (1, approx(0.9))]


@given(st.lists(st.integers(-5, 50), max_size=12), st.integers(1, 6))
def test_greedy_selection_without_overlap_is_top_k(gains, count):
    selected = select_greedily(np.array(gains), lambda _: np.zeros(len(gains)), count)
    assert [gain for _, gain in selected] == sorted((gain for gain in gains if gain > 0), reverse=True)[
        :count
    ]


def test_closeness_decreases_with_mutual_rank():
    angles = np.radians([0, 10, 30, 70, 120])
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    # From 0°, two vectors rank before 70° (10°, 30°). From 70°, three rank before 0° (10°, 30°, 120°).
    expected = 1 - (log(1 + 2 / 5) + log(1 + 3 / 5)) / 2 / log(1 + 5 / 5)
    # The bridge is 30°, which is at most 40° from both.
    assert compute_closeness(circle[[0, 0]], circle[[1, 3]], circle) == approx(
        [1, max(expected, cos(radians(40)) ** 2)]
    )


def test_selectivity_counts_ties_as_covered():
    curve = Selectivity(np.arange(1, 11), np.array([0, 1, 2, 2, 3]))
    assert [curve.compute_random_coverage(coverage) for coverage in (0.7, 0.8, 0.9, 0.95)] == [
        0,
        0.2,
        0.6,
        0.8,
    ]

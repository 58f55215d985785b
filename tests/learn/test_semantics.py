"""Passage vectors: the encoding budget, the cache, the regression and the nearest-neighbor index."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from expander.model.serialization import load_model
from ingest.learn.abbreviations import find_abbreviations
from ingest.learn.budgets import Budgets
from ingest.learn.encoder import load_encoder
from ingest.learn.semantics import RIDGE_PENALTY, fit_ridge_regression
from ingest.learn.similar_terms import get_encoder_cache
from tests.support.catalogue import generate_catalogue
from tests.support.encoders import collect_words, use_temporary_cache, write_encoder
from tests.support.models import learn_model_directory, learn_tiny_model

PRODUCTS = generate_catalogue(300)
BUDGETS = Budgets(general_words=500)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """A function that returns a model and the number of passages that this process encoded for it."""
    directory = tmp_path_factory.mktemp("semantics")
    encoder = load_encoder(str(write_encoder(directory / "encoder", collect_words(PRODUCTS))))

    def build_model(documents=PRODUCTS, budgets=BUDGETS, **options):
        passages = []

        def run_network(ids):
            passages.extend(ids if ids.shape[1] > 2 else [])
            return encoder.network(ids)

        recording_encoder = replace(encoder, network=run_network)
        with use_temporary_cache(directory):
            path = learn_model_directory(
                directory, documents, choose_encoder=lambda _: recording_encoder, budgets=budgets, **options
            )
        return load_model(path), len(passages)

    return build_model


def test_rebuild_encodes_only_changed_passages(build):
    model, encoded_count = build()
    assert encoded_count == model.passages.passage_count
    changed = [{**PRODUCTS[0], "title": "Velvet kettle with a spout"}, *PRODUCTS[1:]]
    rebuilt, encoded_count = build(changed, previous=get_encoder_cache(model))
    assert encoded_count == 1
    assert rebuilt.version == build(changed)[0].version


def test_passages_beyond_the_budget_get_vectors_near_their_own_kind(build):
    model, encoded_count = build(budgets=replace(BUDGETS, encoded_tokens=2_000))
    assert 0 < encoded_count < model.passages.passage_count / 3
    kettles = model.passages.postings[model.get_rarest_term("kettle")][0]
    # Encoded passages have the lowest hashes, and so the lowest IDs.
    vector = model.semantics.passage_vectors[kettles[-1]]
    candidates = model.semantics.find_candidate_passages(vector)
    nearest = candidates[np.argsort(-model.semantics.score_passages(candidates, vector))[:5]]
    assert kettles[-1] >= encoded_count
    assert np.isin(nearest, kettles).sum() >= 4


def test_cluster_workers_encode_the_same_passages(build):
    with ThreadPoolExecutor(2) as cluster:
        model, encoded_count = build(executor=cluster, workers=2)
    assert encoded_count == 0
    assert model.version == build()[0].version


@given(st.integers(0, 1_000))
def test_ridge_regression_matches_the_closed_form(seed):
    rng = np.random.default_rng(seed)
    features = rng.random((20, 6)) * (rng.random((20, 6)) < 0.4)
    prior = rng.normal(size=(6, 3))
    targets = 2 * features @ prior + 0.1 * rng.normal(size=(20, 3))
    scaled_prior = prior * (features @ prior * targets).sum() / ((features @ prior) ** 2).sum()
    expected = np.linalg.solve(
        features.T @ features + RIDGE_PENALTY * np.eye(6), features.T @ targets + RIDGE_PENALTY * scaled_prior
    )
    assert fit_ridge_regression(sparse.csr_array(features), targets, prior) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Le contrat à durée déterminée (CDD) est écrit.", ("cdd", "contrat à durée déterminée")),
        ("Le comité social et économique (CSE) se réunit.", ("cse", "comité social et économique")),
        ("Una red de área local (RAL) conecta.", ("ral", "red de área local")),
    ],
)
def test_abbreviations_are_found_in_any_language(text, expected):
    assert list(find_abbreviations([text])) == [expected]


def test_letter_case_and_camel_case_abbreviations_are_learned(tmp_path):
    texts = [
        f"The {name} scales {count} replicas of a workload in Paris over USB."
        for count in ("two", "ten", "many", "some", "all", "idle")
        for name in ("HorizontalPodAutoscaler", "HPA")
    ]
    model = learn_tiny_model(tmp_path, [*PRODUCTS, *texts])
    assert model.get_display_form("usb replicas paris") == "USB replicas Paris"
    assert [row.term for row in model.substitutes.lookup("hpa")] == ["horizontalpodautoscaler"]

import pytest

from ingest.learn.budgets import Budgets
from ingest.learn.encoder import load_encoder
from ingest.learn.encoder_files import ENGLISH
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_tiny_model


@pytest.fixture(scope="package")
def learn_model(tmp_path_factory):
    """A function that learns a model from documents, with the default encoder."""
    encoder = load_encoder(ENGLISH)
    return lambda documents, **options: learn_tiny_model(
        tmp_path_factory.mktemp("model"),
        documents,
        choose_encoder=lambda _: encoder,
        budgets=Budgets(encoded_tokens=20_000),
        **options,
    )


@pytest.fixture(scope="package")
def shop(learn_model):
    """A model of short product documents."""
    return learn_model(generate_catalogue(), keyword_values={"brand": ["norvik", "halden"]})


@pytest.fixture(scope="package")
def articles(learn_model):
    """A model of documents that are long enough for pseudo-relevance feedback."""
    return learn_model(generate_catalogue(1400, reviews=8))

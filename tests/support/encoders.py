"""A tiny encoder in a directory, with a vocabulary that the test chooses."""

from contextlib import contextmanager
from unittest.mock import patch

import msgspec
import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from expander.analysis.tokenizer import tokenize
from ingest.learn.budgets import Budgets
from ingest.learn.encoder import MAX_TOKENS, load_encoder
from tests.support.models import learn_model_directory

WIDTH, HEADS = 128, 4
LINEAR = ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense")


def write_encoder(directory, words, similar_groups=(), layers=0):
    """Each string in `similar_groups` lists words with nearly equal vectors. Others are unrelated."""
    rng = np.random.default_rng(0)
    vocabulary = ["[UNK]", *sorted({*words, *" ".join(similar_groups).split()})]
    vectors = rng.normal(size=(len(vocabulary), WIDTH))
    for group in similar_groups:
        rows = [vocabulary.index(word) for word in group.split()]
        vectors[rows] = rng.normal(size=WIDTH) + 0.35 * vectors[rows]
    weights = {
        "embeddings.word_embeddings.weight": vectors,
        "embeddings.position_embeddings.weight": rng.normal(size=(MAX_TOKENS, WIDTH)) * bool(layers),
        "embeddings.token_type_embeddings.weight": rng.normal(size=(2, WIDTH)) * bool(layers),
        "embeddings.LayerNorm.weight": np.ones(WIDTH),
        "embeddings.LayerNorm.bias": np.zeros(WIDTH),
    }
    for layer in (f"encoder.layer.{number}" for number in range(layers)):
        for name in (*LINEAR, "intermediate.dense", "output.dense"):
            weights[f"{layer}.{name}.weight"] = rng.normal(size=(WIDTH, WIDTH)) / WIDTH**0.5
            weights[f"{layer}.{name}.bias"] = rng.normal(size=WIDTH)
        for name in ("attention.output", "output"):
            weights[f"{layer}.{name}.LayerNorm.weight"] = rng.uniform(0.5, 1.5, WIDTH)
            weights[f"{layer}.{name}.LayerNorm.bias"] = rng.normal(size=WIDTH)
    directory.mkdir(parents=True)
    save_file(
        {name: weight.astype(np.float32) for name, weight in weights.items()}, directory / "model.safetensors"
    )
    config = {"num_hidden_layers": layers, "num_attention_heads": HEADS, "layer_norm_eps": 1e-12}
    (directory / "config.json").write_bytes(msgspec.json.encode({"model_type": "bert", **config}))
    numbers = {word: number for number, word in enumerate(vocabulary)}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": numbers, "unk_token": "[UNK]"},
    }
    Tokenizer.from_str(msgspec.json.encode(tokenizer).decode()).save(str(directory / "tokenizer.json"))
    return directory


def collect_words(documents):
    texts = (
        document if isinstance(document, str) else f"{document.get('title', '')} {document.get('text', '')}"
        for document in documents
    )
    return {token for text in texts for token in tokenize(text)}


@contextmanager
def use_temporary_cache(directory):
    """Redirect the user's cache, where builds store the vectors of a language's words."""
    with patch("platformdirs.user_cache_path", lambda _name: directory / "cache"):
        yield


def learn_with_encoder(directory, documents, similar_groups, **options):
    encoder = load_encoder(
        str(write_encoder(directory / "encoder", collect_words(documents), similar_groups))
    )
    options = {
        "choose_encoder": lambda _language: encoder,
        "budgets": Budgets(general_words=12_000),
    } | options
    with use_temporary_cache(directory):
        return learn_model_directory(directory, documents, **options)

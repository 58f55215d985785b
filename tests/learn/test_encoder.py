"""Loading and running an encoder, and what a build does without one."""

import hashlib
import math
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file

from expander.errors import ExpanderError
from expander.model.arrays import normalize_vectors
from ingest.learn.bert import Bert
from ingest.learn.encoder import get_default_encoder, load_encoder
from ingest.learn.encoder_files import ENGLISH, MULTILINGUAL, PINS, EncoderUnavailableError, Pin
from tests.support.building import BuildEnvironment
from tests.support.catalogue import generate_catalogue
from tests.support.encoders import HEADS, LINEAR, WIDTH, collect_words, use_temporary_cache, write_encoder

REVISION = "1" * 40
PRODUCTS = generate_catalogue(150)


@pytest.fixture
def directory(tmp_path):
    return write_encoder(tmp_path / "encoder", collect_words(PRODUCTS), ["sofa couch"])


@pytest.fixture
def hub(directory, tmp_path, monkeypatch):
    """Serve `directory` as the pinned default encoder on a mock Hub, and yield the requested paths."""
    requested_paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if "/resolve/" not in self.path:
                self.send_error(404)
                return b""
            requested_paths.append(self.path)
            if not (path := directory / self.path.split("/", 5)[5]).exists():
                self.send_response(404)
                self.send_header("X-Error-Code", "EntryNotFound")
                self.end_headers()
                return b""
            content = path.read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    digests = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in directory.iterdir()}
    monkeypatch.setitem(PINS, ENGLISH, Pin(REVISION, digests))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, use_temporary_cache(tmp_path):
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield requested_paths
        server.shutdown()


@pytest.fixture
def go_offline(hub, tmp_path, monkeypatch):
    def set_offline():
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))

    return set_offline


def compute_cosine(encoder, word, other):
    return float(np.prod(normalize_vectors(encoder.encode([word, other]).astype(float)), axis=0).sum())


def test_a_directory_is_an_encoder_and_texts_keep_their_order(directory):
    encoder = load_encoder(str(directory))
    assert compute_cosine(encoder, "sofa", "couch") > 0.8 > 0.3 > compute_cosine(encoder, "sofa", "lamp")
    texts = ["red oak table", "sofa", "red lamp", "mug"]
    assert encoder.encode(texts).tolist() == [encoder.encode([text])[0].tolist() for text in texts]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.safetensors", None, "has no onnx/model_quantized.onnx or"),
        ("model.safetensors", "cut off", "cannot run the encoder"),
        ("model.onnx", "cut off", "cannot run the encoder"),
        ("config.json", '{"model_type": "t5"}', "export it to ONNX"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "a Dense module"),
        ("1_Pooling/config.json", '{"pooling_mode_lasttoken": true}', "pooling mode 'lasttoken'"),
        ("1_Pooling/config.json", '{"pooling_mode": ["cls", "mean"]}', "pooling mode 'cls.mean'"),
    ],
)
def test_a_damaged_directory_is_refused_with_the_cause(directory, file, content, cause):
    (directory / "1_Pooling").mkdir()
    (directory / file).write_text(content) if content else (directory / file).unlink()
    with pytest.raises(ExpanderError, match=cause):
        load_encoder(str(directory))


def test_a_mistyped_directory_is_not_sought_on_the_hub(hub, tmp_path):
    with pytest.raises(ExpanderError, match="neither a directory nor"):
        load_encoder(str(tmp_path / "absent"))
    assert not hub


def test_the_pinned_revision_is_downloaded_once(hub, directory):
    assert load_encoder(ENGLISH).digest == load_encoder(str(directory)).digest
    assert hub
    assert all(REVISION in path for path in hub)
    hub.clear()
    load_encoder(ENGLISH)
    assert not hub


def test_download_succeeds_with_a_timeout_beyond_the_socket_limit(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert load_encoder(ENGLISH).encode(["sofa"]).shape[0] == 1


def test_a_file_that_differs_from_its_pin_is_refused(hub, directory):
    (directory / "config.json").write_text("{}")
    with pytest.raises(ExpanderError, match=r"config\.json does not match its pinned checksum"):
        load_encoder(ENGLISH)


def test_the_real_encoder_knows_synonyms():
    try:
        encoder = load_encoder(ENGLISH)
    except EncoderUnavailableError as error:
        pytest.skip(str(error))
    assert (
        compute_cosine(encoder, "fridge", "refrigerator")
        > 0.8
        > 0.5
        > compute_cosine(encoder, "fridge", "lawyer")
    )


def test_a_vector_does_not_depend_on_its_batch(tmp_path):
    words = sorted(collect_words(PRODUCTS))
    for name in (ENGLISH, str(write_encoder(tmp_path / "bert", words, layers=2))):
        encoder = load_encoder(name)
        assert encoder.encode(words).tolist() == [encoder.encode([word])[0].tolist() for word in words]


def test_progress_counts_every_text(directory):
    counts = []
    load_encoder(str(directory)).encode(["sofa"] * 1000 + ["red lamp"], counts.append)
    assert len(counts) > 2
    assert sum(counts) == 1001


def test_a_cached_named_encoder_loads_offline(hub, monkeypatch):
    digest = load_encoder("owner/model").digest
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_encoder("owner/model").digest == digest


@pytest.mark.parametrize("config", [{"pooling_mode_cls_token": True}, {"pooling_mode": "cls"}])
def test_declared_pooling_is_used(directory, config):
    mean = load_encoder(str(directory))
    (directory / "1_Pooling").mkdir()
    (directory / "1_Pooling/config.json").write_bytes(msgspec.json.encode(config))
    first_token = load_encoder(str(directory))
    assert first_token.encode(["red lamp"]).tolist() == mean.encode(["red"]).tolist()
    assert first_token.digest != mean.digest


def test_declared_prompts_are_used(directory):
    expected = load_encoder(str(directory)).encode(["red lamp", "oak lamp"]).tolist()
    config = {"prompts": {"query": "red ", "passage": "oak "}}
    (directory / "config_sentence_transformers.json").write_bytes(msgspec.json.encode(config))
    encoder = load_encoder(str(directory))
    assert [encoder.encode(["lamp"], documents=flag)[0].tolist() for flag in (False, True)] == expected


def test_encoding_writes_no_telemetry(directory, tmp_path):
    (home := tmp_path / "home").mkdir()
    script = f"from ingest.learn.encoder import load_encoder; load_encoder({str(directory)!r})"
    environment = {"HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not list(home.rglob("*"))


def test_other_languages_get_the_multilingual_encoder():
    assert [get_default_encoder(code) for code in ("en", "de", "")] == [ENGLISH, MULTILINGUAL, MULTILINGUAL]


def run_reference_bert(weights, ids, layers):
    """Encode one text in floating point, one attention head at a time."""

    def apply_linear(states, name):
        return states @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_layer_norm(states, name):
        scores = (states - states.mean(axis=1, keepdims=True)) / states.std(axis=1, keepdims=True)
        return scores * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "position": range(len(ids)), "token_type": [0] * len(ids)}
    states = sum(
        weights[f"embeddings.{name}_embeddings.weight"][list(indices)] for name, indices in rows.items()
    )
    states = apply_layer_norm(states, "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(layers)):
        heads = []
        parts = (np.hsplit(apply_linear(states, f"{layer}.{name}"), HEADS) for name in LINEAR[:3])
        for queries, keys, values in zip(*parts, strict=True):
            attention = np.exp(queries @ keys.T / math.sqrt(WIDTH / HEADS))
            heads.append(attention / attention.sum(axis=1, keepdims=True) @ values)
        attended = apply_linear(np.hstack(heads), f"{layer}.attention.output.dense")
        states = apply_layer_norm(states + attended, f"{layer}.attention.output")
        inner = apply_linear(states, f"{layer}.intermediate.dense")
        inner = inner * (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        states = apply_layer_norm(states + apply_linear(inner, f"{layer}.output.dense"), f"{layer}.output")
    return states


def test_bert_follows_the_paper(tmp_path):
    directory = write_encoder(tmp_path / "bert", "abcdef", layers=2)
    texts = [[1, 2, 3], [6, 6, 4]]
    expected = [run_reference_bert(load_file(directory / "model.safetensors"), ids, 2) for ids in texts]
    actual = Bert(directory / "model.safetensors", directory / "config.json")(np.array(texts))
    # The weights have 7 bits and the activations 8.
    assert np.abs(actual - np.array(expected)).mean() < 0.02


@pytest.fixture
def site(engine, engine_url, index, tmp_path):
    return BuildEnvironment(engine, engine_url, index, tmp_path)


def test_a_first_build_offline_goes_on_and_says_so(site, go_offline):
    go_offline()
    result = site.run_cli("build", site.write_file(PRODUCTS), "--encoder", "")
    assert result.exit_code == 0
    assert "This model has no similar terms" in result.stderr
    assert site.model_store.load_model().similar_terms is None


def test_a_rebuild_offline_keeps_the_model_unless_told_to_go_without(site, go_offline):
    site.build(PRODUCTS, encoder="")
    assert ENGLISH in site.run_cli("info").stdout
    serving = site.get_serving_state()
    go_offline()
    with pytest.raises(ExpanderError, match="has similar terms, so it stays"):
        site.build(encoder=None)
    assert site.get_serving_state() == serving
    site.build(encoder="none")
    assert site.model_store.load_model().similar_terms is None


def test_encoder_none_downloads_nothing_and_is_remembered(site, hub):
    site.build(PRODUCTS, encoder="none")
    site.build(encoder=None)
    assert site.model_store.load_model().similar_terms is None
    assert not hub


def test_the_next_build_encodes_the_words_of_the_kept_queries(site, tmp_path):
    directory = write_encoder(tmp_path / "custom", collect_words(PRODUCTS), ["lamp glimmerstick"])
    site.model_store.save_query_counts({"brass glimmerstick": 3})
    with use_temporary_cache(tmp_path):
        site.build(PRODUCTS, encoder=str(directory))
    model = site.model_store.load_model()
    assert model.lexicon.words[model.similar_terms.get_neighbors("glimmerstick")[0].word] == "lamp"

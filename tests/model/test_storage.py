import hashlib
import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from expander.errors import ExpanderError, ModelError, NoModelError
from expander.model.serialization import load_model, save_model
from expander.model.store import MAX_RETAINED_VERSIONS, Shelf, list_model_stores
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_tiny_model


@pytest.fixture(scope="module")
def save_test_model(tmp_path_factory):
    model = learn_tiny_model(tmp_path_factory.mktemp("learned"), generate_catalogue(30))

    def save_test_model(model_directory, built_at=0):
        save_model(model_directory, replace(model, metadata=replace(model.metadata, built_at=built_at)))
        return model_directory

    save_test_model.vectors = model.vectors.rows
    return save_test_model


def test_loaded_arrays_are_memory_mapped_and_read_only(tmp_path, save_test_model):
    vectors = load_model(save_test_model(tmp_path / "model")).vectors.rows
    assert vectors.tolist() == save_test_model.vectors.tolist()
    assert isinstance(vectors.base, np.memmap)
    assert not vectors.flags.writeable


@pytest.mark.parametrize(
    ("file_name", "corrupt"),
    [
        ("vectors.rows.npy", lambda content: content[:-8]),
        ("vectors.rows.npy", lambda content: content[:-1] + b"\x01"),
        ("vectors.rows.npy", lambda _: b""),
        ("manifest.json", lambda content: content[:20]),
        ("manifest.json", lambda content: content.replace(b'"built_at": 0', b'"built_at": 1')),
    ],
)
def test_corrupt_file_raises_model_error(tmp_path, save_test_model, file_name, corrupt):
    path = save_test_model(tmp_path / "model") / file_name
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ModelError, match="damaged"):
        load_model(path.parent)


def test_newer_format_is_rejected_with_its_number(tmp_path, save_test_model):
    manifest_path = save_test_model(tmp_path / "model") / "manifest.json"
    manifest_path.write_bytes(
        msgspec.json.encode(msgspec.json.decode(manifest_path.read_bytes()) | {"format": 99})
    )
    with pytest.raises(ModelError, match="format 99"):
        load_model(manifest_path.parent)


@pytest.mark.parametrize("spelling", ["1e+16", "1e16"])
def test_digest_covers_floats_as_spelled_in_the_manifest(tmp_path, save_test_model, spelling):
    """orjson, which earlier releases used, writes `1e+16` where msgspec writes `1e16`."""
    manifest_path = save_test_model(tmp_path / "model", built_at=1e16) / "manifest.json"
    manifest = json.loads(manifest_path.read_bytes())

    def encode_json(value):
        text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert '"built_at":1e+16' in text
        return text.replace('"built_at":1e+16', f'"built_at":{spelling}').encode()

    content = {key: manifest[key] for key in ("model", "checksums")}
    digest = hashlib.sha256(encode_json(content)).hexdigest()[:8]
    manifest_path.write_bytes(encode_json(manifest | {"version": digest}))
    model = load_model(manifest_path.parent)
    assert (model.version, model.metadata.built_at) == (digest, 1e16)


def test_only_newest_versions_are_retained(tmp_path, save_test_model, models):
    model_store = Shelf(models, "shop")
    versions = [
        model_store.publish_model(save_test_model(tmp_path / str(built_at), built_at))
        for built_at in range(5)
    ]
    assert model_store.read_state().versions == versions[::-1][:MAX_RETAINED_VERSIONS]
    is_retained = [model_store.get_version_path(version).exists() for version in versions]
    assert is_retained == [False, False, True, True, True]


def test_index_name_is_not_used_as_a_path(tmp_path, save_test_model, models):
    model_store = Shelf(models, "../elsewhere")
    model_store.publish_model(save_test_model(tmp_path / "model"))
    assert [listed_store.index for listed_store in list_model_stores(models)] == ["../elsewhere"]
    assert [path.name for path in tmp_path.iterdir()] == ["models"]


def test_missing_model_error_suggests_the_build_command(models):
    with pytest.raises(NoModelError, match="expander build --index shop"):
        Shelf(models, "shop").load_model()


def test_concurrent_build_of_an_index_is_rejected(models):
    with Shelf(models, "shop").lock_for_build(), pytest.raises(ExpanderError, match="another build"):
        Shelf(models, "shop").lock_for_build().__enter__()

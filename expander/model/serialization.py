"""Saves and loads a model directory: one `.npy` file per array, and a JSON manifest. Nothing is pickled.

The manifest holds the format version, the checksum of each array, and every value that is not an array.
"""

import hashlib
import os
import zlib
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from expander import codec
from expander.errors import ModelError
from expander.model.arrays import Array
from expander.model.migration import migrate_format_1, migrate_format_2
from expander.model.schema import Model

FORMAT_VERSION = 4
MANIFEST_FILE_NAME = "manifest.json"
# The digest covers each float as it is spelled in the file, because JSON encoders differ: 1e16 or 1e+16.
_RAW_FLOAT_DECODER = msgspec.json.Decoder(float_hook=msgspec.Raw)


def save_model(model_directory: Path, model: Model) -> None:
    """Create `model_directory`, write `model` to it, and flush the files to disk."""
    checksums = {}

    def serialize_value(value: Any, name: str) -> Any:
        """Return the manifest entry for `value`. An array is written to `<name>.npy`; its entry is `name`."""
        if isinstance(value, frozenset):
            return sorted(value)
        if isinstance(value, dict):
            return {key: serialize_value(item, f"{name}.{key}") for key, item in value.items()}
        if is_dataclass(value):
            return serialize_value({field.name: getattr(value, field.name) for field in fields(value)}, name)
        if not isinstance(value, np.ndarray):
            return msgspec.to_builtins(value)
        array, name = np.ascontiguousarray(value), name.removeprefix(".")
        with (model_directory / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
            file.write(array.data)  # unlike `np.save`, this reports the errno of a failed write
        checksums[name] = zlib.crc32(array.data)
        return name

    model_directory.mkdir()
    content = {"model": serialize_value(model, ""), "checksums": checksums}
    manifest = {"format": FORMAT_VERSION, "version": _compute_digest(content), **content}
    (model_directory / MANIFEST_FILE_NAME).write_bytes(codec.dumps(manifest, pretty=True))
    for path in model_directory.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def load_model(model_directory: Path, *, verify: bool = True) -> Model:
    """Memory-map a model. A truncated file raises `ModelError`; with `verify`, so does a corrupt array."""

    def map_array(file_name: str) -> tuple[Array, int | None]:
        # Indexing an `np.memmap` costs several microseconds more than indexing a plain view of it.
        array = np.asarray(np.load(model_directory / file_name, mmap_mode="r", allow_pickle=False))
        return array, zlib.crc32(array.data) if verify else None

    return read_model(
        model_directory, lambda file_name: (model_directory / file_name).read_bytes(), map_array
    )


def read_model(
    model_directory: Path,
    read_file: Callable[[str], bytes],
    map_array: Callable[[str], tuple[Array, int | None]],
) -> Model:
    """Validate a model's files, migrate an older format in memory, and return the model.

    `read_file` and `map_array` take a file name. `map_array` returns the array and its checksum, or None in
    place of the checksum to skip that check. `model_directory` is used only in error messages.
    """

    def load_array(name: str) -> Array:
        array, checksum = map_array(f"{name}.npy")
        if checksum not in (None, manifest["checksums"][name]):
            raise ValueError(f"checksum mismatch in {name}.npy")
        return array

    try:
        manifest_bytes = read_file(MANIFEST_FILE_NAME)
        manifest = msgspec.json.decode(manifest_bytes)
        format_version, version = manifest["format"], manifest["version"]
        if format_version not in range(1, FORMAT_VERSION + 1):
            raise ModelError(
                f"the model in {model_directory} has format {format_version}, "
                f"but this release supports formats 1 to {FORMAT_VERSION}"
            )
        if version != _compute_digest(_RAW_FLOAT_DECODER.decode(manifest_bytes)):
            raise ValueError(f"checksum mismatch in {MANIFEST_FILE_NAME}")
        model_data = migrate_format_1(manifest) if format_version == 1 else manifest["model"]
        if format_version <= 2:  # Format 4 only adds optional fields to format 3.
            migrate_format_2(model_data, load_array)
        model = msgspec.convert(
            model_data,
            Model,
            dec_hook=lambda _, value: load_array(value) if isinstance(value, str) else value,
        )
    except (OSError, ValueError, EOFError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(
            f"the model in {model_directory} is damaged ({error}): build it again, or roll back"
        ) from error
    model.version = version
    return model


def _compute_digest(manifest: Mapping[str, Any]) -> str:
    """Return the model version: a hash of `manifest` without its `format` and `version` keys."""
    content = {key: value for key, value in manifest.items() if key not in ("format", "version")}
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:8]

"""Bundles: a model directory copied into a single file, which a busy process can load quickly.

After each system call, the loading thread waits for the GIL behind every search in progress. Copying,
checksumming and mapping sixty files that way takes seconds, so a subprocess does the copy and the checksums.

Layout: the directory's files, a JSON table of their byte ranges and checksums, and the table's length.
"""

import io
import math
import mmap
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from expander.errors import ModelError
from expander.model import bundler
from expander.model.arrays import Array
from expander.model.schema import Model
from expander.model.serialization import read_model

_MAX_NPY_HEADER_BYTES = 4096


def write_bundle(model_directory: Path, bundle_path: Path) -> None:
    """Bundle `model_directory` in a subprocess. Raises `OSError` on failure."""
    command = [sys.executable, "-I", "-S", bundler.__file__, str(model_directory), str(bundle_path)]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if result.returncode:
        raise OSError(result.stderr.strip() or f"the bundler exited with status {result.returncode}")


def load_bundle(bundle_path: Path, *, source_directory: Path) -> Model:
    """Memory-map a bundle. Error messages name `source_directory`, from which it was made."""
    with bundle_path.open("rb", buffering=0) as file:
        return _map_bundle(file.fileno(), source_directory)


def load_private_copy(model_directory: Path) -> Model:
    """Load a model from an anonymous temporary bundle, so that changes to `model_directory` cannot affect it.

    The copy is made in this process, because `sys.executable` need not be Python in an embedding server.
    """
    try:
        with tempfile.TemporaryFile() as file:
            bundler.bundle_directory(model_directory, file)
            return _map_bundle(file.fileno(), model_directory)
    except OSError as error:
        raise ModelError(f"cannot copy the model in {model_directory}: {error}") from error


def _map_bundle(file_descriptor: int, source_directory: Path) -> Model:
    # MAP_POPULATE (Linux only) saves the first few thousand searches from page faults.
    flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
    content = memoryview(mmap.mmap(file_descriptor, 0, flags, mmap.PROT_READ))
    table_end = len(content) - bundler.TABLE_LENGTH_BYTES
    table = msgspec.json.decode(content[table_end - int.from_bytes(content[table_end:]) : table_end])

    def get_file_view(file_name: str) -> memoryview:
        return content[slice(*table["places"][file_name])]

    def map_array(file_name: str) -> tuple[Array, int]:
        return _parse_npy(get_file_view(file_name)), table["checksums"][file_name]

    return read_model(source_directory, lambda file_name: bytes(get_file_view(file_name)), map_array)


def _parse_npy(npy_content: memoryview) -> Array:
    """Return the array in the content of a `.npy` file, without copying it."""
    header = io.BytesIO(npy_content[:_MAX_NPY_HEADER_BYTES])
    np.lib.format.read_magic(header)
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    array = np.frombuffer(npy_content, dtype, math.prod(shape), header.tell())
    if header.tell() + array.nbytes != len(npy_content):
        raise ValueError(f"the shape {shape} in a .npy header does not match the size of the file")
    return array.reshape(shape)

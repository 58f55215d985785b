"""`python bundler.py MODEL_DIRECTORY BUNDLE_PATH` writes a bundle (see `bundle.py`).

This script imports only the standard library, so it starts in milliseconds.
"""

import json
import sys
import zlib
from io import BufferedIOBase
from pathlib import Path

TABLE_LENGTH_BYTES = 8
# `.npy` aligns its data to 64 bytes. Aligning each file in the bundle preserves that.
_ALIGNMENT_BYTES = 64
_CHUNK_BYTES = 1 << 20
# The last two bytes of this prefix give the length of the `.npy` header that follows it.
_NPY_PREFIX_BYTES = 10


def bundle_directory(model_directory: Path, output: BufferedIOBase) -> None:
    """Write the bundle to `output`. The checksum of a `.npy` file covers its data but not its header."""
    byte_ranges, checksums = {}, {}
    for path in filter(Path.is_file, model_directory.iterdir()):
        output.write(bytes(-output.tell() % _ALIGNMENT_BYTES))
        start, checksum = output.tell(), 0
        with path.open("rb") as source:
            if path.suffix == ".npy":
                prefix = source.read(_NPY_PREFIX_BYTES)
                output.write(prefix + source.read(int.from_bytes(prefix[-2:], "little")))
            while chunk := source.read(_CHUNK_BYTES):
                output.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
        byte_ranges[path.name], checksums[path.name] = (start, output.tell()), checksum
    table = json.dumps({"places": byte_ranges, "checksums": checksums}).encode()
    output.write(table + len(table).to_bytes(TABLE_LENGTH_BYTES))
    output.flush()


if __name__ == "__main__":
    try:
        with Path(sys.argv[2]).open("wb") as file:
            bundle_directory(Path(sys.argv[1]), file)
    except OSError as error:
        sys.exit(str(error))

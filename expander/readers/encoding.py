"""Encoding detection and decoding: UTF-8, UTF-16 with a byte order mark, and Windows code pages."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from typing import IO

from expander.errors import ExpanderError

_CODE_PAGES = [*(f"cp{page}" for page in (932, 949, *range(1250, 1257))), "gb18030", "big5"]
# Confidence multipliers. Windows-1252 is by far the most common code page. Without its multiplier, a single
# "Café" in a table of numbers is detected as Greek.
_ENCODING_PRIORS = {"Windows-1252": 3}
_SAMPLE_LINE_COUNT = 20
_SAMPLE_BYTES = 32_768

type BinaryOpener = Callable[[], AbstractContextManager[IO[bytes]]]


def detect_encoding(file: IO[bytes]) -> str:
    """Return the codec name of `file`, detected from its first non-ASCII lines, however late they occur."""
    import chardet

    lines = iter(partial(file.readline, 2 * _SAMPLE_BYTES), b"")
    sample = b"".join(islice((line for line in lines if not line.isascii()), _SAMPLE_LINE_COUNT))
    encodings = ["utf-8", "utf-8-sig", "utf-16", *_CODE_PAGES]
    results = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=_SAMPLE_BYTES, include_encodings=encodings
    )
    best_result = max(
        results, key=lambda result: result["confidence"] * _ENCODING_PRIORS.get(result["encoding"] or "", 1)
    )
    return codecs.lookup(best_result["encoding"] or "utf-8").name


@contextmanager
def open_decoded(opener: BinaryOpener, name: str, encoding: str, *, error_hint: str) -> Iterator[IO[str]]:
    """Yield the stream from `opener` as text, with universal newlines and without a byte order mark.

    A decoding failure raises `ExpanderError` with the file `name`, the line number and `error_hint`.
    `opener` is called a second time to find that line.
    """
    try:
        with (
            opener() as file,
            io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding) as text_file,
        ):
            yield text_file
    except UnicodeError as error:
        with opener() as file:
            line_number = _find_undecodable_line(file, encoding)
        raise ExpanderError(
            f"{name}, line {line_number}: the text is not {encoding}. {error_hint}"
        ) from error


def decode_text(content: bytes, name: str) -> str:
    """Decode `content` with its detected encoding. `name` is the file name for error messages."""
    opener = partial(io.BytesIO, content)
    with open_decoded(opener, name, detect_encoding(opener()), error_hint="Save the file as UTF-8") as file:
        return file.read()


def _find_undecodable_line(file: IO[bytes], encoding: str) -> int:
    try:
        with io.TextIOWrapper(file, encoding, errors="replace") as lines:
            return next((line_number for line_number, line in enumerate(lines, 1) if "\ufffd" in line), 1)
    except UnicodeError:  # UTF-16 without a byte order mark
        return 1

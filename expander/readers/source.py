"""An input file, the options for reading it, and the records that document readers yield."""

import codecs
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from expander.errors import ExpanderError
from expander.readers.encoding import detect_encoding, open_decoded


@dataclass(frozen=True, slots=True)
class Record:
    # The file name and line number, for messages.
    location: str
    fields: dict[str, Any]
    # An id from outside `fields`: the `_id` of a bulk action, or the path of a page.
    id: object = None
    routing: str | None = None


# Each call yields the same records again.
type Reader = Callable[[], Iterator[Record]]
# Shows the user a message that is not an error.
type Reporter = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Dialect:
    """Reading options. An option that is None is detected from the file."""

    format: str | None = None
    encoding: str | None = None
    # The decimal separator of numbers in a table.
    decimal: str | None = None
    # The `strptime` format of dates in a table.
    date_format: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Source:
    path: Path
    # The name in messages. It differs from `path` for standard input, which is copied to a temporary file.
    name: str
    dialect: Dialect = field(default_factory=Dialect)
    # The mapping type of each field that the target index already has.
    field_types: Mapping[str, str] = field(default_factory=dict)
    id_field: str | None = None

    @contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed content. An I/O or decompression failure raises `ExpanderError`."""
        import lzma
        import zlib
        from compression import zstd

        from isal import isal_zlib
        from xopen import xopen

        decompression_errors: tuple[Any, ...] = (lzma.LZMAError, zlib.error, isal_zlib.error, zstd.ZstdError)
        try:
            with self.path.open("rb") as raw_file, xopen(raw_file, "rb", threads=0) as file:
                yield file
        except (OSError, EOFError, *decompression_errors) as error:
            raise ExpanderError(f"cannot read {self.name}: {error}") from error

    @cached_property
    def encoding(self) -> str:
        if self.dialect.encoding:
            return codecs.lookup(self.dialect.encoding).name
        with self.open_binary() as file:
            return detect_encoding(file)

    def open_text(self) -> AbstractContextManager[IO[str]]:
        error_hint = "Correct that line, or set the file's encoding with --encoding, such as cp1252"
        return open_decoded(self.open_binary, self.name, self.encoding, error_hint=error_hint)

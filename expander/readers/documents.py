"""Entry points for reading documents: resolve paths, detect formats and create one reader per file."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple

from expander.errors import ExpanderError
from expander.readers.delimited import create_csv_reader
from expander.readers.json_files import read_json, read_json_lines
from expander.readers.pages import read_page
from expander.readers.parquet import read_parquet
from expander.readers.source import Dialect, Reader, Reporter, Source
from expander.readers.workbooks import WORKBOOK_MAGIC_BYTES, create_workbook_reader

_COMPRESSION_SUFFIXES = {".gz", ".xz", ".bz2", ".zst"}
_SUFFIXES_BY_FORMAT = {
    "json": ".json",
    "jsonl": ".jsonl .ndjson",
    "csv": ".csv .tsv .tab",
    "xlsx": ".xlsx .xlsm .xls .ods",
    "parquet": ".parquet",
    "text": ".txt .text .rst",
    "markdown": ".md .markdown",
    "html": ".html .htm",
}
_FORMAT_BY_SUFFIX = {
    suffix: file_format
    for file_format, suffixes in _SUFFIXES_BY_FORMAT.items()
    for suffix in suffixes.split()
}
_FORMAT_BY_MAGIC_BYTES = {b"PAR1": "parquet", **dict.fromkeys(WORKBOOK_MAGIC_BYTES, "xlsx")}
_PAGE_FORMATS = {"text", "markdown", "html"}
_RECORD_READERS = {"json": read_json, "jsonl": read_json_lines, "parquet": read_parquet}
_FORMAT_SAMPLE_LENGTH = 4096


class _InputFile(NamedTuple):
    source: Source
    format: str
    # Relative to the input directory, without a compression suffix. A page has it as its document id.
    relative_path: str


def open_sources(paths: Sequence[Path | str], scratch_directory: Path, dialect: Dialect) -> list[Source]:
    """Return a source for each of `paths`.

    Standard input ("-") and pipes are copied to `scratch_directory`, because a build makes several passes.
    """
    sources = []
    for argument in paths:
        path, name = Path(argument), str(argument)
        if name != "-" and not path.exists():
            raise ExpanderError(f"{name}: no such file or directory")
        if name == "-" or not (path.is_file() or path.is_dir()):
            with (
                nullcontext(sys.stdin.buffer) if name == "-" else path.open("rb") as stream,
                tempfile.NamedTemporaryFile(dir=scratch_directory, delete=False) as copy,
            ):
                shutil.copyfileobj(stream, copy)
            path, name = Path(copy.name), "standard input" if name == "-" else name
        sources.append(Source(path, name, dialect))
    return sources


def create_readers(sources: Sequence[Source], report: Reporter) -> list[Reader]:
    """Return one reader for each file in `sources`. Directories are searched recursively."""
    readers: list[Reader] = []
    page_sources: dict[str, Source] = {}
    first_name_by_code_page: dict[str, str] = {}
    for source, file_format, relative_path in _iter_input_files(sources, report):
        is_text = file_format not in _FORMAT_BY_MAGIC_BYTES.values()
        if is_text and not source.dialect.encoding and "utf" not in source.encoding:
            first_name_by_code_page.setdefault(source.encoding, source.name)
        if file_format in _PAGE_FORMATS:
            first_source = page_sources.setdefault(relative_path, source)
            if not first_source.path.samefile(source.path):
                raise ExpanderError(
                    f"{first_source.name} and {source.name} would both have the id {relative_path!r}: "
                    "pass their common parent directory instead"
                )
            readers.append(partial(read_page, source, file_format, relative_path))
        elif file_format in _RECORD_READERS:
            readers.append(partial(_RECORD_READERS[file_format], source))
        elif file_format == "csv":
            readers.append(create_csv_reader(source, report))
        else:
            readers.append(create_workbook_reader(source, report))
    for code_page, name in first_name_by_code_page.items():
        report(f"{name} is read as {code_page}. If it uses another code page, pass --encoding.")
    return readers


def _iter_input_files(sources: Sequence[Source], report: Reporter) -> Iterator[_InputFile]:
    for source in sources:
        if source.path.is_dir():
            yield from _iter_directory_files(source, report)
        else:
            suffix_format, relative_path = _parse_file_name(PurePath(PurePath(source.name).name))
            file_format = source.dialect.format or suffix_format or _detect_format(source)
            yield _InputFile(source, file_format, relative_path)


def _iter_directory_files(directory: Source, report: Reporter) -> Iterator[_InputFile]:
    """Yield the pages in `directory`, or its data files if it has no pages.

    Pages take precedence because a data file among them, such as `package.json`, is not a document.
    """
    root = directory.path
    files = [
        _InputFile(replace(directory, path=path, name=str(path)), *_parse_file_name(path.relative_to(root)))
        for path in sorted(root.rglob("*"))
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(root).parts)
    ]
    if directory.dialect.format:
        formats = {directory.dialect.format}
    else:
        formats = {file.format for file in files} & _PAGE_FORMATS or set(_SUFFIXES_BY_FORMAT)
    if "json" in formats:
        formats.add("jsonl")
    if skipped := [file.relative_path for file in files if file.format not in formats]:
        report(f"{directory.name}: skipping {len(skipped):,} files in other formats, such as {skipped[0]}.")
    yield from (file for file in files if file.format in formats)


def _parse_file_name(path: PurePath) -> tuple[str, str]:
    """Return the format for the suffix of `path` ("" if unknown), and `path` without a compression suffix."""
    uncompressed_path = path.with_suffix("") if path.suffix.lower() in _COMPRESSION_SUFFIXES else path
    return _FORMAT_BY_SUFFIX.get(uncompressed_path.suffix.lower(), ""), uncompressed_path.as_posix()


def _detect_format(source: Source) -> str:
    with source.open_binary() as file:
        if file_format := _FORMAT_BY_MAGIC_BYTES.get(file.read(4)):
            return file_format
    with source.open_text() as text_file:
        prefix = text_file.read(_FORMAT_SAMPLE_LENGTH).lstrip()
    if prefix.startswith("<") or "\0" in prefix:
        raise ExpanderError(f"cannot detect the format of {source.name}: pass --format")
    return "json" if prefix.startswith(("{", "[")) else "csv"

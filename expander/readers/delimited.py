"""Delimited text (CSV and TSV): the row splitter that all readers share, and the reader for documents."""

import csv
import io
import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from expander.errors import ExpanderError
from expander.readers.encoding import decode_text
from expander.readers.source import Reader, Reporter, Source
from expander.readers.tables import SAMPLE_ROW_COUNT, TableRow, create_table_reader, find_most_common_width

DELIMITERS = "\t;,|"
_MAX_CELL_LENGTH = 100_000_000
# Bounds the sample when an unclosed quote makes the rest of the file a single row.
_MAX_SAMPLE_LINES = 100 * SAMPLE_ROW_COUNT


class Row(NamedTuple):
    # The first line of the row. A quoted cell can span several lines.
    line_number: int
    cells: list[str]


class QuotingError(ExpanderError):
    """A quoted cell is not terminated, or has text after its closing quote."""


def split_rows(
    lines: Iterable[str], name: str, delimiter: str, *, quoted: bool = True, strict: bool = True
) -> Iterator[Row]:
    """Split `lines` into rows of whitespace-stripped cells. An empty line gives a row without cells.

    If `quoted` is false, quotation marks are literal text. If `strict` is true, invalid quoting raises
    `QuotingError` with the file `name`. Otherwise it is tolerated, and any other parse error ends the rows.
    """
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar='"' if quoted else None, skipinitialspace=True, strict=strict
    )
    line_number = 1
    try:
        for cells in reader:
            yield Row(line_number, [cell.strip() for cell in cells])
            line_number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise QuotingError(
                f"{name}, line {line_number}: a quoted cell is not closed properly "
                f"({error} on line {reader.line_num})"
            ) from error


def parse_table(text: str, name: str) -> list[Row]:
    """Return the non-empty rows of `text`. Its first line sets the delimiter: tab, comma or semicolon."""
    first_line = text.lstrip().partition("\n")[0]
    delimiter = "\t" if "\t" in first_line else max(",;", key=first_line.count)
    # Tab-separated cells can contain literal quotation marks, as in `"red" sofa`.
    quoted = delimiter != "\t" or first_line.startswith('"')
    return [row for row in split_rows(io.StringIO(text), name, delimiter, quoted=quoted) if any(row.cells)]


def read_table(path: Path) -> list[Row]:
    """Decode the file at `path` and apply `parse_table`."""
    return parse_table(decode_text(path.read_bytes(), str(path)), str(path))


def create_csv_reader(source: Source, report: Reporter) -> Reader:
    csv.field_size_limit(_MAX_CELL_LENGTH)
    delimiter = _detect_delimiter(source)
    try:
        read_rows = partial(_read_rows, source, delimiter, quoted=True)
        return create_table_reader(source, read_rows, report, prefer_decimal_point=delimiter != ";")
    except QuotingError:
        if delimiter != "\t":
            raise
        # Spreadsheets quote tab-separated cells. Database exports do not, so their quotes are literal text.
        return create_table_reader(source, partial(_read_rows, source, delimiter, quoted=False), report)


def _read_rows(source: Source, delimiter: str, *, quoted: bool) -> Generator[TableRow]:
    with source.open_text() as file:
        for line_number, cells in split_rows(file, source.name, delimiter, quoted=quoted):
            yield f"{source.name}, line {line_number}", [*cells]


@dataclass(frozen=True, slots=True)
class _Sample:
    """The first rows of a file, split at a candidate `delimiter`."""

    delimiter: str
    rows: list[Row]
    # The rows that have the most common cell count, if that count is above 1. The first is the header.
    table_rows: list[Row]

    @property
    def score(self) -> tuple[bool, int, int, bool]:
        """In order of priority: a header without leftover quotes, row count, column count, and comma."""
        header = self.table_rows[0].cells if self.table_rows else []
        is_header_unquoted = bool(header) and '"' not in "".join(header)
        return is_header_unquoted, len(self.table_rows), len(header), self.delimiter == ","

    @property
    def is_rectangular(self) -> bool:
        """Whether there are rows below the header, and all of them have the header's cell count."""
        return len(self.table_rows) > 1 and self.rows[-len(self.table_rows) :] == self.table_rows


def _detect_delimiter(source: Source) -> str:
    """Return the delimiter that splits the header and the rows below it into the same number of cells."""
    samples = [_read_sample(source, delimiter) for delimiter in DELIMITERS]
    best_sample = max(samples, key=lambda sample: sample.score)
    # A character that is frequent inside the cells can score highest although the header does not contain it.
    # A line that it leaves unsplit, above its first data row, is therefore the header if another delimiter
    # gives a rectangular table from that line on. A title line does not start such a table.
    data_start = best_sample.table_rows[1].line_number if len(best_sample.table_rows) > 1 else math.inf
    unsplit_lines = {
        line_number for line_number, cells in best_sample.rows if len(cells) == 1 and line_number < data_start
    }
    alternatives = [
        sample
        for sample in samples
        if sample.is_rectangular and sample.table_rows[0].line_number in unsplit_lines
    ]
    return min(
        alternatives, key=lambda sample: sample.table_rows[0].line_number, default=best_sample
    ).delimiter


def _read_sample(source: Source, delimiter: str) -> _Sample:
    with source.open_text() as file:
        all_rows = split_rows(islice(file, _MAX_SAMPLE_LINES), source.name, delimiter, strict=False)
        rows = list(islice((row for row in all_rows if row.cells), SAMPLE_ROW_COUNT))
    width = find_most_common_width(len(row.cells) for row in rows)
    return _Sample(delimiter, rows, [row for row in rows if len(row.cells) == width > 1])

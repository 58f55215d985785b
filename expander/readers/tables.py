"""Conversion of table rows to records: header detection, column naming and type inference."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice, zip_longest

from expander.errors import ExpanderError
from expander.readers.cell_types import Column, parse_number
from expander.readers.source import Reader, Record, Reporter, Source

SAMPLE_ROW_COUNT = 50
_MAX_COLUMN_NAME_LENGTH = 100
_TOTAL_LABELS = {"total", "totals", "subtotal", "grand total", "sum"}
# The cells of a column may be rounded, so their sum can differ from a total by this fraction.
_TOTAL_TOLERANCE = 0.001
_UNIT_PATTERN = re.compile(r"\D{1,10}")
_NUMBER_PATTERN = re.compile(r"\W*\d[\d\W]*")

# A location and its cells. A cell is stripped text ("" if empty), or a number from a workbook.
type TableRow = tuple[str, list[object]]
type RowReader = Callable[[], Generator[TableRow]]


def create_table_reader(
    source: Source, read_rows: RowReader, report: Reporter, *, prefer_decimal_point: bool = True
) -> Reader:
    """Scan the whole table once to infer the column types, and return a reader of its records.

    With `prefer_decimal_point`, an ambiguous number such as "1.250" is a fraction instead of an error.
    """
    with closing(_iter_nonempty_rows(read_rows)) as rows:
        sample = list(islice(rows, SAMPLE_ROW_COUNT))
    if not sample:
        return lambda: iter(())
    header_index = _find_header_index(sample)
    header_location, header = sample[header_index]
    if header_index:
        report(f"{header_location} is read as the header. The rows above it are skipped.")
    columns = _create_columns(source, header_location, header)

    data_start = header_index + 1
    if len(sample) > data_start + 1 and _is_units_row(sample[data_start][1], sample[data_start + 1][1]):
        report(f"{sample[data_start][0]} is skipped as a row of units.")
        data_start += 1

    def iter_data_rows() -> Iterator[TableRow]:
        for location, row in islice(_iter_nonempty_rows(read_rows), data_start, None):
            if len(row) > len(header):
                raise ExpanderError(
                    f"{location}: {len(row)} cells, "
                    f"but the header ({header_location}) has {len(header)} columns"
                )
            if row != header:  # Concatenated files repeat the header.
                yield location, row

    def list_cells(row: list[object]) -> list[tuple[Column, object]]:
        return [(column, cell) for column, cell in zip(columns, row, strict=False) if column and cell != ""]

    def check_row(location: str, row: list[object]) -> None:
        for column, cell in list_cells(row):
            column.check_cell(location, cell)

    id_names = {source.id_field} if source.id_field else {"id", "_id"}
    candidate_rows: dict[int, TableRow] = {}
    for index, (location, row) in enumerate(iter_data_rows()):
        if _has_totals_layout(row) and not any(
            column.name in id_names for column, _ in list_cells(["", *row[1:]])
        ):
            candidate_rows[index] = location, row
        else:
            check_row(location, row)
    totals_indices = _find_totals_rows(iter_data_rows(), candidate_rows) if candidate_rows else set()
    for index, (location, row) in candidate_rows.items():
        if index in totals_indices:
            report(f"{location} is skipped as a row of totals.")
        else:
            check_row(location, row)
    table_formats = {name for column in filter(None, columns) for name in column.confirmed_formats}
    for column in filter(None, columns):
        column.resolve_format(table_formats, report, prefer_decimal_point=prefer_decimal_point)

    def read_records() -> Iterator[Record]:
        for index, (location, row) in enumerate(iter_data_rows()):
            if index in totals_indices:
                continue
            fields = {
                column.name: value
                for column, cell in list_cells(row)
                if (value := column.convert_cell(cell)) is not None
            }
            yield Record(location, fields)

    return read_records


def find_most_common_width(widths: Iterable[int]) -> int:
    """Return the mode of `widths`. A tie gives the larger width, and no widths give 0."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _iter_nonempty_rows(read_rows: RowReader) -> Generator[TableRow]:
    """Yield the non-empty rows, without their trailing empty cells."""
    with closing(read_rows()) as rows:
        for location, row in rows:
            while row and row[-1] == "":
                row.pop()
            if row:
                yield location, row


def _has_totals_layout(row: list[object]) -> bool:
    """Return whether `row` starts with a label such as "Total", has an empty cell, and has no other text."""
    return (
        str(row[0]).lower().rstrip(":") in _TOTAL_LABELS
        and "" in row
        and not any(character.isalpha() for cell in row[1:] for character in str(cell))
    )


def _find_totals_rows(rows: Iterable[TableRow], candidate_indices: Container[int]) -> set[int]:
    """Return those of `candidate_indices` whose row has the sums of the rows above it.

    The sums start at the header or at the previous row of totals. "Total" can also be a value, such as a
    brand, so it must sum at least two rows.
    """
    totals_indices: set[int] = set()
    table_sums: defaultdict[tuple[str, int], float] = defaultdict(float)
    group_sums, group_size = table_sums.copy(), 0
    for index, (_, row) in enumerate(rows):
        numbers = _parse_numbers(row)
        min_size = 1 if "subtotal" in str(row[0]).lower() else 2
        if index in candidate_indices and any(
            size >= min_size and _matches_sums(numbers, sums)
            for sums, size in ((group_sums, group_size), (table_sums, index - len(totals_indices)))
        ):
            totals_indices.add(index)
            group_sums.clear()
            group_size = 0
            continue
        group_size += 1
        for key, number in numbers.items():
            table_sums[key] += number
            group_sums[key] += number
    return totals_indices


def _parse_numbers(row: list[object]) -> dict[tuple[str, int], float]:
    """Return the numbers in `row` by (decimal separator, column index), for both separators."""
    return {
        (separator, index): number
        for separator in ".,"
        for index, cell in enumerate(row)
        if (number := cell if isinstance(cell, int | float) else parse_number(separator, str(cell)))
        is not None
    }


def _matches_sums(numbers: Mapping[tuple[str, int], float], sums: Mapping[tuple[str, int], float]) -> bool:
    """Return whether `numbers` has a nonzero value, and equals `sums` in each column for some separator."""
    matching_columns = {
        key[1]
        for key, number in numbers.items()
        if math.isclose(number, sums.get(key, 0), rel_tol=_TOTAL_TOLERANCE)
    }
    return any(numbers.values()) and matching_columns == {column_index for _, column_index in numbers}


def _is_units_row(row: list[object], next_row: list[object]) -> bool:
    """Return whether `row` starts with an empty cell and has only unit symbols, each above a number."""
    return row[0] == "" != next_row[0] and all(
        cell == "" or (_UNIT_PATTERN.fullmatch(str(cell)) and _NUMBER_PATTERN.fullmatch(str(cell_below)))
        for cell, cell_below in zip_longest(row, next_row, fillvalue="")
    )


def _find_header_index(sample: Sequence[TableRow]) -> int:
    """Return the index of the first full-width row. Title rows above it have fewer non-empty cells."""
    nonempty_counts = [sum(cell != "" for cell in row) for _, row in sample]
    is_single_column = find_most_common_width(nonempty_counts) == 1
    width = find_most_common_width(len(row) for _, row in sample)
    return next(
        (
            index
            for index, (_, row) in enumerate(sample)
            if len(row) >= width and (nonempty_counts[index] > 1 or is_single_column)
        ),
        0,
    )


def _create_columns(source: Source, location: str, header: list[object]) -> list[Column | None]:
    """Return a column for each `header` cell, or None for the unnamed row-number column of pandas and R."""
    labels = [str(cell) for cell in header]
    first_label = next(filter(None, labels))
    is_first_label_valid = first_label == "#" or any(character.isalpha() for character in first_label)
    if not is_first_label_valid or max(map(len, labels)) > _MAX_COLUMN_NAME_LENGTH:
        raise ExpanderError(f"{location}: expected a header row with column names, but found data")
    known_names = {name.lower(): name for name in (*source.field_types, source.id_field or "id")}
    columns: list[Column | None] = []
    for index, label in enumerate(labels):
        if not label and index == 0:
            columns.append(None)
            continue
        # "Title" and "TITLE" become "title". An identifier such as "productName" keeps its case.
        name = label if label[:1].islower() else label.lower() or f"column_{index + 1}"
        name = label if label in source.field_types else known_names.get(label.lower(), name)
        if any(column and column.name == name for column in columns):
            raise ExpanderError(f"{location}: two columns are named {name!r}")
        is_id = name in {source.id_field, "_id"}
        columns.append(Column(name, source.dialect, mapped_type=source.field_types.get(name), is_id=is_id))
    return columns

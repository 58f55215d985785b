"""Query logs: one query per line, `uniq -c` output, JSON Lines, or a table of queries and counts."""

import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from expander import codec
from expander.errors import ExpanderError
from expander.readers.delimited import DELIMITERS, Row, split_rows
from expander.readers.encoding import decode_text
from expander.readers.source import Source
from expander.readers.workbooks import WORKBOOK_MAGIC_BYTES, load_workbook

MAX_LOG_BYTES = 100_000_000
# The number of leading rows that are searched for a header, which can follow title rows.
_SAMPLE_ROW_COUNT = 30
_MAX_COLUMN_NAME_LENGTH = 100
# Column names, lowercase and without spaces or punctuation. A generic name applies if no specific one does.
_QUERY_NAME_PATTERN = re.compile(
    r"(top|user|search|site|internal|original)*(quer(y|ies)(text|string)?|searchterms?|keywords?)|suchbegriffe?"
)
_COUNT_NAME_PATTERN = re.compile(
    r"(total|unique|numberof|num|search|query|event|doc)*(count|searches|frequency|freq|volume|traffic)|anzahl"
)
_QUERY_NAME_PATTERNS = _QUERY_NAME_PATTERN, re.compile(r"q|text|label|search|terms?|(search)?phrases?")
_COUNT_NAME_PATTERNS = (
    _COUNT_NAME_PATTERN,
    re.compile(r"n|total|times|impressions|sessions|occurrences|requests|instances|(nb)?visits"),
)
# These names are also used for the number of results of one search.
_AMBIGUOUS_COUNT_NAMES = ("total", "count", "totalcount", "n")
# The labels of the rows in which analytics tools aggregate rare or missing queries.
_PLACEHOLDER_PATTERN = re.compile(
    r"\((others?|not set|not provided|none|low[ -]traffic|sonstige[sr]?|nicht festgelegt)\)|::unspecified::",
    re.IGNORECASE,
)
# The names of numeric columns that are not counts.
_NON_COUNT_NAME_PATTERN = re.compile(r"(^#?|id|rank|time(stamp)?|date)$", re.IGNORECASE)
_INTEGER_PATTERN = re.compile(r"\+?(\d{1,3}(?:[,.'’\s]\d{3}){1,4}|\d{1,15})(?:[.,]0+)?")
_SCIENTIFIC_NUMBER_PATTERN = re.compile(r"\d(?:[.,]\d+)?[eE]\+?(?:0?\d|1[0-4])")
_UNIQ_LINE_PATTERN = re.compile(r"(?=[ \d]{7} | {0,3}\d{1,4} ) +(\d+) (.*)")
_TOTAL_LABEL_PATTERN = re.compile(r"(grand )?totals?:?|sum", re.IGNORECASE)

# A query and its count.
type LogEntry = tuple[str, int]


class _DelimiterScore(NamedTuple):
    """How well a delimiter splits the sample rows. The fields are in order of priority."""

    header_width: int
    has_count_column: bool
    is_rectangular: bool


class _TableLayout(NamedTuple):
    data_rows: list[Row]
    query_column: int
    count_column: int | None
    count_name: str = ""


def read_query_log(path: Path) -> dict[str, int]:
    """Return the count of each query, in descending order.

    Queries that differ only in case are merged under their most frequent spelling.
    """
    with Source(path, str(path)).open_binary() as file:
        content = file.read(MAX_LOG_BYTES + 1)
    if len(content) > MAX_LOG_BYTES:
        raise ExpanderError(
            f"{path} is larger than {MAX_LOG_BYTES // 10**6} MB: list each query once, with its count"
        )
    parse_entries = _parse_workbook if content.startswith(WORKBOOK_MAGIC_BYTES) else _parse_text
    counts_by_spelling: Counter[str] = Counter()
    for query, count in parse_entries(path, content):
        if count and query.strip() and not _PLACEHOLDER_PATTERN.fullmatch(query):
            counts_by_spelling[" ".join(query.split())] += count
    if not counts_by_spelling:
        raise ExpanderError(f"{path} contains no queries")
    preferred_spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for query, count in counts_by_spelling.most_common():
        counts[preferred_spellings.setdefault(query.lower(), query)] += count
    return dict(counts.most_common())


def _parse_text(path: Path, content: bytes) -> Iterable[LogEntry]:
    text = decode_text(content, str(path)).replace("\ufeff", "")
    if "\0" in text:
        raise ExpanderError(f"{path} is not a text file. Save it as CSV in UTF-8")
    lines = [(line_number, line) for line_number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        entries_by_count_name: defaultdict[str, list[LogEntry]] = defaultdict(list)
        for line_number, line in lines:
            count_name, entry = _parse_json_line(path, line_number, line)
            entries_by_count_name[count_name].append(entry)
        for count_name, entries in entries_by_count_name.items():
            _reject_result_counts(path, count_name, entries)
        return chain.from_iterable(entries_by_count_name.values())
    if lines and all(_UNIQ_LINE_PATTERN.fullmatch(line) for _, line in lines):
        partitions = (line.lstrip().partition(" ") for _, line in lines)
        return [(query, int(count)) for count, _, query in partitions]
    # In a plain list of queries, commas and quotation marks are part of the query.
    has_table_suffix = not {".csv", ".tsv"}.isdisjoint(suffix.lower() for suffix in path.suffixes)
    scores = {delimiter: _score_delimiter(path, text, delimiter) for delimiter in DELIMITERS}
    delimiter = max(scores, key=scores.__getitem__)
    header_width, has_count_column, is_rectangular = scores[delimiter]
    if header_width > 1 or has_count_column or (is_rectangular and (has_table_suffix or delimiter == "\t")):
        return _parse_rows(path, list(_split_text(path, text, delimiter)))
    if has_table_suffix:
        rows = [Row(line_number, [_strip_quotes(line.rstrip(",;\t"))]) for line_number, line in lines]
        return _parse_rows(path, rows)
    has_header = bool(lines) and _find_column([lines[0][1]], _QUERY_NAME_PATTERN) is not None
    return [(line, 1) for _, line in lines[has_header:]]


def _score_delimiter(path: Path, text: str, delimiter: str) -> _DelimiterScore:
    sample = list(islice(_split_text(path, text, delimiter, strict=False), _SAMPLE_ROW_COUNT))
    header_index = _find_header_index(sample)
    return _DelimiterScore(
        header_width=0 if header_index is None else len(sample[header_index].cells),
        has_count_column=_find_numeric_column(sample) is not None,
        is_rectangular=bool(sample) and all(len(row.cells) == len(sample[0].cells) > 1 for row in sample),
    )


def _split_text(path: Path, text: str, delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    # Spreadsheets quote tab-separated cells. Database exports do not, so `"red" sofa` is a literal query.
    has_literal_quotes = delimiter == "\t" and any(
        _strip_quotes(cell) == cell for cell in re.findall(r'(?<![^\t\n])"[^\t\n]*', text)
    )
    rows = split_rows(io.StringIO(text), str(path), delimiter, quoted=not has_literal_quotes, strict=strict)
    return _trim_rows(rows)


def _strip_quotes(cell: str) -> str:
    """Return the content of a CSV-quoted `cell`, or `cell` itself if it is not correctly quoted."""
    match = re.fullmatch(r'"((?:[^"]|"")*+)" *', cell)
    return match[1].replace('""', '"') if match else cell


def _trim_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield the non-empty rows, without their trailing empty cells."""
    for row in rows:
        while row.cells and not row.cells[-1]:
            row.cells.pop()
        if row.cells:
            yield row


def _parse_workbook(path: Path, content: bytes) -> list[LogEntry]:
    rows_by_sheet = {}
    for sheet in load_workbook(content, str(path)).sheets:
        numbered_rows = enumerate(sheet.to_python(skip_empty_area=False), 1)
        text_rows = (Row(number, list(map(_format_cell, cells))) for number, cells in numbered_rows)
        if rows := list(_trim_rows(text_rows)):
            rows_by_sheet[sheet.name] = rows
    sheet_names = [name for name, rows in rows_by_sheet.items() if _find_header_index(rows) is not None]
    sheet_names = sheet_names or list(rows_by_sheet)
    if len(sheet_names) > 1:
        raise ExpanderError(
            f"{path} has queries on several sheets ({', '.join(sheet_names)}): save one as CSV"
        )
    return _parse_rows(path, rows_by_sheet[sheet_names[0]]) if sheet_names else []


def _format_cell(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _parse_rows(path: Path, rows: list[Row]) -> list[LogEntry]:
    data_rows, query_column, count_column, count_name = _detect_layout(path, rows)
    entries = [
        (
            query,
            1 if count_column is None else _parse_count(path, line_number, _get_cell(cells, count_column)),
        )
        for line_number, cells in data_rows
        if (query := _get_cell(cells, query_column))
    ]
    _reject_result_counts(path, count_name, entries)
    # A totals row equals the sum of all other rows, so it is half of the overall sum.
    overall_sum = sum(count for _, count in entries)
    return [
        (query, count)
        for query, count in entries
        if not (_TOTAL_LABEL_PATTERN.fullmatch(query) and 2 * count == overall_sum)
    ]


def _reject_result_counts(path: Path, count_name: str, entries: list[LogEntry]) -> None:
    """Raise `ExpanderError` if the counts of `entries` can be the numbers of results of single searches."""
    name = _normalize_name(count_name)
    if name not in _AMBIGUOUS_COUNT_NAMES:
        return
    if any(count == 0 for _, count in entries) or (name == "total" and len(set(entries)) < len(entries)):
        raise ExpanderError(
            f"{path}: {count_name!r} is ambiguous, since it has a 0 or repeats for a query. "
            "If it counts searches, rename it to 'searches'. If it counts results, remove it"
        )


def _get_cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _detect_layout(path: Path, rows: list[Row]) -> _TableLayout:
    header_index = _find_header_index(rows)
    if header_index is None:
        layout, column_count = _detect_headerless_layout(path, rows), 2
    else:
        header = rows[header_index].cells
        layout, column_count = _detect_header_layout(path, header, rows[header_index + 1 :]), len(header)
    for line_number, cells in layout.data_rows:
        if len(cells) > column_count:
            raise ExpanderError(
                f"{path}, line {line_number}: {len(cells)} cells for {column_count} columns. "
                "Quote any query that contains the delimiter"
            )
    return layout


def _detect_headerless_layout(path: Path, rows: list[Row]) -> _TableLayout:
    """Accept a single column of queries, or a column of queries and a column of counts."""
    starts_with_count_name = rows and _COUNT_NAME_PATTERN.fullmatch(rows[0].cells[0].lower())
    if all(len(row.cells) == 1 for row in rows) and not starts_with_count_name:
        return _TableLayout(rows, 0, None)
    count_column = _find_numeric_column(rows[:_SAMPLE_ROW_COUNT])
    # Strictly increasing numbers in the first column can be ids instead of counts.
    numbers = [_parse_count(path, row.line_number, row.cells[0]) for row in rows] if count_column == 0 else []
    if count_column is None or (len(numbers) > 2 and all(left < right for left, right in pairwise(numbers))):
        raise ExpanderError(f"{path}: add a header row that names the columns 'query' and 'count'")
    return _TableLayout(rows, 1 - count_column, count_column)


def _detect_header_layout(path: Path, header: list[str], rows: list[Row]) -> _TableLayout:
    query_column = _find_column(header, *_QUERY_NAME_PATTERNS) or 0
    count_column = _find_column(header, *_COUNT_NAME_PATTERNS)
    if count_column is not None and rows and _get_cell(rows[-1].cells, query_column) == "Others":
        rows = rows[:-1]  # Matomo's row for the rare queries.
    data_rows = rows if len(header) == 1 else list(_iter_data_rows(header, rows, query_column, count_column))
    if count_column is None and len(header) == 2:
        other_column = 1 - query_column
        is_numeric = _find_numeric_column(data_rows[:_SAMPLE_ROW_COUNT]) == other_column
        if is_numeric and not _NON_COUNT_NAME_PATTERN.search(header[other_column]):
            raise ExpanderError(
                f"{path}: if {header[other_column]!r} counts searches, rename that column to 'count'. "
                "Otherwise remove it"
            )
    return _TableLayout(
        data_rows, query_column, count_column, "" if count_column is None else header[count_column]
    )


def _iter_data_rows(
    header: list[str], rows: list[Row], query_column: int, count_column: int | None
) -> Iterator[Row]:
    """Yield the rows of the table with `header`. Analytics exports also have comments and other tables."""
    is_in_table = True
    for row in rows:
        cells = row.cells
        is_label_row = count_column is not None and not any(map(_INTEGER_PATTERN.fullmatch, cells))
        if cells == header:  # Concatenated files repeat the header.
            is_in_table = True
        elif is_label_row and cells[0].startswith("#"):
            continue
        elif is_label_row and _find_column(cells[1:], *_COUNT_NAME_PATTERNS) is not None:
            is_in_table = False
        # A row of totals has no query, and can have a label after the last column.
        elif is_in_table and _get_cell(cells, query_column):
            yield row


def _find_header_index(rows: list[Row]) -> int | None:
    """Return the index of the widest sample row with a query column name. A title row can have one too."""
    candidates = []
    for index, (_, cells) in enumerate(rows[:_SAMPLE_ROW_COUNT]):
        # Below the first row, a single generic name such as "search" is a query.
        patterns = [_QUERY_NAME_PATTERN] if index and len(cells) == 1 else _QUERY_NAME_PATTERNS
        if _find_column(cells, *patterns) is None or any(map(_INTEGER_PATTERN.fullmatch, cells)):
            continue
        if index == 0 or _follows_titles(rows, index):
            candidates.append(index)
    return max(candidates, key=lambda index: len(rows[index].cells), default=None)


def _follows_titles(rows: list[Row], index: int) -> bool:
    """Return whether the rows above `rows[index]` are titles. In a list, they are queries like that row."""
    row, previous_row, next_rows = rows[index], rows[index - 1], rows[index + 1 : index + _SAMPLE_ROW_COUNT]
    if len(row.cells) > 1:
        return 2 * sum(len(next_row.cells) > 1 for next_row in next_rows) > len(next_rows)
    return previous_row.cells[0].startswith("#") or (
        index == 1 and row.line_number > previous_row.line_number + 1
    )


def _find_numeric_column(rows: list[Row]) -> int | None:
    """Return the column that contains only integers, if every row has exactly two cells."""
    if not rows or any(len(row.cells) != 2 for row in rows):
        return None
    return next(
        (column for column in (1, 0) if all(_INTEGER_PATTERN.fullmatch(row.cells[column]) for row in rows)),
        None,
    )


def _find_column(header: Sequence[str], *patterns: re.Pattern[str]) -> int | None:
    """Return the index of the first name in `header` that matches. Earlier `patterns` take priority."""
    names = list(map(_normalize_name, header))
    return next(
        (index for pattern in patterns for index, name in enumerate(names) if pattern.fullmatch(name)), None
    )


def _normalize_name(name: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", name[:_MAX_COLUMN_NAME_LENGTH].lower())


def _parse_count(path: Path, line_number: int, cell: str) -> int:
    """Parse `cell` as an integer. Both "1,234" and "1.234" are 1234."""
    if _SCIENTIFIC_NUMBER_PATTERN.fullmatch(cell):
        return round(float(cell.replace(",", ".")))
    if not (match := _INTEGER_PATTERN.fullmatch(cell)):
        raise ExpanderError(
            f"{path}, line {line_number}: the count {cell[:40]!r} is not a non-negative integer"
        )
    return int(re.sub(r"\D", "", match[1]))


def _parse_json_line(path: Path, line_number: int, line: str) -> tuple[str, LogEntry]:
    """Return the key of the count, or "" if there is none, and the entry."""
    try:
        record = codec.parse_text(line)
    except json.JSONDecodeError:
        record = None
    keys, values = (list(record), list(record.values())) if isinstance(record, dict) else ([], [])
    query_index = _find_column(keys, *_QUERY_NAME_PATTERNS)
    count_index = _find_column(keys, *_COUNT_NAME_PATTERNS)
    if query_index is None or not isinstance(values[query_index], str):
        raise ExpanderError(
            f'{path}, line {line_number}: expected {{"query": "...", "count": 12}} on each line'
        )
    count = 1 if count_index is None else _parse_count(path, line_number, str(values[count_index]))
    return "" if count_index is None else keys[count_index], (values[query_index], count)

"""Queries and relevance judgments in the BEIR, TREC and Quepid formats."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from expander import codec
from expander.errors import ExpanderError
from expander.readers.delimited import Row, parse_table
from expander.readers.encoding import decode_text

MAX_GRADE = 100
# Query -> document id -> grade.
type Grades = dict[str, dict[str, float]]

# Accepted column names in order of priority, lowercase and without punctuation.
_QUERY_ID_NAMES = ("queryid", "qid", "topicid", "topic")
_QUERY_TEXT_NAMES = ("query", "querytext", "text", "keywords", "searchterm", "searchterms")
_DOCUMENT_ID_NAMES = ("docid", "corpusid", "documentid", "document", "doc", "docno", "productid", "id")
_GRADE_NAMES = ("rating", "grade", "score", "relevance", "rel", "judgment", "judgement", "label", "gain")
# A table with one of these columns lists search results, not the grades of judges.
_RESULT_COLUMN_NAMES = ("rank", "position", "clicks", "count")
# The number of leading lines that are searched for a header, which can follow title rows.
_MAX_HEADER_LINE = 30
_TOPIC_PATTERN = re.compile(r"<top>(.*?)</top>", re.DOTALL | re.IGNORECASE)
_TOPIC_NUMBER_PATTERN = re.compile(r"<num>\s*(?:Number:)?\s*([^\s<]+)", re.IGNORECASE)
_TOPIC_TITLE_PATTERN = re.compile(r"<title>\s*(?:Topic:)?([^<]*)", re.IGNORECASE)
_TREC_JUDGMENT_PATTERN = re.compile(r"\s*[^\s,;]+[ \t]+(Q?0|[\d.]+)[ \t]+[^\s,;]+[ \t]+-?[\d.]+[ \t]*(\n|$)")
_TREC_COLUMN_COUNT = 4
_NUMBER_PATTERN = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
_ID_PATTERN = re.compile(r"\S*\d\S*")


@dataclass(frozen=True, slots=True)
class JudgedQueries:
    # Query text by query id.
    queries: Mapping[str, str]
    # Keyed by query id. Empty if no judgments file was read.
    grades: Grades
    # Messages about skipped queries.
    notes: tuple[str, ...] = ()


class _QueryRecord(NamedTuple):
    line_number: int
    query_id: str
    text: str


class _JudgmentTable(NamedTuple):
    rows: list[Row]
    # The indices of the query column, the document id column, and a grade column for each judge.
    columns: tuple[int, ...]
    column_count: int
    # False if the query column contains query ids.
    has_query_text: bool


def find_beir_files(directory: Path) -> tuple[Path, Path]:
    """Return the paths of the queries and the judgments of the BEIR collection in `directory`."""
    for name in ("qrels.tsv", "qrels/test.tsv", "qrels/dev.tsv", "qrels/train.tsv"):
        if (directory / name).exists():
            return directory / "queries.jsonl", directory / name
    raise ExpanderError(f"{directory} is not a BEIR directory: it has neither qrels.tsv nor qrels/test.tsv")


def read_judged_queries(queries_path: Path | None, judgments_path: Path | None) -> JudgedQueries:
    """Read and join both files. With `judgments_path`, unjudged queries are dropped, as in `trec_eval`."""
    queries = read_queries(queries_path) if queries_path else {}
    if not judgments_path:
        return JudgedQueries(queries, {})
    grades, has_query_text = _read_grades(judgments_path)
    # `grade_keys` maps each query id to its key in `grades`.
    if has_query_text:
        queries = queries or {str(number): text for number, text in enumerate(grades, 1)}
        # A column named "query" can still contain ids.
        grade_keys = {query_id: text if text in grades else query_id for query_id, text in queries.items()}
    elif not queries:
        raise ExpanderError(f"{judgments_path} contains query ids: pass the query texts with --queries")
    else:
        grade_keys = {query_id: query_id for query_id in queries}
    grades_by_id = {query_id: grades[key] for query_id, key in grade_keys.items() if grades.get(key)}
    if not grades_by_id:
        raise ExpanderError(f"no query in {queries_path} has a judgment in {judgments_path}")
    skipped_counts = {
        "Queries without judgments": len(queries) - len(grades_by_id),
        "Judged queries that the file of queries lacks": len(grades.keys() - grade_keys.values()),
    }
    notes = tuple(f"{label} were left out: {count:,}." for label, count in skipped_counts.items() if count)
    return JudgedQueries({query_id: queries[query_id] for query_id in grades_by_id}, grades_by_id, notes)


def read_queries(path: Path) -> dict[str, str]:
    """Return query text by id, from JSON Lines, TREC topics, a table, `id<TAB>text` lines or plain lines."""
    queries: dict[str, str] = {}
    for line_number, query_id, raw_text in _read_query_records(path):
        text = _normalize_whitespace(raw_text)
        if text and queries.setdefault(query_id.strip(), text) != text:
            raise ExpanderError(
                f"{path}, line {line_number}: the id {query_id!r} is already used by another query"
            )
    if not queries:
        raise ExpanderError(f"{path} contains no queries")
    return queries


def _read_query_records(path: Path) -> Iterator[_QueryRecord]:
    text = decode_text(path.read_bytes(), str(path))
    lines = [(line_number, line) for line_number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith('{"'):
        yield from (_parse_json_query(path, line_number, line) for line_number, line in lines)
    elif _TOPIC_PATTERN.search(text):
        yield from _parse_trec_topics(path, text)
    elif path.suffix.lower() in (".csv", ".tsv") or (lines and all("\t" in line for _, line in lines)):
        yield from _parse_query_table(path, _parse_titled_table(path, text, _is_query_header))
    else:
        yield from (_QueryRecord(line_number, str(line_number), line) for line_number, line in lines)


def _parse_json_query(path: Path, line_number: int, line: str) -> _QueryRecord:
    try:
        record = codec.parse_text(line)
    except json.JSONDecodeError as error:
        raise ExpanderError(
            f"{path}, line {line_number}: expected one JSON object per line ({error.msg})"
        ) from None
    keys = list(record) if isinstance(record, dict) else []
    text_index, id_index = _find_column(keys, _QUERY_TEXT_NAMES), _find_column(keys, (*_QUERY_ID_NAMES, "id"))
    if text_index is None or not isinstance(record[keys[text_index]], str):
        raise ExpanderError(f'{path}, line {line_number}: expected {{"_id": ..., "text": "..."}}')
    query_id = line_number if id_index is None else record[keys[id_index]]
    return _QueryRecord(line_number, str(query_id), record[keys[text_index]])


def _parse_trec_topics(path: Path, text: str) -> Iterator[_QueryRecord]:
    for topic in _TOPIC_PATTERN.finditer(text):
        line_number = text.count("\n", 0, topic.start()) + 1
        number, title = _TOPIC_NUMBER_PATTERN.search(topic[1]), _TOPIC_TITLE_PATTERN.search(topic[1])
        if not number or not title:
            raise ExpanderError(f"{path}, line {line_number}: a topic requires <num> and <title>")
        # Early TREC topic numbers have leading zeros (051) that their judgments omit (51).
        yield _QueryRecord(line_number, re.sub(r"^0+(?=\d+$)", "", number[1]), title[1])


def _parse_titled_table(path: Path, text: str, is_header: Callable[[list[str]], object]) -> list[Row]:
    """Return the rows from the first line that `is_header` accepts, or all rows if it accepts none."""
    lines = text.split("\n")
    for index, line in enumerate(lines[:_MAX_HEADER_LINE]):
        if is_header([cell.strip('" ') for cell in re.split(r"[\t,;]", line)]):
            return parse_table("\n" * index + "\n".join(lines[index:]), str(path))
    return parse_table(text, str(path))


def _is_query_header(cells: list[str]) -> bool:
    # Alone or beside an id such as "7", the word "query" or "keywords" can be a query.
    has_names_only = not any(map(_ID_PATTERN.fullmatch, cells))
    other_names = (*_QUERY_ID_NAMES, *_DOCUMENT_ID_NAMES, *_RESULT_COLUMN_NAMES)
    return has_names_only and None not in (
        _find_column(cells, _QUERY_TEXT_NAMES),
        _find_column(cells, other_names),
    )


def _parse_query_table(path: Path, rows: list[Row]) -> Iterator[_QueryRecord]:
    header = rows[0].cells if rows else []
    text_column = _find_column(header, _QUERY_TEXT_NAMES)
    id_column = _find_column(header, (*_QUERY_ID_NAMES, "id"))
    if text_column is not None:
        rows = rows[1:]
    elif len(header) == 2:
        id_column, text_column = 0, 1
    elif len(header) > 2:
        raise ExpanderError(f"{path}: the first row must name a column 'query'")
    seen_queries = set()
    for row in rows:
        query = _get_padded_cells(path, row, len(header))[text_column or 0]
        if id_column is not None:
            yield _QueryRecord(row.line_number, row.cells[id_column], query)
        elif query not in seen_queries:  # A judgments file repeats each query.
            seen_queries.add(query)
            yield _QueryRecord(row.line_number, str(len(seen_queries)), query)


def _read_grades(path: Path) -> tuple[Grades, bool]:
    """Return the grades, and whether they are keyed by query text instead of query id."""
    table = _read_judgment_table(path)
    grades: Grades = {}
    for row in table.rows:
        location = f"{path}, line {row.line_number}"
        cells = _get_padded_cells(path, row, table.column_count)
        raw_query, document_id, *grade_cells = (cells[column] for column in table.columns)
        query = _normalize_whitespace(raw_query)
        # Quepid joins the grades that one judge gave a document with "|".
        judge_grades = [
            fmean(_parse_grade(part, location) for part in cell.split("|")) for cell in grade_cells if cell
        ]
        if not query or (judge_grades and not document_id):
            raise ExpanderError(f"{location}: the {'document' if query else 'query'} is missing")
        query_grades = grades.setdefault(query, {})
        if not judge_grades:
            continue  # Quepid also exports unrated documents.
        grade = fmean(judge_grades)
        if query_grades.setdefault(document_id, grade) != grade:
            raise ExpanderError(f"{location}: {document_id!r} already has another grade for {query!r}")
    if not any(grades.values()):
        raise ExpanderError(f"{path} contains no judgments")
    return grades, table.has_query_text


def _parse_grade(cell: str, location: str) -> float:
    if not _NUMBER_PATTERN.fullmatch(cell) or abs(grade := float(cell.replace(",", "."))) > MAX_GRADE:
        raise ExpanderError(
            f"{location}: the grade {cell!r} is not a number up to {MAX_GRADE}, such as 2 or 1.5"
        )
    return grade


def _find_judgment_columns(header: list[str]) -> tuple[int, ...]:
    """Return the value for `_JudgmentTable.columns`, or () if `header` does not name those columns."""
    query_column = _find_column(header, (*_QUERY_TEXT_NAMES, *_QUERY_ID_NAMES))
    document_column = _find_column(header, _DOCUMENT_ID_NAMES)
    if query_column is None or document_column is None:
        return ()
    if (grade_column := _find_column(header, _GRADE_NAMES)) is not None:
        return query_column, document_column, grade_column
    # Quepid exports a book as "query,docid", followed by the names of its judges.
    is_book = (query_column, document_column) == (0, 1) and _find_column(header, _RESULT_COLUMN_NAMES) is None
    return tuple(range(len(header))) if is_book and len(header) > 2 else ()


def _read_judgment_table(path: Path) -> _JudgmentTable:
    text = decode_text(path.read_bytes(), str(path))
    if _TREC_JUDGMENT_PATTERN.match(text):
        lines = enumerate(text.split("\n"), 1)
        rows = [Row(line_number, line.split()) for line_number, line in lines if line.strip()]
        for line_number, cells in rows:
            if len(cells) < _TREC_COLUMN_COUNT:
                raise ExpanderError(f"{path}, line {line_number}: expected 'query 0 document grade'")
        return _JudgmentTable(rows, (0, 2, 3), _TREC_COLUMN_COUNT, has_query_text=False)
    rows = _parse_titled_table(path, text, _find_judgment_columns)
    header = rows[0].cells if rows else ["", "", "0"]  # An empty file is a table without a header.
    if columns := _find_judgment_columns(header):
        has_query_text = _find_column(header, _QUERY_TEXT_NAMES) is not None
        return _JudgmentTable(rows[1:], columns, len(header), has_query_text)
    if len(header) == 3 and _NUMBER_PATTERN.fullmatch(header[2]):
        has_query_ids = all(_ID_PATTERN.fullmatch(row.cells[0]) for row in rows)
        return _JudgmentTable(rows, (0, 1, 2), len(header), has_query_text=not has_query_ids)
    raise ExpanderError(
        f"{path}, line {rows[0].line_number}: expected the header 'query,docid,rating', BEIR's "
        f"'query-id corpus-id score' or a TREC judgment, not {', '.join(header)[:80]!r}"
    )


def _get_padded_cells(path: Path, row: Row, column_count: int) -> list[str]:
    """Return the cells of `row`, padded to `column_count`. Extra non-empty cells raise `ExpanderError`."""
    if any(row.cells[column_count:]):
        raise ExpanderError(
            f"{path}, line {row.line_number}: {len(row.cells)} values for {column_count} columns. "
            "Quote any text that contains the delimiter"
        )
    return row.cells + [""] * (column_count - len(row.cells))


def _find_column(header: Sequence[str], accepted_names: Sequence[str]) -> int | None:
    names = [re.sub(r"[\W_]", "", name.lower()) for name in header]
    return next((names.index(name) for name in accepted_names if name in names), None)


def _normalize_whitespace(text: str) -> str:
    return " ".join(text.split())

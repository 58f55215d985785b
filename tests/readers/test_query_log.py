"""Reading query logs from text files and workbooks."""

import gzip

import openpyxl
import pytest

from expander.errors import ExpanderError
from expander.readers import query_log
from expander.readers.query_log import read_query_log

EXPECTED_COUNTS = {"sofa, grey": 1200, "canapé": 30, '6" pipe': 2, "00731": 1}
CSV = 'query,count\n"sofa, grey",1200\ncanapé,30\n"6"" pipe",2\n00731,1\n'
TSV = 'Search Term\tTotal Unique Searches\nsofa, grey\t1,200\ncanapé\t30\n6" pipe\t2\n00731\t1\n'
ANALYTICS_COMMENTS = "# ----------\n# All Web Site Data\n# Search Terms\n# May 1, 2024\n# ----------\n\n"
CSV_ROWS = CSV.partition("\n")[2]
LOG_FILES = {
    "universal-analytics.csv": (
        f'{ANALYTICS_COMMENTS}Search Term,Total Unique Searches\n(other),"9,000"\n{CSV_ROWS},"10,233"\n\n'
        'Day Index,Total Unique Searches\n5/1/24,"10,233"\n,"10,233"\n'
    ).encode(),
    "ga4.csv": (
        f"{ANALYTICS_COMMENTS}Search term,Event count\n,1240,Grand total\n(not set),7\n{CSV_ROWS}\n"
        "# ----------\n# Start date: 20240501\nNth day,Event count\n0000,1240\n"
    ).encode(),
    "matomo.csv": f"label,nb_visits\n{CSV_ROWS}Others,500\n".encode("utf-16"),
    "commas.csv": CSV.encode(),
    "excel.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows.csv": CSV.encode("cp1252"),
    "unicode.txt": TSV.encode("utf-16"),
    "german.csv": 'ANZAHL;QUERY\n1.200;sofa, grey\n30,00;canapé\n2;"6"" pipe"\n1;00731\n'.encode(),
    "titles.csv": f"Top queries,\n# May, by week\n,\n{CSV}Total,1233\n".encode(),
    "scientific.csv": CSV.replace("1200", "1.20E+03").encode(),
    "joined.csv": f"{CSV}query,count\n".encode(),
    "no-header.csv": CSV.partition("\n")[2].encode(),
    "uniq.txt": "".join(f"{count:7} {query}\n" for query, count in EXPECTED_COUNTS.items()).encode(),
    "lines.txt": "".join(f"{query}\n" * count for query, count in EXPECTED_COUNTS.items()).encode(),
    "compressed.csv.gz": gzip.compress(CSV.encode()),
}


@pytest.mark.parametrize("name", LOG_FILES)
def test_every_text_format_yields_the_same_counts(tmp_path, name):
    (tmp_path / name).write_bytes(LOG_FILES[name])
    assert list(read_query_log(tmp_path / name).items()) == list(EXPECTED_COUNTS.items())


def test_workbook_title_rows_and_notes_sheet_are_skipped(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Exported in May"])
    sheet = workbook.create_sheet("Data")
    for row in [
        ["Site search"],
        [],
        [None, "Query", "Searches"],
        *([None, *entry] for entry in EXPECTED_COUNTS.items()),
    ]:
        sheet.append(row)
    workbook.save(tmp_path / "log.xlsx")
    assert read_query_log(tmp_path / "log.xlsx") == EXPECTED_COUNTS


@pytest.mark.parametrize(
    ("content", "counts"),
    [
        ('{"_id": "1", "text": "sofa"}\n{"query": "bed", "count": 3}\n', {"bed": 3, "sofa": 1}),
        ("Sofa\nsofa\n  sofa \n", {"sofa": 3}),
        ('"red" sofa\nsearch\n2 seater\n', {'"red" sofa': 1, "search": 1, "2 seater": 1}),
        ('query\tcount\n"red" sofa\t2\n', {'"red" sofa': 2}),
        ("time,query,results\n9:00,sofa,0\n9:01,sofa,0\n", {"sofa": 2}),
    ],
)
def test_query_text_is_preserved(tmp_path, content, counts):
    (tmp_path / "log").write_text(content)
    assert read_query_log(tmp_path / "log") == counts


@pytest.mark.parametrize("queries", [["sofa", "keywords", "bed"], ["sofa", "rug", "keywords, seo", "bed"]])
def test_query_that_looks_like_a_column_name_hides_no_query(tmp_path, queries):
    (tmp_path / "log.csv").write_text("\n".join(queries))
    assert list(read_query_log(tmp_path / "log.csv")) == queries


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"query": "zebra", "total": 0}\n{"query": "sofa", "total": 8}\n', "'total' is ambiguous"),
        ("query,total\nsofa,80\nsofa,80\n", "'total' is ambiguous"),
        ("\n", "contains no queries"),
        ("query,count\nsofa,many\n", "line 2: the count 'many'"),
        ("query,count\nsofa,1.5\n", "line 2: the count '1.5'"),
        ("query,count\nsofa, grey,3\n", "line 2: 3 cells for 2 columns"),
        ("query,hits\nsofa,3\n", "if 'hits' counts searches"),
        ("count\n3\n", "names the columns"),
        ("1,sofa\n2,bed\n3,lamp\n", "names the columns"),
        ("sofa,3,0\nbed,2,1\n", "names the columns"),
        ('{"user": 1}\n', "line 1: expected"),
    ],
)
def test_invalid_or_ambiguous_log_raises_with_cause(tmp_path, content, message):
    (tmp_path / "log.csv").write_text(content)
    with pytest.raises(ExpanderError, match=message):
        read_query_log(tmp_path / "log.csv")


def test_oversized_log_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(query_log, "MAX_LOG_BYTES", 10)
    (tmp_path / "log").write_text("sofa\n" * 3)
    with pytest.raises(ExpanderError, match="each query once"):
        read_query_log(tmp_path / "log")

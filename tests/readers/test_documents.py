"""Reading documents from every supported file format."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tempfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from expander.errors import ExpanderError
from expander.readers.documents import create_readers, open_sources
from expander.readers.source import Dialect
from expander.readers.text import strip_markup
from ingest.index.input_summary import iter_writes

ROWS = [
    {"id": "007", "title": 'Café "table", oak', "zip": "01234", "price": 1249.5, "added": "2024-03-15"},
    {"id": "8", "title": "Sofa; soft", "zip": "90210", "price": -3, "added": "2024-01-02"},
]
EXPECTED = {row["id"]: row for row in ROWS}
CSV = """id,title,zip,price,added
007,"Café ""table"", oak",01234,1249.5,2024-03-15
8,Sofa; soft,90210,-3,2024-01-02
"""


def read_paths(*paths, messages=None, **dialect):
    """Return the fields of each document in `paths` by id. Reported messages are appended to `messages`."""
    sources = open_sources(paths, paths[0].parent, Dialect(**dialect))
    readers = create_readers(sources, ([] if messages is None else messages).append)
    return {write.id: write.fields for write in iter_writes(readers, None)}


def read_documents(file_name, content, **options):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, file_name)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_paths(path, **options)


def read_column(*cells, delimiter=";", **options):
    rows = "".join(f'{index}{delimiter}"{cell}"\n' for index, cell in enumerate(cells))
    documents = read_documents("a.csv", f"id{delimiter}value\n{rows}", **options)
    return [fields.get("value") for fields in documents.values()]


def format_json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def make_workbook(**rows_by_sheet):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(content)
    return content.getvalue()


def make_parquet():
    content = io.BytesIO()
    typed_rows = [
        {
            **row,
            "added": date.fromisoformat(row["added"]),
            "price": Decimal(f"{row['price']:.2f}"),
            "missing": float("nan"),
        }
        for row in ROWS
    ]
    pq.write_table(pa.Table.from_pylist(typed_rows), content)
    return content.getvalue()


HITS = [{"_index": "old", "_id": row["id"], "_source": row} for row in ROWS]
CELLS = [[*list(row.values())[:-1], date.fromisoformat(row["added"])] for row in ROWS]
FILES = {
    "lines.jsonl": format_json_lines(ROWS).encode(),
    "windows.jsonl": ("\ufeff" + format_json_lines(ROWS).replace("\n", "\r\n\r\n")).encode(),
    "array.json": json.dumps(ROWS).encode(),
    "indented.json": json.dumps(ROWS, indent=2).encode(),
    "jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
    "wrapped.json": json.dumps({"page": 1, "products": ROWS}).encode(),
    "bulk.ndjson": format_json_lines(
        [{"index": {"_id": "007"}}, ROWS[0], {"update": {"_id": 8}}, {"doc": ROWS[1]}]
    ).encode(),
    "dump.json": format_json_lines(HITS).encode(),
    "response.json": json.dumps({"took": 1, "hits": {"hits": HITS}}, indent=1).encode(),
    "plain.csv": CSV.encode(),
    "excel.csv": (
        "\ufeffsep=;\r\nStock list;;;;\r\n\r\n ID ;Title;ZIP;Price;Added;\r\n;;;€;\r\n"
        '007;"Café ""table"", oak";01234;1.249,50 €;15.03.2024\r\n;;;;\r\n'
        '8;"Sofa; soft";90210;(3);02.01.2024\r\nTotal;;;1.246,50;\r\n'
    ).encode(),
    "tabs.tsv": "\n".join("\t".join(map(str, row)) for row in [ROWS[0], *map(dict.values, ROWS)]).encode(),
    "pandas.csv": "".join(
        f"{index},{line}\n" for index, line in zip(["", 0, 1], CSV.splitlines(), strict=True)
    ).encode(),
    "book.xlsx": make_workbook(notes=[["Read me"], ["first"]], stock=[["Stock"], [], list(ROWS[0]), *CELLS]),
    "table.parquet": make_parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_is_read_with_or_without_suffix_and_compression(name):
    content = FILES[name]
    assert read_documents(name, content) == read_documents("unnamed", content) == EXPECTED
    for suffix, module in {"gz": gzip, "xz": lzma, "bz2": bz2}.items():
        assert read_documents(f"{name}.{suffix}", module.compress(content)) == EXPECTED
    assert read_documents("unnamed", gzip.compress(content)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_spreadsheet_export_encodings_are_detected(encoding):
    content = CSV.replace("\n", "\r\n").encode(encoding)
    assert read_documents("a.csv", content) == read_documents("unnamed", gzip.compress(content)) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("cp1252", "Men’s “best” sofa – größer"),
        ("cp1251", "Кожаный диван из дуба"),
        ("cp1250", "Łóżko dębowe z szufladą"),
        ("cp932", "革のソファと木製のテーブル"),
        ("utf-8", "Кожаный диван 🛋"),
    ],
)
def test_encoding_is_detected_when_only_the_last_line_is_non_ascii(encoding, title):
    messages, rows = [], "".join(f"{number},oak table\n" for number in range(20_000))
    documents = read_documents("a.csv", f"id,title\n{rows}last,{title}\n".encode(encoding), messages=messages)
    assert documents["last"]["title"] == title
    assert [f"read as {encoding}" in message for message in messages] == [True] * (encoding != "utf-8")


def test_explicit_encoding_overrides_detection():
    assert (
        read_documents("a.csv", "id,title\n1,Größe\n".encode("cp850"), encoding="cp850")["1"]["title"]
        == "Größe"
    )


def test_one_invalid_utf_8_line_raises_instead_of_selecting_a_code_page():
    with pytest.raises(ExpanderError, match=r"line 32: the text is not utf-8"):
        read_documents("a.csv", ("id,title\n" + "1,café\n" * 30).encode() + b"2,caf\xc3\n")


PRODUCT = {"sku": "A1", "variants": [{"id": 1}, {"id": 2}]}


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [("a.jsonl", PRODUCT, {}), ("unnamed", PRODUCT, {"format": "jsonl"}), ("a.json", [PRODUCT], {})],
)
def test_single_record_with_nested_list_is_one_document(name, content, options):
    assert list(read_documents(name, format_json_lines([content]), **options).values()) == [PRODUCT]


def test_single_object_is_unwrapped_only_if_other_keys_are_envelope_metadata():
    assert (
        read_documents(
            "a.json", format_json_lines([{"status": "ok", "next_page": "/2", "total": 2, "items": ROWS}])
        )
        == EXPECTED
    )
    with pytest.raises(ExpanderError, match=r"one document, since it has 'sku'.*--format jsonl"):
        read_documents("a.json", format_json_lines([PRODUCT]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[\n{"id": 1},\n{"id": oops}\n]', "line 3: not valid JSON"),
        ("a.json", '[\n{"id": 1},\n', "not valid JSON"),
        ("a.jsonl", '{"delete": {"_id": 1}}\n', "line 1: the delete action is not supported"),
        (
            "a.jsonl",
            '{"index": {}}\n{"index": {}}\n{"a": 1}',
            "line 2: expected a document after the bulk action",
        ),
        ("a.jsonl.gz", gzip.compress(FILES["lines.jsonl"])[:-20], "cannot read"),
        ("a.jsonl.gz", gzip.compress(FILES["lines.jsonl"])[:20] + bytes(range(200)), "cannot read"),
        ("a.jsonl.xz", lzma.compress(FILES["lines.jsonl"])[:-30], "cannot read"),
        ("a.csv", 'id,title\n1,a\n2,"open\n3,c\n', "line 3: a quoted cell is not closed"),
        ("a.csv", "id,title\n1,a\n2,b,c\n3,d\n", "line 3: 3 cells"),
        ("a.csv", "1,sofa\n2,lamp\n", "line 1: expected a header row"),
        ("a.csv", "id,title,Title\n1,a,b\n", "two columns are named 'title'"),
        ("a.csv", "id;n\n1;1.250\n", "line 2: '1.250' in column 'n' .* --decimal"),
        ("a.csv", "id,day\n1,01/02/2024\n", "line 2: '01/02/2024' in column 'day' .* --date-format"),
        ("a.xlsx", b"PK\x03\x04 cut short", "not a readable workbook"),
        ("a.xlsx", make_workbook(a=[["id", "t"], [1, "x"]], b=[["id", "t"], [2, "y"]]), "--sheet"),
        ("a.parquet", FILES["table.parquet"][:-9], "not a readable Parquet file"),
        ("a.xml", "<products/>", "cannot detect the format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_invalid_or_ambiguous_file_raises_with_cause(name, content, message):
    with pytest.raises(ExpanderError, match=message):
        read_documents(name, content)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,200", "3.5"], {}, [1200, 3.5]),
        (["1,200", "3,5"], {}, [1.2, 3.5]),
        (["1,200"], {"decimal": "."}, [1200]),
        (["1.250"], {"delimiter": ","}, [1.25]),
        (["$1,200.50", "N/A", "-$3", "1.5E+03"], {}, [1200.5, None, -3, 1500]),
        (["12", "007"], {}, ["12", "007"]),
        (["12", "1E5"], {}, ["12", "1E5"]),
        (["+4930123456", "12345678901234567890"], {}, ["+4930123456", "12345678901234567890"]),
        (["NA", "DE"], {}, ["NA", "DE"]),
        (["None", "-"], {}, ["None", "-"]),
        (["TRUE", "false"], {}, [True, False]),
        (["01/02/2024", "13/02/2024 08:30"], {}, ["2024-02-01", "2024-02-13T08:30:00"]),
        (["1/13/2024 12:05 AM", "Jan 2, 2024"], {}, ["1/13/2024 12:05 AM", "Jan 2, 2024"]),
        (["1/13/2024 12:05 AM", "1/2/2024 1:05:09 pm"], {}, ["2024-01-13T00:05:00", "2024-01-02T13:05:09"]),
        (["01/02/2024"], {"date_format": "%m/%d/%Y"}, ["2024-01-02"]),
    ],
)
def test_cell_type_is_inferred_from_the_whole_column(cells, options, expected):
    assert read_column(*cells, **options) == expected


def test_cell_that_forces_a_text_column_is_reported():
    messages = []
    assert read_column("12", "call us", messages=messages) == ["12", "call us"]
    assert "line 3: column 'value' is read as text, because of 'call us'" in messages[0]


def test_quotes_in_unquoted_tsv_are_literal():
    assert read_documents("a.tsv", 'id\ttitle\n1\t"Best" sofa\n2\t"open\n') == {
        "1": {"id": "1", "title": '"Best" sofa'},
        "2": {"id": "2", "title": '"open'},
    }


@given(
    st.lists(st.text('ab,;|\t"\n é', max_size=12).map(lambda text: f"x{text}x"), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
@example(["x,x", "x,\n,x"], ";")
@example(["x\n,\n,\n,x"], ";")
def test_any_text_round_trips_with_any_delimiter(texts, delimiter):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert [fields["text"] for fields in read_documents("a.csv", content.getvalue()).values()] == texts


@pytest.mark.parametrize("title", ["", "Stock list\n", "Stock list, May\n", "Stock list;\n\n", "sep=;\n"])
def test_header_determines_delimiter_when_cells_contain_commas(title):
    assert read_documents("a.csv", f'{title}id;text\n0;x,x\n1;"x,\n,x"\n') == {
        "0": {"id": "0", "text": "x,x"},
        "1": {"id": "1", "text": "x,\n,x"},
    }


@pytest.mark.parametrize("title", ["Stock list", "Stock list, May", "Stock | May"])
def test_title_row_does_not_determine_delimiter(title):
    content = f"{title}\nid;price;name\n1;2,5;sofa\n2;3,5;lamp\n"
    assert [fields["price"] for fields in read_documents("a.csv", content).values()] == [2.5, 3.5]


def test_short_rows_that_contain_another_delimiter_are_not_a_header():
    assert list(read_documents("a.csv", "id,title\n1,sofa\na|b\nc|d\n")) == ["1", "a|b", "c|d"]


def test_directory_yields_one_document_per_page_with_relative_path_as_id(tmp_path):
    pages = {
        "site/guide/start.md": "---\ntitle: Start\n---\n# First\n\nSome *bold*\n[link](http://example.com)\n",
        "site/about.html": "<title>About</title><style>p{}</style><nav>Home</nav><p>We</p><p>sell</p>",
        "site/read_me.txt": "a <b>c</b>\r\n",
        "site/package.json": "{}",
        "site/.git/notes.txt": "hidden",
        "other/about.html": "<p>Them</p>",
    }
    for name, text in pages.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    messages = []
    assert read_paths(tmp_path / "site", messages=messages) == {
        "guide/start.md": {"title": "Start", "text": "First\nSome bold link"},
        "about.html": {"title": "About", "text": "We\nsell"},
        "read_me.txt": {"title": "read me", "text": "a <b>c</b>"},
    }
    assert "package.json" in messages[0]
    with pytest.raises(ExpanderError, match="would both have the id"):
        read_paths(tmp_path / "site", tmp_path / "other")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("if a < b and c > d", "if a < b and c > d"),
        ("List<String> R&D?a=1&copy=2", "List<String> R&D?a=1&copy=2"),
        ("fish &amp; chips<br>to go", "fish & chips\nto go"),
        ("<ul><li>one</li><li>t<i>w</i>o</li></ul>", "one\ntwo"),
    ],
)
def test_strip_markup_removes_only_html(text, expected):
    assert strip_markup(text) == expected


@pytest.mark.parametrize(
    ("rows", "expected_brands"),
    [
        ("Shell,,,5|Total,,,7|Esso,,,3", ["Shell", "Total", "Esso"]),
        ("Shell,,,5|Esso,,,3|Total,,,7", ["Shell", "Esso", "Total"]),
        ("Shell,,,5|Total,,,5", ["Shell", "Total"]),
        ("Shell,1,,0|Esso,2,,0|Total,3,,0", ["Shell", "Esso", "Total"]),
        ("Shell,1,,5|Esso,2,,3|Total,,,8", ["Shell", "Esso"]),
        ("Shell,,,5|Subtotal,,,5|Esso,,,3|Aral,,,1|Total,,,4|Grand total,,,9", ["Shell", "Esso", "Aral"]),
    ],
)
def test_row_is_skipped_as_totals_only_if_it_has_the_sums(rows, expected_brands):
    documents = read_documents("a.csv", "brand,id,note,stock\n" + rows.replace("|", "\n"))
    assert [fields["brand"] for fields in documents.values()] == expected_brands

"""Reading queries and relevance judgments in the BEIR, TREC and Quepid formats."""

import pytest

from expander.errors import ExpanderError
from expander.readers.judgments import read_judged_queries

EXPECTED = {"red sofa": {"007": 2, "d2": 0}, "café, small": {"d3": 1}}
JSON_LINES = '{"_id": "51", "text": "red sofa"}\n{"_id": 52, "text": "café, small"}\n'
TOPICS = (
    "<top>\n<num> Number: 051\n<title> Topic: red\n sofa\n<desc> Description:\nLong.\n</top>\n"
    "<top><num>52</num><title>café, small</title></top>"
)
BEIR = "query-id\tcorpus-id\tscore\n51\t007\t2\n51\td2\t0\n52\td3\t1\n"
TREC = "51 0 007 2\n51 0 d2 0\n\n52\tQ0\td3\t1\n"
QUEPID = 'query,docid,rating\nred sofa,007,2.0\nred sofa,d2,0\nred sofa,d9,\nunrated\n"café, small",d3,1\n'


@pytest.fixture
def read_files(tmp_path):
    def write_file(name, text, **write_options):
        if text is None:
            return None
        (tmp_path / name).write_text(text, **{"encoding": "utf-8", **write_options})
        return tmp_path / name

    return lambda queries, judgments, name="queries.txt", **write_options: read_judged_queries(
        write_file(name, queries, **write_options), write_file("judgments", judgments, **write_options)
    )


@pytest.mark.parametrize(
    "write_options",
    [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}, {"encoding": "utf-16"}, {"encoding": "cp1252"}],
)
@pytest.mark.parametrize(
    ("queries", "judgments"),
    [
        (JSON_LINES, BEIR),
        (TOPICS, TREC),
        ("51\tred sofa\n52\tcafé, small\n", TREC),
        ("qid\tquery\n51\tred sofa\n52\tcafé, small\n", BEIR.partition("\n")[2]),
        (JSON_LINES, "query,document,grade\n51,007,2\n51,d2,0\n52,d3,1"),
        (None, QUEPID),
        (None, f"Ratings for May; final\n\n{QUEPID}"),
        (None, "query;docid;rating\nred sofa;007;2,0\nred sofa;d2;0,0\ncafé, small;d3;1,00"),
        (
            None,
            'query,docid,Ann,Bo\nred sofa,007,1.0,3.0\nred sofa,d2,,0\nred sofa,d9,,\n"café, small",d3,0|2,',
        ),
        ("Topics\tMay\nqid\tquery\n51\tred sofa\n52\tcafé, small\n", TREC),
        (None, QUEPID.partition("\n")[2]),
        (None, "Rating; Doc ID; Query\n2;007;red sofa\n;;\n0;d2;red  sofa\n1;d3;café, small"),
        ("red sofa\ncafé, small\n", QUEPID),
    ],
)
def test_every_format_yields_the_same_judgments(read_files, queries, judgments, write_options):
    judged = read_files(queries, judgments, **write_options)
    assert {text: judged.grades[query] for query, text in judged.queries.items()} == EXPECTED


def test_queries_without_judgments_are_read_from_lines_or_table(read_files):
    expected = ['"red" sofa', "café, small"]
    assert list(read_files('"red" sofa\n\ncafé, small\n', None).queries.values()) == expected
    table = 'count,query\n9,"""red"" sofa"\n3,"café, small"\n'
    assert list(read_files(table, None, name="log.csv").queries.values()) == expected


def test_skipped_queries_are_counted(read_files):
    judged = read_files(JSON_LINES, "51 0 d1 1\n60 0 d1 1\n61 0 d1 1")
    assert list(judged.queries) == ["51"]
    assert [note[-2:] for note in judged.notes] == ["1.", "2."]


@pytest.mark.parametrize(
    ("queries", "judgments", "message"),
    [
        (None, BEIR, "--queries"),
        (None, "query,docid,rating\nsofa,d1,good", "line 2: the grade 'good'"),
        (None, "Title\nquery;docid;rating\nsofa;d1;1,5,0", "line 3: the grade '1,5,0'"),
        (None, "query,docid,rank\nsofa,d1,1", "line 1: expected the header"),
        (None, "query,docid,rating\nred, sofa,d1,1", "line 2: 4 values"),
        (None, "query,docid,rating\nsofa,d1,1\nsofa,d1,2", "line 3: .*another grade"),
        (None, 'query,docid,rating\n"sofa,d1,1\nrug,d2,1', "line 3"),
        (None, "what,which,how\nsofa,d1,1", "line 1: expected the header"),
        (None, "", "no judgments"),
        (JSON_LINES, "51 0 d1 1\n52 0 d1", "line 2"),
        (JSON_LINES, "9 0 d1 1", "no query"),
        (JSON_LINES + "{oops\n", TREC, "line 3"),
        ("1\tsofa\n1\trug", TREC, "line 2: .*another query"),
        ("\n", None, "no queries"),
    ],
)
def test_invalid_file_raises_with_cause(read_files, queries, judgments, message):
    with pytest.raises(ExpanderError, match=message):
        read_files(queries, judgments)

"""`query_string`, `simple_query_string` and `?q=`."""

import pytest

from tests.support.rewriting import build_match, build_syntax_query, get_ids, make_substitute


@pytest.mark.parametrize(
    ("query_type", "text", "expected"),
    [
        (
            "simple_query_string",
            "sofa + -leather",
            {"sofa", "sofa couch", "couch", "hide couch", "cheap couch"},
        ),
        ("simple_query_string", "(cheap | hide) + sofa", {"cheap couch", "hide couch"}),
        ("simple_query_string", 'leat* + sofa + -"sofa couch"', {"leather sofa", "leather couch"}),
        ("simple_query_string", '"leather sofa" zebra', {"leather sofa", "zebra"}),
        ("query_string", "sofa -leather", {"sofa", "sofa couch", "couch", "hide couch", "cheap couch"}),
        ("query_string", "(cheap OR hide) AND sofa", {"cheap couch", "hide couch"}),
        ("query_string", "+sofa +text:leather", {"leather sofa", "leather couch"}),
        ("query_string", "sofa && leather", {"leather sofa", "leather couch"}),
        ("query_string", "sofa AND price:[10 TO 11]", {"sofa couch", "hide couch", "cheap couch"}),
    ],
)
def test_operators_apply_to_substitutes(sofa_searcher, query_type, text, expected):
    assert sofa_searcher.find_ids(build_syntax_query(query_type, text)) == expected


@pytest.mark.parametrize(
    ("query_type", "text"),
    [
        *(
            ("simple_query_string", text)
            for text in ('"leather sofa" cheap', "cheap -sofa", "cheap -(a (b) sofa)")
        ),
        *(("simple_query_string", text) for text in ("sofa*", "sofa~1", '"a sofa', r"\"sofa")),
        *(("query_string", text) for text in ('"leather sofa" cheap', "cheap NOT sofa", "cheap -(a sofa)")),
        *(
            ("query_string", text)
            for text in ("sofa*", "sofa~1", "sofa^2", "title:sofa", "! sofa", "(sofa", "sofa^1.2.3")
        ),
    ],
)
def test_only_plain_words_are_expanded(sofa_searcher, query_type, text):
    assert sofa_searcher.is_unchanged(build_syntax_query(query_type, text))


def test_multiword_source_does_not_span_operator(sofa_catalog):
    searcher = sofa_catalog.make_searcher(make_substitute("lawn chair", "deckchair"))
    assert searcher.is_unchanged(build_syntax_query("query_string", "lawn OR chair"))
    assert searcher.find_ids(build_syntax_query("query_string", "zebra OR (lawn chair)")) == {
        "zebra",
        "lawn seed",
        "deckchair",
    }


@pytest.mark.parametrize("query_type", ["query_string", "simple_query_string"])
@pytest.mark.parametrize("term", ["couch OR tag:*", 'x") | (*', "OR"])
def test_substitute_is_never_parsed_as_query_syntax(sofa_catalog, query_type, term):
    searcher = sofa_catalog.make_searcher(make_substitute("sofa", term))
    assert searcher.find_ids(build_syntax_query(query_type, "leather sofa", default_operator="and")) == {
        "leather sofa"
    }


def test_url_query_is_expanded_with_its_options(sofa_searcher):
    params = {"q": "leather sofa", "df": "text", "default_operator": "AND", "lenient": ""}
    assert set(get_ids(sofa_searcher.send({"query": build_match("zebra")}, params))) == {
        "leather sofa",
        "leather couch",
    }


def test_url_query_without_expansions_stays_in_url(sofa_searcher):
    rewrite = sofa_searcher.rewriter.rewrite({}, params={"q": "zebra"})
    assert (rewrite.changed, rewrite.body, rewrite.params) == (False, {}, {"q": "zebra"})

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expander.readers.encoding import decode_text
from expander.rules.format import (
    Block,
    QueryRule,
    RuleError,
    Synonyms,
    Term,
    clean_term,
    format_rules,
    parse_rules,
)
from expander.rules.importing import import_rules


def create_rule(*terms, sources=(), pov=()):
    return Synonyms(
        sources, tuple(Term(*term) if isinstance(term, tuple) else Term(term) for term in terms), pov
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sofa, couch ,settee", create_rule("sofa", "couch", "settee")),
        ("ice   box,fridge,,,", create_rule("ice box", "fridge")),
        ("i-pod, i pod => ipod", create_rule("ipod", sources=("i-pod", "i pod"))),
        (
            "footwear=>sandal|0.4, boot | .5",
            create_rule(("sandal", 0.4), ("boot", 0.5), sources=("footwear",)),
        ),
        ("00731 => 731", create_rule("731", sources=("00731",))),
        (r"a\,a, b\=>b => c\|c, d\\", create_rule("c|c", "d\\", sources=("a,a", "b=>b"))),
        ("c#, csharp, #2 pencil", create_rule("c#", "csharp", "#2 pencil")),
        ("sofa, couch  # furniture, soft", create_rule("sofa", "couch")),
        ('"hot dog", 12", sausage', create_rule("hot dog", '12"', "sausage")),
        (
            "#@pov fishing, lake: bass => perch",
            create_rule("perch", sources=("bass",), pov=("fishing", "lake")),
        ),
        ("#@block raise, lower", Block(("raise", "lower"))),
        ("#@block apple", Block(("apple",))),
        ("#@ban-values brand", Block(("brand",), kind="ban-values")),
        ("#@fields en, t*: #@pov x: a, b", create_rule("a", "b", pov=("x",))._replace(fields=("en", "t*"))),
    ],
)
def test_line_is_parsed_as_in_solr(line, expected):
    assert list(parse_rules(line)) == [expected]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a => b => c", "one '=>'"),
        ("a =>", "both sides"),
        ("=> b", "both sides"),
        ("a => b|heavy", "weight"),
        ("a => b|0", "weight"),
        ("a => b|0,4", "weight"),
        ("a => b|nan", "weight"),
        ("a => b|1.5", "weight"),
        ("a|0.5 => b", "only a term that is added"),
        ("a, |0.5", "empty"),
        ('"sofa, couch",', "quotation"),
        ("a\0, b\0", "control"),
        ("a, " + "b" * 201, "longer"),
        ("#@pov fishing bass => perch", "point of view"),
        ("#@block a, b, c", "block"),
        ("#@ban a, b", "ban"),
        ("#@replace a => b, c", "replacement"),
        ("#@delete a => b", "deletion"),
        ("#@raise a", "boost"),
        ("#@lower a => b|0.5", "above 1"),
        ("#@fields title: #@delete a", "cannot follow"),
        ("#@fields title gift => present", "fields"),
    ],
)
def test_invalid_line_reports_its_location_and_cause(line, message):
    with pytest.raises(RuleError, match=f"mine.txt, line 3: .*{message}"):
        list(parse_rules(f"# heading\r\nx, y\r\n{line}\r\n", "mine.txt"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_line_endings_and_byte_order_marks_are_ignored(ending, encoding):
    content = ending.join(["café, bistro", "", "  ", "a => b|0.5", ""]).encode(encoding)
    assert format_rules(parse_rules(decode_text(content, "f"))) == "café, bistro\na => b|0.5\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_windows_encodings_are_decoded(encoding):
    assert decode_text("a, b\ncafé, bistro".encode(encoding), "f") == "a, b\ncafé, bistro"


def test_comments_stay_with_their_rule():
    text = "# seating\n#block of text, not a directive\nsofa, couch\n"
    assert format_rules(parse_rules(text)) == text


texts = st.text("ab é東\\,|=>#@:\"';(-<[{/→", min_size=1, max_size=8).filter(str.strip).map(clean_term)
terms = st.builds(Term, texts, st.none() | st.floats(1e-6, 1))


def generate_tuples(items, min_size, max_size=3):
    return st.lists(items, min_size=min_size, max_size=max_size).map(tuple)


entries = (
    st.builds(
        Synonyms,
        generate_tuples(texts, 1),
        generate_tuples(terms, 1),
        generate_tuples(texts, 0),
        st.just(()),
        generate_tuples(texts, 0),
    )
    | st.builds(
        Synonyms,
        st.just(()),
        generate_tuples(terms, 2),
        generate_tuples(texts, 0),
        st.just(()),
        generate_tuples(texts, 0),
    )
    | st.builds(Block, generate_tuples(texts, 1, 2), st.just(()), st.just("block"))
    | st.builds(Block, generate_tuples(texts, 1, 1), st.just(()), st.sampled_from(["ban", "ban-values"]))
    | st.builds(QueryRule, st.just("delete"), generate_tuples(texts, 1), *[st.just(())] * 4)
)


@pytest.mark.parametrize("terms", [("block party", "fiesta"), ("half", "semi", "0.5"), ("a <- b", "c")])
def test_terms_that_look_like_mistakes_are_escaped(terms):
    assert import_rules(create_rule(*terms).line, "export").entries == [create_rule(*terms)]


@settings(max_examples=500)
@given(st.lists(entries, max_size=4))
def test_formatted_entries_round_trip(original_entries):
    assert list(parse_rules(format_rules(original_entries))) == original_entries
    assert import_rules(format_rules(original_entries), "export").entries == original_entries


@given(st.text('ab ,|=>#\\"0.5:;\t', max_size=14))
def test_parsed_lines_round_trip(line):
    try:
        parsed_entries = list(parse_rules(line))
    except RuleError:
        return
    assert list(parse_rules(format_rules(parsed_entries))) == parsed_entries

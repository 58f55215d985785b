import msgspec
import pytest

from expander.rules.format import RuleError, format_rules
from expander.rules.importing import import_rules


def import_text(text):
    entries, skipped = import_rules(text, "f")
    return format_rules(entries).splitlines(), [rule.reason for rule in skipped]


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("famine hunger", "famine, hunger"),
        ("famine / hunger", "famine, hunger"),
        ("famine\thunger", "famine, hunger"),
        ("famine -> hunger, starvation", "famine => hunger, starvation"),
        ("famine = hunger, starvation", "famine => hunger, starvation"),
        ("famine: hunger, starvation", "famine => hunger, starvation"),
        ("famine ==> hunger", "famine => hunger"),
        ("famine = > hunger", "famine => hunger"),
        ("famine => hunger; starvation", "famine => hunger, starvation"),
        ("famine <=> dearth", "famine, dearth"),
        ("飢饉、飢餓", "飢饉, 飢餓"),
        ("#@pov war: famine -> hunger", "#@pov war: famine => hunger"),
        ("@block famine, drought", "#@block famine, drought"),
        ("#block famine", "#@block famine"),
        ("# @block famine", "#@block famine"),
        ("#@Blok famine", "#@block famine"),
        ("#@block fridge -> refrigerator", "#@block fridge, refrigerator"),
        ("#@block fridge => refrigerator", "#@block fridge, refrigerator"),
        ("#@block fridge refrigerator", "#@block fridge, refrigerator"),
        ("block fridge, refrigerator", "#@block fridge, refrigerator"),
        ("commode => toilet, 0.4", "commode => toilet|0.4"),
        ("commode => toilet^0.4", "commode => toilet|0.4"),
        ("toilet^0.4", "toilet|0.4"),
        ("settee, couch <- sofa", "sofa => settee, couch"),
        ("#@replace notebook -> laptop", "#@replace notebook => laptop"),
        ("#@delet cheap", "#@delete cheap"),
        ("#pov war: famine => hunger", "#@pov war: famine => hunger"),
    ],
)
def test_likely_mistake_is_rejected_with_a_valid_fix(line, fix):
    with pytest.raises(RuleError) as error_info:
        import_text(f"a, b\n{line}")
    assert f"f, line 2: {line!r}: did you mean {fix!r}?" in str(error_info.value)
    assert import_text(fix) == ([fix], [])


@pytest.mark.parametrize(
    "line",
    [
        "c++, cpp",
        "a=>b",
        "block heel, chunky heel",
        '"block party", fiesta',
        '#@block "hot dog"',
        "half, 0.5",
        "half, 1/2, 0.5",
        "#delete later\na, b",
        "sofa,\tcouch\t=>\tsettee",
        "16:9, widescreen",
        ";), wink",
        "@home, at home",
        r"e\=mc2, relativity",
        "sofa, couch # seats; soft -> hard",
        "#block of text, not a directive\na, b",
        "# block famine\na, b",
        "// temp -> temperature\na, b",
    ],
)
def test_unusual_valid_line_is_accepted(line):
    assert len(import_rules(line, "f").entries) == 1


QUERQY = """
# computers
notebook =>
    SYNONYM: laptop  # the usual word
    synonym(0.5): portable computer
    UP(100): thin
    @_id: "one"
    @{
       enabled: true,
       group: "a => b"
    }@
"cheap" =>
    SYNONYM: budget
kinder* =>
    SYNONYM: kinder $1
tv =>
    SYNONYM: telly
    @enabled: false
c\\# =>
    SYNONYM(2): csharp
    DELETE
electric razor =>
    DOWN(9): scooter
    UP(4): * brand:"Acme Blades"
    UP(4): * price:[1 TO 9]
    FILTER: -toy
cheap iphone =>
    DELETE: cheap
buy =>
    DELETE
"""


@pytest.mark.parametrize("text", [QUERQY, msgspec.json.encode({"config": {"rules": QUERQY}}).decode()])
def test_querqy_common_rules_are_converted(text):
    lines, skipped = import_text(text)
    assert lines == [
        "#@raise notebook => thin|11.0",
        "notebook => laptop, portable computer|0.5",
        "#@replace c\\# => csharp",
        "#@lower electric razor => scooter|4.0",
        "#@fields brand: #@raise electric razor => Acme Blades|3.0",
        "#@replace cheap iphone => iphone",
        "#@delete buy",
    ]
    assert [reason.split()[0] for reason in skipped] == ["rules", "rules", "disabled", "rules", "FILTER"]


QUERQY_REPLACE = "# typos\ncheap =>\nmobiles\tcell phone => mobile\ncheap* => cheap\n"
REPLACE_REWRITER = {
    "class": "querqy.opensearch.rewriter.ReplaceRewriterFactory",
    "config": {"rules": QUERQY_REPLACE.replace("\t", " | "), "inputDelimiter": "|"},
}


@pytest.mark.parametrize("text", [QUERQY_REPLACE, msgspec.json.encode(REPLACE_REWRITER).decode()])
def test_querqy_replace_rules_are_converted(text):
    lines, skipped = import_text(text)
    assert lines == ["#@delete cheap", "#@replace mobiles, cell phone => mobile"]
    assert len(skipped) == 1


ALGOLIA = [
    {"objectID": "1", "type": "synonym", "synonyms": ["pants", "trousers, long"]},
    {"objectID": "2", "type": "oneWaySynonym", "input": "tablet", "synonyms": ["ipad", "galaxy tab"]},
    {"objectID": "3", "type": "altcorrection1", "word": "car", "corrections": ["auto"]},
    {"objectID": "4", "type": "placeholder", "placeholder": "<Street>", "replacements": ["st"]},
]


@pytest.mark.parametrize(
    "values", [[ALGOLIA], ALGOLIA, [{"hits": ALGOLIA, "nbHits": 4}], [{"settings": {}, "synonyms": ALGOLIA}]]
)
def test_algolia_synonyms_are_converted(values):
    assert import_text(msgspec.json.Encoder().encode_lines(values).decode()) == (
        ["pants, trousers\\, long", "tablet => ipad, galaxy tab", "car => auto|0.6"],
        ["placeholders"],
    )


def test_wordnet_synonym_filter_is_read_as_synsets():
    synonyms = ["s(100000001,1,'abstain',v,1,0).", "s(100000001,2,'refrain',v,1,0)."]
    text = msgspec.json.encode({"format": "wordnet", "synonyms": synonyms}).decode()
    assert import_text(text) == (["abstain, refrain"], [])


@pytest.mark.parametrize(("count", "skipped"), [(2, []), (25, ["the rest of a synonym set"])])
def test_truncated_synonym_set_is_reported(count, skipped):
    rules = [{"id": "1", "synonyms": "hello, hi"}, {"synonyms": "bye => goodbye"}]
    text = msgspec.json.encode({"count": count, "synonyms_set": rules}).decode()
    assert import_text(text) == (["hello, hi", "bye => goodbye"], skipped)


def test_wordnet_synset_becomes_equivalent_terms():
    text = """s(100000001,1,'woods',n,1,0).
        s(100000001,2,'forest',n,1,0).
        s(100000002,1,'wolfish',a,1,0).
        s(100000003,1,'king''s evil',n,1,0).
        s(100000003,2,'scrofula',n,1,0)."""
    assert import_text(text) == (["woods, forest", "king's evil, scrofula"], ["synsets of one word"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"synonyms_set": [', "line 1: invalid JSON"),
        ('{"rules": 1}', "expected"),
        ('[{"synonyms": "a, b"}, {"id": 2}]', "rule 2: expected"),
        ('{"synonyms": ["a -> b"]}', "rule 1: 'a -> b': did you mean"),
        ("a =>\nSYNONIM: b", "line 2: expected 'SYNONYM"),
        ("a =>\nSYNONYM(x): b", "line 2: the weight"),
        ("a =>\nDELETE: b", "line 2: DELETE names"),
        ("a; b => c", "--format querqy-replace"),
        ('[{"type": "oneWaySynonym", "synonyms": ["a"]}]', "rule 1: expected a string in 'input'"),
        ("objectID,type,synonyms\n1,synonym,sofa", "as JSON"),
        ("a =>\nSYNONYM:", "line 2: a term is empty"),
        ("s(1,1,'a',n,1,0).\nsofa, couch", "line 2: expected s"),
    ],
)
def test_invalid_file_is_rejected_with_its_location(text, message):
    with pytest.raises(RuleError, match=message):
        import_text(text)

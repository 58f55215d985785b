from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from click.testing import CliRunner

from expander.cli import main
from expander.errors import ExpanderError
from expander.expand.planner import Planner
from expander.model.store import Shelf
from expander.rules.editing import RuleEditor, create_block
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_model_directory


@pytest.fixture
def model_store(models):
    return Shelf(models, "shop")


@pytest.fixture
def run_rules(models):
    def run_command(*arguments, text=None, status=0):
        command = ["rules", *arguments, "--index", "shop", "--models", str(models)]
        result = CliRunner().invoke(main, command, input=text)
        assert result.exit_code == status, result.output
        return result

    return run_command


def get_expansions(model_store, text):
    return {expansion.term: expansion for expansion in Planner.open(model_store).plan(text).expansions}


def test_import_keeps_existing_rules_and_blocks(run_rules):
    run_rules("import", "-", text="a, b")
    run_rules("block", "x", "y")
    counts = msgspec.json.decode(run_rules("import", "-", "--json", text="c => d\nB, a").stdout)
    assert counts == {"added": 1, "updated": 0, "removed": 0, "kept": 2}
    assert run_rules("export").stdout == "#@block x, y\nc => d\nB, a\n"


def test_latest_import_determines_the_weight(run_rules):
    for weight in (0.2, 0.6, 0.2):
        result = run_rules("import", "-", text=f"a => b|{weight}")
    assert "1 updated" in result.stdout
    assert run_rules("list").stdout == "a => b|0.2\n"


def test_replace_reports_removals_keeps_blocks_and_can_be_undone(run_rules):
    run_rules("import", "-", text="a, b\n#@block x")
    assert "removed: a, b" in run_rules("import", "-", "--replace", text="c, d").stdout
    assert run_rules("export").stdout == "#@block x\nc, d\n"
    run_rules("undo")
    assert run_rules("export").stdout == "a, b\n#@block x\n"


@pytest.mark.parametrize(("text", "message"), [("c, d\ne => f|x", "line 2"), ("# nothing", "no rules")])
def test_invalid_file_changes_nothing(run_rules, text, message):
    run_rules("import", "-", text="a, b")
    assert message in run_rules("import", "-", "--replace", text=text, status=1).stderr
    assert run_rules("export").stdout == "a, b\n"


def test_rules_and_blocks_can_be_listed_and_removed(run_rules):
    run_rules("import", "-", text="a, b\nsofa => couch|0.4\n#@block x, y")
    run_rules("remove", run_rules("list", "SOFA").stdout)
    run_rules("unblock", "y", "x")
    assert run_rules("list").stdout == "a, b\n"
    assert "has no" in run_rules("unblock", "y", "x", status=1).stderr


def test_blocked_word_with_separators_stays_one_term(run_rules):
    run_rules("block", "a, b\nc => d")
    assert [entry["block"] for entry in msgspec.json.decode(run_rules("list", "--json").stdout)] == [
        ["a, b c => d"]
    ]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("x, y", "meets '#@block x, y'"),
        ("lonely", "one term only"),
        ("each, of", "never adds 'of': the analyzer drops it"),
        ("retinol, vitamin a", "never adds 'vitamin a': the analyzer drops its first or last word"),
        ("mug, Mugs", "already takes its terms for the same"),
        ("#@fields titel: mug, cup", "no text field titel"),
        ("#@ban-values brand", "no values of a keyword field 'brand'"),
    ],
)
def test_ineffective_rule_is_reported(run_rules, model_store, tmp_path, line, reason):
    model_store.publish_model(learn_model_directory(tmp_path, ["red mug"]))
    result = run_rules("import", "-", "--json", text=f"#@block x, y\n#@fields tit*: sofa, couch\n{line}")
    (ineffective_rule,) = msgspec.json.decode(result.stdout)["idle"]
    assert ineffective_rule["line"] == line
    assert reason in ineffective_rule["reason"]
    assert reason in result.stderr


def test_import_reports_skipped_rules(run_rules):
    result = run_rules("import", "-", text="tv =>\nSYNONYM: telly\n" + "FILTER: oled\n" * 8)
    assert "Left out: FILTER instructions: 'line 3: tv => FILTER: oled'" in result.stderr
    assert "and 3 more" in result.stderr
    assert run_rules("list").stdout == "tv => telly\n"


def test_stored_rules_with_mistakes_can_be_listed_and_removed(run_rules, model_store):
    run_rules("block", "x")
    model_store.rules_path.write_text(
        "famine hunger\nfamine -> hunger, starvation\n@block a, b\nsofa, couch\n"
    )
    lines = run_rules("list").stdout.splitlines()
    assert len(lines) == 4
    for line in lines[:3]:
        run_rules("remove", line)
    assert run_rules("list").stdout == "sofa, couch\n"


def test_terms_and_field_values_can_be_banned(run_rules, model_store, tmp_path):
    model_store.publish_model(
        learn_model_directory(tmp_path, ["red mug"], keyword_values={"brand": ["acme"]})
    )
    run_rules("import", "-", text="mug => cup, Acme beaker, tumblers")
    run_rules("block", "--term", "tumbler")
    run_rules("block", "--field", "brand")
    assert list(get_expansions(model_store, "mug")) == ["cup", "Acme beaker"]
    assert Planner.open(model_store).blocks.find_pair_block("mug", "Acme beaker").line == "#@ban-values brand"
    run_rules("unblock", "--field", "brand")
    assert not Planner.open(model_store).blocks.find_pair_block("mug", "Acme beaker")
    assert "It has those of brand" in run_rules("block", "--field", "brnad", status=1).stderr
    assert "give one of" in run_rules("block", "mug", "--term", "cup", status=2).stderr


def test_query_rules_are_listed_exported_and_removed(run_rules):
    text = "#@replace notebook => laptop\n#@delete cheap\n#@fields brand: #@raise tv => acme|2.0\n"
    run_rules("import", "-", text=text)
    assert run_rules("export").stdout == text
    assert [entry["kind"] for entry in msgspec.json.decode(run_rules("list", "--json").stdout)] == [
        "replace",
        "delete",
        "raise",
    ]
    assert run_rules("export", "--for-engine").stdout == ""
    run_rules("remove", "#@delete Cheap")
    assert "cheap" not in run_rules("list").stdout
    run_rules("undo")
    assert run_rules("export").stdout == text


def test_replacing_import_keeps_query_rules_of_other_kinds(run_rules):
    run_rules("import", "-", text="a, b\n#@delete cheap\n#@replace c => d")
    run_rules("import", "-", "--replace", "--format", "querqy-replace", text="e => f")
    assert run_rules("list").stdout == "#@delete cheap\n#@replace e => f\n"


def test_comments_in_a_format_1_file_do_not_become_query_rules(run_rules, model_store):
    run_rules("block", "x")
    model_store.rules_path.write_text("#@delete later\n#@replace these soon\nsofa, couch\n")
    assert run_rules("list").stdout == "sofa, couch\n"
    run_rules("import", "-", text="#@delete cheap")
    assert run_rules("list").stdout == "sofa, couch\n#@delete cheap\n"
    run_rules("undo")
    assert run_rules("list").stdout == "sofa, couch\n"


def test_concurrent_edits_are_all_applied(model_store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: RuleEditor(model_store).add([create_block(f"w{number}")]), range(12)))
    assert len(RuleEditor(model_store).read_entries()) == 12


def test_undo_rejects_a_stale_revision(model_store):
    editor = RuleEditor(model_store)
    first_change = editor.add([create_block("a")])
    editor.add([create_block("b")])
    with pytest.raises(ExpanderError, match="changed since"):
        editor.undo(first_change.revision)


def test_rules_apply_to_a_tiny_corpus_survive_a_rebuild_and_obey_blocks(run_rules, model_store, tmp_path):
    model_store.publish_model(learn_model_directory(tmp_path, ["red mug", "red cup"]))
    run_rules("import", "-", text="mug => cup")
    model_store.publish_model(learn_model_directory(tmp_path, ["red mug", "red cup", "two mugs"]))
    assert get_expansions(model_store, "Mugs")["cup"].origin == "rule"
    run_rules("block", "mug", "cup")
    assert not get_expansions(model_store, "Mugs")


def test_large_file_is_imported_completely(run_rules, model_store, tmp_path):
    model_store.publish_model(learn_model_directory(tmp_path, ["red mug"]))
    run_rules("import", "-", text="".join(f"a{n}, b{n}, c{n} d\n" for n in range(20_000)))
    assert list(get_expansions(model_store, "c19999 d")) == ["a19999", "b19999"]


@pytest.fixture
def load_into_engine(engine, index):
    """A function that loads a synonym file into a `synonym_graph` filter and returns an analyze function."""

    def create_analyzer(exported):
        analysis = {
            "filter": {"exported": {"type": "synonym_graph", "synonyms": exported.splitlines()}},
            "analyzer": {"default": {"tokenizer": "standard", "filter": ["lowercase", "exported"]}},
        }
        engine.request_json("PUT", f"/{index}", {"settings": {"analysis": analysis}})
        return lambda text: {
            token["token"]
            for token in engine.request_json("POST", f"/{index}/_analyze", {"text": text})["tokens"]
        }

    return create_analyzer


CURATED_RULES = r"""
# remarks
sofa, couch, settee
footwear => sandal|0.4, ice boot
1\,000, thousand
#@pov fishing: bass => perch
#@fields title: gift => present
#@block sofa, settee
"""


def test_export_round_trips_and_loads_into_the_engine(run_rules, load_into_engine):
    run_rules("import", "-", text=CURATED_RULES)
    exported = run_rules("export").stdout
    assert exported == CURATED_RULES.lstrip()
    assert load_into_engine(exported)("thousand") == {"thousand", "1,000"}


def test_engine_export_preserves_rule_semantics(run_rules, load_into_engine):
    run_rules("import", "-", text=f"{CURATED_RULES}&, and")
    analyze = load_into_engine(run_rules("export", "--for-engine").stdout)
    assert analyze("footwear") == {"footwear", "sandal", "ice", "boot"}
    assert analyze("sofa") == {"sofa", "couch"}
    assert analyze("bass gift") == {"bass", "gift"}


def test_learned_export_excludes_blocked_pairs(run_rules, model_store, tmp_path, load_into_engine):
    definitions = ["light emitting diode (LED)", "universal serial bus (USB)"]
    texts = [
        f"{product['text']} It has a {definitions[n % 2]}."
        for n, product in enumerate(generate_catalogue(60))
    ]
    model_store.publish_model(learn_model_directory(tmp_path, [*generate_catalogue(400), *texts]))
    run_rules("block", "usb", "universal serial bus")
    analyze = load_into_engine(run_rules("export", "--learned").stdout)
    assert analyze("LED") == {"led", "light", "emitting", "diode"}
    assert analyze("USB") == {"usb"}

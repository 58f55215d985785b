import stat

import msgspec
import pytest

from expander.engine.client import EngineError
from expander.engine.search_template import SearchTemplate
from expander.rules.editing import RuleEditor, create_block
from expander.suggest.suggestions import suggest_rules
from tests.support.building import BuildEnvironment
from tests.support.catalogue import generate_catalogue

# The planner corrects "ketle", but not "wuksack", which needs two edits including its first letter.
QUERY_COUNTS = {
    "ketle": 90,
    "red sofa": 80,
    "zebra": 70,
    "blue wuksack": 30,
    "wuksack": 5,
    "oak tabel xyzzy": 2,
}
EXPECTED_RULE = "wuksack => rucksack"


@pytest.fixture(scope="module")
def built_env(engine, engine_url, new_index_name, tmp_path_factory):
    env = BuildEnvironment(engine, engine_url, new_index_name(), tmp_path_factory.mktemp("suggest"))
    env.build(generate_catalogue(600))
    return env


@pytest.fixture
def env(built_env):
    built_env.model_store.rules_path.write_text("")
    return built_env


def write_query_log(env, counts=QUERY_COUNTS):
    return env.write_file(
        "query,count\n" + "".join(f"{query},{count}\n" for query, count in counts.items()), ".csv"
    )


def test_rules_are_listed_first_with_the_total_count_of_their_queries(env):
    first, *rows_without_rule = suggest_rules(env.engine, env.model_store, QUERY_COUNTS)
    assert (first.rule.line, first.searches, first.other_queries) == (EXPECTED_RULE, 35, ("wuksack",))
    response = env.search(query={"match": {"title": {"query": "blue rucksack", "operator": "and"}}})
    assert (first.query, first.hits) == ("blue wuksack", 0)
    assert first.gained >= response["hits"]["total"]["value"] > 0
    assert all("rucksack" in title for title in first.titles)
    assert [(row.query, row.rule) for row in rows_without_rule] == [
        ("zebra", None),
        ("oak tabel xyzzy", None),
    ]


def test_applying_the_rules_file_removes_its_queries_from_the_suggestions(env, tmp_path):
    rules_path = tmp_path / "suggested.txt"
    assert "wuksack" in env.run_cli("suggest", write_query_log(env), "--rules", rules_path).stdout
    assert "blue" not in rules_path.read_text()
    assert "name a new file" in env.run_cli("suggest", write_query_log(env), "--rules", rules_path).stderr
    env.model_store.rules_path.write_text(rules_path.read_text())
    rows = msgspec.json.decode(env.run_cli("suggest", write_query_log(env), "--json").stdout)
    assert [row["query"] for row in rows] == ["zebra", "oak tabel xyzzy"]


@pytest.mark.parametrize("query", ["kestle", "jacker"])
def test_one_word_query_that_may_be_a_name_gets_no_rule(env, query):
    assert not any(row.rule for row in suggest_rules(env.engine, env.model_store, {query: 9}))


def test_blocked_pair_is_not_suggested(env):
    RuleEditor(env.model_store).add([create_block("wuksack", "rucksack")])
    assert not any(row.rule for row in suggest_rules(env.engine, env.model_store, QUERY_COUNTS))


def test_queries_are_saved_with_mode_0600_unless_no_keep(env):
    env.run_cli("suggest", write_query_log(env))
    assert env.model_store.read_query_counts() == QUERY_COUNTS
    assert stat.S_IMODE(env.model_store.queries_path.stat().st_mode) == 0o600
    env.run_cli("suggest", write_query_log(env), "--no-keep")
    assert env.model_store.read_query_counts() == {}


def test_table_does_not_interpret_markup_or_escape_codes(env):
    output = env.run_cli("suggest", write_query_log(env, {"[b]zzq\x1b[31m": 1})).stdout
    assert "[b]zzq[31m" in output


def test_unparsable_query_counts_as_zero_results(env):
    template = SearchTemplate({"query": {"query_string": {"query": "{{query}}"}}})
    rows = suggest_rules(env.engine, env.model_store, {"sofa": 2, "sofa (": 1}, template=template)
    assert [row.query for row in rows] == ["sofa ("]


def test_template_that_always_fails_raises_an_error(env):
    template = SearchTemplate({"query": {"match": {"title": "{{query}}"}}, "sort": "absent"})
    with pytest.raises(EngineError, match=r"every search failed.*absent"):
        suggest_rules(env.engine, env.model_store, QUERY_COUNTS, template=template)

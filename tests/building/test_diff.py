"""`expander diff`, on indices so small that only rules expand queries and every metric is easy to derive."""

import msgspec
import pytest

from tests.support.building import make_documents

QUERY_LOG = "query,count\nsofa,6\nlamp,3\nsettee,1\n"


def make_titled_documents(*titles):
    return [{"id": str(number), "title": title} for number, title in enumerate(titles)]


PRODUCTS = make_titled_documents("red sofa", "blue sofa", "green couch", "oak lamp", "tin lamp")


@pytest.fixture
def run_diff(env):
    def invoke_diff(*arguments, exit_code=0):
        result = env.run_cli("diff", env.write_file(QUERY_LOG, ".csv"), *arguments)
        assert result.exit_code == exit_code, result.stderr
        return msgspec.json.decode(result.stdout) if "--json" in arguments else result.stdout + result.stderr

    return invoke_diff


@pytest.fixture
def staged_without_lamps(env):
    """Stage a replacement index that has no lamps, one sofa fewer, and a new settee."""
    env.build(PRODUCTS, replace=True)
    env.build(
        make_titled_documents("red sofa", "blue rug", "green settee", "oak rug", "tin rug"),
        replace=True,
        stage=True,
    )


def test_first_model_is_compared_with_unexpanded_searches(env, run_diff):
    env.build(PRODUCTS, stage=True)
    env.model_store.rules_path.write_text("sofa, settee, couch")
    report = run_diff("--json")
    assert (report["against"], report["queries"], report["searches"]) == (None, 3, 10)
    assert [report[key] for key in ("terms_changed", "empty_before", "empty_after", "rescued")] == [
        0.7,
        0.1,
        0,
        0.1,
    ]
    assert [
        (change["query"], change["matches_before"], change["matches_after"]) for change in report["changes"]
    ] == [
        ("settee", 0, 3),
        ("sofa", 2, 3),
    ]
    assert "+couch" in run_diff()
    assert "no model for index" in run_diff("--against", "serving", exit_code=1)


def test_rebuild_of_the_same_documents_has_no_changes(env, run_diff):
    env.build(PRODUCTS)
    env.model_store.rules_path.write_text("sofa, couch")
    env.build(stage=True)
    assert run_diff("--json", "--max-churn", "0", "--max-emptied", "0", "--max-refused", "0")["changes"] == []
    assert run_diff("--json", "--against", "none")["changes"][0]["gained"] == ["couch"]


@pytest.mark.usefixtures("staged_without_lamps")
def test_staged_replacement_is_searched_in_its_index_and_weighted_by_query_count(run_diff):
    report = run_diff("--json")
    assert [report[key] for key in ("emptied", "rescued", "churn")] == [0.3, 0.1, 0.6]
    assert run_diff("--json", "--top", "1")["churn"] == 0.5


@pytest.mark.usefixtures("staged_without_lamps")
@pytest.mark.parametrize(("option", "percentage"), [("--max-emptied", 30), ("--max-churn", 60)])
def test_exceeded_threshold_leaves_the_serving_model_unchanged(env, run_diff, option, percentage):
    serving, state = env.get_serving_state(), env.model_store.read_state()
    assert f"{percentage}% is over {option}" in run_diff(option, percentage - 1, exit_code=1)
    assert run_diff("--json", option, "nan", exit_code=1)["failures"]
    assert (env.get_serving_state(), env.model_store.read_state()) == (serving, state)
    assert env.fetch_documents()["3"]["title"] == "oak lamp"
    run_diff(option, percentage)


@pytest.mark.usefixtures("staged_without_lamps")
def test_judgments_enable_scores_and_the_ndcg_threshold(env, run_diff):
    judgment_options = [
        "--judgments",
        env.write_file("query,docid,rating\nred sofa,0,1\noak lamp,4,1\nlamp oak,3,1\n", ".csv"),
    ]
    report = run_diff("--json", *judgment_options, "--max-ndcg-loss", "20", exit_code=1)
    # "tin lamp" ranked second for "oak lamp", and is absent from the staged index.
    assert report["scores"]["MAP"] == pytest.approx({"before": 2.5 / 3, "after": 2 / 3, "p_value": 1})
    run_diff(*judgment_options, "--max-ndcg-loss", "25")
    assert "need --judgments" in run_diff("--max-ndcg-loss", "1", exit_code=2)
    unmatched_path = env.write_file("query,docid,rating\nsofa,SKU-1,1\n", ".csv")
    assert "--id-field" in run_diff("--judgments", unmatched_path, "--max-ndcg-loss", "1", exit_code=1)


def test_staged_index_is_searched_with_the_alias_filter(env, run_diff):
    products = [product | {"sold": product["id"] != "1"} for product in PRODUCTS]
    env.build(products, replace=True)
    alias = {"index": env.get_serving_state()[0][0], "alias": env.name, "filter": {"term": {"sold": True}}}
    env.engine.request_json("POST", "/_aliases", {"actions": [{"add": alias}]})
    env.build(products, replace=True, stage=True)
    assert run_diff("--json")["changes"] == []


def test_rejected_searches_count_towards_max_refused(env, run_diff):
    env.build(PRODUCTS)
    env.build(stage=True)
    env.model_store.rules_path.write_text("sofa, couch")
    with env.route_through_relay(lambda request, _: b"couch" in request.body and (400, {})) as relayed_env:
        result = relayed_env.run_cli("diff", env.write_file(QUERY_LOG, ".csv"), "--max-refused", "1")
    assert (result.exit_code, "60% is over --max-refused" in result.stderr) == (1, True)


def test_diff_fails_if_the_staged_model_is_missing_or_corrupt(env, run_diff):
    env.build(make_documents(10))
    assert "no staged model" in run_diff(exit_code=1)
    staged_directory = env.model_store.get_version_path(env.build(stage=True).version)
    next(staged_directory.glob("*.npy")).write_bytes(b"")
    assert "damaged" in run_diff(exit_code=1)

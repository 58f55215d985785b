from statistics import fmean

import msgspec
import pytest
from click.testing import CliRunner

from expander.cli import main
from expander.model.store import Shelf
from tests.support.catalogue import COLOURS, generate_catalogue
from tests.support.proxy import open_proxy_client
from tests.support.searching import build_search_body, create_index_with_model, get_ranking

# The text is repeated because only long documents produce topic expansions.
PRODUCTS = [
    product | {"tenant": f"sku {product['_id']}", "text": f"{product['text']} " * 5}
    for product in generate_catalogue(420)
]
RULES = "divan => sofa"
MARKUP = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def model_store(engine, new_index_name, tmp_path_factory):
    model_store = Shelf(tmp_path_factory.mktemp("models"), new_index_name())
    create_index_with_model(
        engine, model_store, [*PRODUCTS, {"_id": "x", "title": f"kettle {MARKUP}"}], rules=RULES
    )
    return model_store


@pytest.fixture
def evaluate(model_store, engine_url, tmp_path, monkeypatch):
    """Return a function that runs `evaluate search`. It passes each keyword argument as a file option."""
    monkeypatch.chdir(tmp_path)

    def invoke_evaluate(*arguments, exit_code=0, **files):
        command = ["evaluate", "search", *arguments, "--index", model_store.index, "--url", engine_url]
        for option, content in files.items():
            (tmp_path / option).write_bytes(
                content.encode() if isinstance(content, str) else msgspec.json.encode(content)
            )
            command += [f"--{option}", option]
        result = CliRunner().invoke(main, [*command, "--models", str(model_store.path.parent)])
        assert result.exit_code == exit_code, result.output
        return msgspec.json.decode(result.stdout) if "--json" in arguments else result.output

    yield invoke_evaluate
    model_store.update_state(tuning={}, add="all")
    model_store.rules_path.write_text(RULES)


def make_judgments(title_words, key="_id"):
    """Return a judgments CSV. A product is relevant to a query if its title has all `title_words[query]`."""
    rows = (
        f"{query},{product[key]},1"
        for query, words in title_words.items()
        for product in PRODUCTS
        if all(word in product["title"] for word in words.split())
    )
    return "\n".join(("query,docid,rating", *rows))


def test_query_matched_only_by_expansion_affects_every_metric(evaluate):
    summary = evaluate("--json", judgments=make_judgments({"divan": "sofa", "zzyzx": "lamp"}))
    assert summary["measures"]["nDCG@10"]["baseline"] == 0
    assert summary["measures"]["nDCG@10"]["expanded"] == pytest.approx(0.5)
    assert summary["zero_result_rate"] == {"baseline": 1, "expanded": 0.5}
    assert (summary["helped"], summary["hurt"], summary["queries_expanded"]) == (1, 0, 1)


def test_run_files_match_the_proxy_rankings_and_reproduce_the_scores(
    evaluate, model_store, engine_url, tmp_path
):
    title_words = {"leather sofa": "leather", "red mug": "red cup"}
    summary = evaluate(
        "--json", judgments=make_judgments(title_words), template=build_search_body("{{query}}")
    )
    report_directory = tmp_path / "expander-report"
    pytrec_eval = pytest.importorskip("pytrec_eval")
    qrels = pytrec_eval.parse_qrel((report_directory / "used.qrels").read_text().splitlines())
    for name, expand in (("baseline", "false"), ("expanded", "true")):
        run = pytrec_eval.parse_run((report_directory / f"{name}.run").read_text().splitlines())
        scores = pytrec_eval.RelevanceEvaluator(qrels, {"map"}).evaluate(run).values()
        assert fmean(score["map"] for score in scores) == pytest.approx(summary["measures"]["MAP"][name])
        with open_proxy_client(engine_url, model_store.path.parent) as proxy:
            response = proxy.post(
                f"/{model_store.index}/_search?expand={expand}",
                json=build_search_body("leather sofa", size=1000),
            )
        assert list(run["1"]) == [document for document, _ in get_ranking(response.json)]


def test_report_includes_scores_over_judged_hits_only(evaluate, tmp_path):
    sofa_ids = [product["_id"] for product in PRODUCTS if "sofa" in product["title"]]
    judgments = f"query,docid,rating\ndivan,{sofa_ids[-1]},1"
    summary = evaluate("--json", judgments=judgments)
    assert summary["measures"]["MAP"]["expanded"] < 1
    assert summary["judged_only"]["MAP"]["expanded"] == summary["judged_only"]["nDCG@10"]["expanded"] == 1
    assert "nDCG@10, judged hits only" in (tmp_path / "expander-report/report.html").read_text()
    assert "nDCG@10, judged hits only 0.0000 1.0000" in " ".join(evaluate(judgments=judgments).split())


def test_beir_directory_needs_no_other_option(evaluate, tmp_path):
    (tmp_path / "beir/qrels").mkdir(parents=True)
    (tmp_path / "beir/queries.jsonl").write_text('{"_id": "q", "text": "script alert"}')
    (tmp_path / "beir/qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq\tx\t1")
    assert "nDCG@10 1.0000" in " ".join(evaluate("beir").split())


def test_template_preserves_its_filter_and_escapes_query_text(evaluate):
    query = {"bool": {"must": {"match": {"title": "#$query##"}}, "filter": {"ids": {"values": ["x"]}}}}
    summary = evaluate("--json", queries='kettle"}}, \\1 {{query}}', template={"query": query, "from": 5})
    assert summary["per_query"][0]["matches"] == {"baseline": 1, "expanded": 1}


def test_judgments_can_identify_documents_by_a_field(evaluate):
    judgments = make_judgments({"divan": "sofa"}, key="tenant")
    assert "--id-field" in evaluate(judgments=judgments)
    assert evaluate("--json", "--id-field", "tenant", judgments=judgments)["helped"] == 1


def test_queries_without_judgments_produce_a_change_report_with_escaped_html(evaluate, tmp_path):
    summary = evaluate("--json", queries=f"divan\nzzyzx\ndivan {MARKUP}")
    assert "measures" not in summary
    assert [row["new_in_top_10"] for row in summary["per_query"]] == [10, 0, 9]
    html = (tmp_path / "expander-report/report.html").read_text()
    assert "<script" not in html
    assert "kettle &lt;script&gt;" in html
    assert "sofa stands for divan" in html


def test_one_failed_search_is_reported_and_all_failed_is_an_error(evaluate):
    template = {"query_string": {"query": "{{query}}"}}
    assert "failed as typed" in evaluate(queries="sofa\n(sofa", template=template)
    assert "every search failed" in evaluate(queries="(sofa", template=template, exit_code=1)


def test_template_without_a_query_placeholder_is_rejected(evaluate):
    assert "{{query}}" in evaluate(queries="sofa", template=build_search_body("sofa"), exit_code=1)


def test_report_does_not_overwrite_its_input(evaluate, tmp_path):
    (tmp_path / "used.qrels").write_text("1 0 x 1")
    assert "overwrite" in evaluate("--qrels", "used.qrels", "--out", ".", queries="sofa", exit_code=1)
    assert (tmp_path / "used.qrels").read_text() == "1 0 x 1"


def make_judgments_from_rankings(model_store, engine_url, expand):
    """Return a judgments CSV for which the proxy's current top 10 is the ideal ranking."""
    rows = ["query,docid,rating"]
    with open_proxy_client(engine_url, model_store.path.parent) as proxy:
        for query in (
            f"{colour} {product_type}" for colour in COLOURS for product_type in ("lamp", "kettle", "table")
        ):
            response = proxy.post(
                f"/{model_store.index}/_search?expand={expand}", json=build_search_body(query)
            ).json
            rows += [
                f"{query},{document},{10 - rank}" for rank, (document, _) in enumerate(get_ranking(response))
            ]
    return "\n".join(rows)


def test_tuning_disables_expansion_if_even_rules_reduce_relevance(evaluate, model_store, engine_url):
    model_store.rules_path.write_text(", ".join(COLOURS))
    judgments = make_judgments_from_rankings(model_store, engine_url, "false")
    summary = evaluate("--json", "--tune", judgments=judgments, template=build_search_body("{{query}}"))
    tuning = summary["tuning"]
    assert tuning["wins"]
    assert tuning["held_out"]["expanded"] == pytest.approx(1)
    assert model_store.read_state().add == tuning["settings"]["add"] == "none"
    assert "--add none" in evaluate("--reset-tuning")


@pytest.mark.parametrize(("initial_strength", "wins"), [(0.0, True), (50.0, False)])
def test_tuning_stores_settings_only_if_they_improve_relevance(
    evaluate, model_store, engine_url, monkeypatch, initial_strength, wins
):
    monkeypatch.setattr("expander.evaluate.search._GRID", {"strength": (0.0, 50.0)})
    model_store.update_state(tuning={"strength": 50.0})
    judgments = make_judgments_from_rankings(model_store, engine_url, "true")
    model_store.update_state(tuning={"strength": initial_strength})
    summary = evaluate("--json", "--tune", judgments=judgments, template=build_search_body("{{query}}"))
    assert summary["tuning"]["wins"] == wins
    assert (model_store.read_state().tuning, model_store.read_state().add) == ({"strength": 50.0}, "all")
    evaluate("--reset-tuning")
    assert model_store.read_state().tuning == {}

import re
import socket

import pytest
from click.testing import CliRunner

from expander.cli import main
from expander.console.app import create_console
from expander.console.workspace import Workspace
from expander.engine.client import Engine
from expander.engine.search_template import SearchTemplate
from ingest.build import build
from tests.support.relay import start_relay


def create_authenticated_client(workspace):
    client = create_console(workspace, "secret").test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = "Bearer secret"
    return client


@pytest.fixture
def client(engine, model_store):
    return create_authenticated_client(Workspace(engine, model_store.path.parent))


@pytest.mark.parametrize(
    ("request_options", "expected_status"),
    [
        ({"headers": {"Origin": "http://shop.example"}}, 403),
        ({"headers": {"Origin": "http://localhost:8000"}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
        ({"headers": {"Sec-Fetch-Site": "same-site"}}, 403),
        ({"headers": {"Host": "shop.example", "Origin": "http://shop.example"}}, 400),
        ({"headers": {"Host": "localhost.shop.example"}}, 400),
        ({"content_type": "text/plain"}, 415),
        ({"method": "GET"}, 405),
    ],
)
def test_cross_origin_request_is_rejected(client, model_store, request_options, expected_status):
    def send_block_request(**options):
        response = client.open(
            "/api/rules/block", json={"index": model_store.index, "source": "sofa"}, **options
        )
        return response.status_code, "#@block" in model_store.rules_path.read_text()

    assert send_block_request(**{"method": "POST", **request_options}) == (expected_status, False)
    assert send_block_request(method="POST", headers={"Origin": "http://localhost"}) == (200, True)


def test_query_rules_are_added_listed_and_shown_in_a_search(client, model_store):
    def post(path, **parameters):
        return client.post(f"/api/{path}", json={"index": model_store.index, **parameters}).json

    entry = {"kind": "replace", "source": "zither", "term": "ocarina"}
    (effect,) = post("rules/add", line="#@replace zither => ocarina")["effects"]
    assert effect["applied"] == [entry]
    assert post("rules")["rules"][0] == {
        "line": "#@replace zither => ocarina",
        "kind": "replace",
        "idle": None,
    }
    assert post("search", q="zither")["terms"]["rules"] == [entry]


def test_accept_and_block_on_a_typo_keep_its_correction(client, model_store):
    def edit_rules(action):
        parameters = {"index": model_store.index, "q": "lether", "source": "lether", "term": "ocarina"}
        response = client.post(f"/api/rules/{action}", json=parameters).json
        return response["saved"], response["effects"][0]["gained"], response["effects"][0]["lost"]

    assert edit_rules("accept") == (["leather => ocarina"], ["ocarina"], [])
    assert edit_rules("block") == (["#@block leather, ocarina"], [], ["ocarina"])


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer "}, {"Authorization": "Bearer sécret"}])
def test_api_routes_require_token(client, model_store, headers):
    anonymous_client, routes = client.application.test_client(), client.application.url_map.iter_rules()
    paths = [re.sub("<.*>", "block", route.rule) for route in routes if route.rule.startswith("/api/")]
    parameters = {"index": model_store.index, "q": "sofa", "word": "sofa", "source": "sofa"}
    assert {anonymous_client.post(path, json=parameters, headers=headers).status_code for path in paths} == {
        403
    }
    assert "#@block" not in model_store.rules_path.read_text()


def test_cors_preflight_and_framing_are_denied(client):
    preflight = client.options("/api/search", headers={"Origin": "http://shop.example"})
    assert "Access-Control-Allow-Origin" not in preflight.headers
    with client.get("/") as page:
        assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("path", "parameters", "expected_message"),
    [
        ("search", {"q": 5}, "q must be"),
        ("search", {"q": "\ud800"}, "Unicode"),
        ("search", {"q": "sofa", "index": "absent"}, "no model"),
        ("search", {"q": "sofa", "relax": "yes"}, "relax must be"),
        ("search", {"q": "sofa", "staged": True}, "no staged model"),
        ("word", {"word": "sofa", "pov": "zzyzx"}, "unknown point of view"),
        ("rules/add", {"line": "a => b => c"}, "one '=>'"),
        ("rules/block", {"source": " "}, "empty"),
    ],
)
def test_invalid_request_returns_400_with_message(client, model_store, path, parameters, expected_message):
    response = client.post(f"/api/{path}", json={"index": model_store.index, **parameters})
    assert response.status_code == 400
    assert expected_message in response.json["error"]


def test_hits_include_rank_in_other_list(client, model_store):
    response = client.post("/api/search", json={"index": model_store.index, "q": "divan velvet"}).json
    ranks = {hit["id"]: rank for rank, hit in enumerate(response["before"]["hits"], 1)}
    for hit in response["after"]["hits"]:
        assert hit["other_rank"] == ranks[hit["id"]] if hit["id"] in ranks else (hit["other_rank"] or 11) > 10
    assert [hit["id"] for hit in response["after"]["hits"]] != list(ranks)


def test_title_with_periods_is_complete_and_highlighted(client, model_store):
    response = client.post("/api/search", json={"index": model_store.index, "q": "ocarina flute"}).json
    title = response["before"]["hits"][0]["title"]
    assert "".join(text for text, _ in title) == "Ocarina 5 in. Clay Flute No. 2 with Lanyard"
    assert [text for text, label in title if label == "typed"] == ["Ocarina", "Flute"]


def test_comparison_uses_custom_template(engine, model_store):
    query = {"bool": {"must": {"match": {"title": "{{query}}"}}, "filter": {"term": {"brand": "Oakum"}}}}
    client = create_authenticated_client(
        Workspace(engine, model_store.path.parent, template=SearchTemplate({"query": query}))
    )
    response = client.post("/api/search", json={"index": model_store.index, "q": "divan"}).json
    assert {hit["title"][0][0].split()[0] for hit in response["after"]["hits"]} == {"Oakum"}


@pytest.mark.parametrize(("setting", "overrides"), [(True, {}), (False, {"relax": True})])
def test_relax_parameter_overrides_index_setting(client, model_store, setting, overrides):
    def get_outcome(**parameters):
        search = {"index": model_store.index, "q": "velvet sofa zither", "all": True, **parameters}
        return client.post("/api/search", json=search).json["after"]["fields"]["expander"]["outcome"]

    model_store.update_state(relax=setting)
    assert (get_outcome(**overrides), get_outcome(relax=False)) == ("relaxed", "expanded")


def test_unusable_related_term_is_listed_as_rejected(client, model_store):
    def fetch_terms(all_words):
        search = {"index": model_store.index, "q": "bass large", "pov": "fishing", "all": all_words}
        return client.post("/api/search", json=search).json["terms"]

    related_terms = {
        expansion["term"] for expansion in fetch_terms(False)["expansions"] if expansion["kind"] == "related"
    }
    assert related_terms
    assert related_terms == {
        rejection["term"]
        for rejection in fetch_terms(True)["rejections"]
        if "only substitutes" in rejection["reason"]
    }


def test_rejected_rewrite_falls_back_to_original_query(engine, model_store):
    with start_relay(engine) as relay, Engine(relay.url) as rejecting_engine:
        relay.script = lambda request: (
            (400, {"error": {"type": "too_many_clauses"}}) if b"couch" in request.body else None
        )
        client = create_authenticated_client(Workspace(rejecting_engine, model_store.path.parent))
        response = client.post("/api/search", json={"index": model_store.index, "q": "sofa"}).json
    assert (response["terms"]["expansions"], response["rewritten"]) == ([], response["request"])
    assert "the engine refused" in response["terms"]["skipped"][0]["reason"]
    assert response["after"]["total"] == response["before"]["total"] > 0


def test_staged_replacement_preview_searches_staged_index(engine, long_document_index, tmp_path):
    model_store, file = long_document_index
    extra_file = tmp_path / "more.jsonl"
    extra_file.write_text('{"id": 999, "title": "Story", "text": "A zither."}')
    build(engine, model_store, [file, extra_file], replace=True, stage=True, workers=1)
    search = {"index": model_store.index, "q": "zither", "staged": True}
    response = (
        create_authenticated_client(Workspace(engine, model_store.path.parent))
        .post("/api/search", json=search)
        .json
    )
    assert [(response[side]["title"], response[side]["total"]) for side in ("before", "after")] == [
        ("Serving model", 0),
        ("Staged model", 1),
    ]


def test_port_in_use_reports_error(models):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        result = CliRunner().invoke(main, ["console", "--port", port, "--models", str(models)])
    assert result.exit_code == 1
    assert f"cannot listen on port {port}" in result.stderr


def test_snippet_option_prints_served_script(client):
    with client.get("/static/expander.js") as response:
        assert CliRunner().invoke(main, ["console", "--snippet"]).stdout == response.text
    assert "renderSummary" in response.text

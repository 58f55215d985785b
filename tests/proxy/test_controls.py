"""Mode changes, rollbacks, model reloads and the word routes of a running proxy."""

import gc
import shutil
import subprocess
import sys
import threading
import weakref

import msgspec
import pytest
from click.testing import CliRunner

from expander.cli import main
from expander.model.store import Shelf
from expander.proxy import loading
from expander.proxy.registry import ModelRegistry
from expander.proxy.settings import Settings
from ingest.build import build
from tests.support.catalogue import generate_catalogue
from tests.support.proxy import OPERATOR_HEADERS, get_metric_samples, open_proxy_client, wait_until
from tests.support.relay import start_relay
from tests.support.searching import (
    build_search_body,
    encode_ndjson,
    get_added_terms,
    get_expander_block,
    get_ranking,
    get_total_hits,
    is_rewritten,
    join_skip_reasons,
    publish_model_copy,
)

SOFA = build_search_body("sofa", size=100)


@pytest.fixture
def run(models, shop):
    def run(*arguments, index=shop):
        return CliRunner().invoke(main, [*arguments, "--index", index, "--models", str(models)])

    return run


@pytest.fixture
def search(proxy, shop):
    def search(body=SOFA):
        proxy.reload()
        return proxy.post(f"/{shop}/_search", json=body).json

    return search


def truncate_model(model_store, version):
    largest_path = max(model_store.get_version_path(version).iterdir(), key=lambda path: path.stat().st_size)
    largest_path.write_bytes(largest_path.read_bytes()[:200])


def test_mode_off_sends_the_original_until_mode_on(run, search, node, engine, shop):
    assert run("mode", "off").exit_code == 0
    response = search()
    assert get_ranking(response) == get_ranking(engine.request_json("POST", f"/{shop}/_search", SOFA))
    assert "off" in join_skip_reasons(response)
    assert [request.json for request in node.requests] == [SOFA]
    run("mode", "on")
    assert "couch" in get_added_terms(search())


def test_a_rollout_is_monotonic_and_consistent_across_pages(run, open_proxy, node, shop):
    proxy = open_proxy(public=(shop,))  # The scripted responses have no word probe.

    def find_expanded_queries(percent, **body):
        assert run("mode", "on", "--percent", percent).exit_code == 0
        proxy.reload()
        node.requests.clear()
        for number in range(60):
            proxy.post(f"/{shop}/_search", json=build_search_body(f"sofa {number}", **body))
        return {number for number, request in enumerate(node.requests) if is_rewritten(request)}

    node.script = lambda request: (200, {"hits": {"hits": []}})
    assert (
        set()
        == find_expanded_queries("0")
        < find_expanded_queries("25")
        < find_expanded_queries("75%")
        < find_expanded_queries("100")
        == set(range(60))
    )
    assert find_expanded_queries("50") == find_expanded_queries(
        "50", size=0, aggs={"brands": {"terms": {"field": "brand"}}}
    )


def test_related_terms_add_no_matches_in_strict_mode(run, search, engine, shop):
    body = build_search_body("computer")
    non_strict_total = get_total_hits(search(body))
    run("mode", "--strict")
    assert (
        get_total_hits(search(body))
        == get_total_hits(engine.request_json("POST", f"/{shop}/_search", body))
        < non_strict_total
    )
    assert msgspec.json.decode(run("mode", "on", "--json").stdout)["strict"]


@pytest.mark.parametrize("arguments", [("on", "101"), ("on", "nan"), ("off", "--percent", "5"), ("maybe",)])
def test_an_invalid_mode_leaves_the_state_unchanged(run, shelf, arguments):
    before = shelf.read_state()
    assert run("mode", *arguments).exit_code == 2
    assert shelf.read_state() == before


def test_setting_the_mode_of_an_unknown_index_fails(run):
    result = run("mode", "off", index="mistyped")
    assert (result.exit_code, "no model" in result.stderr) == (1, True)


def test_rollback_is_limited_to_the_three_retained_models(run, search, shelf):
    versions = [publish_model_copy(shelf) for _ in range(4)]
    for version in (versions[3], versions[2], versions[1]):
        assert get_expander_block(search())["model"] == f"{shelf.index}@{version}"
        result = run("rollback")
    assert (result.exit_code, "no earlier model" in result.stderr) == (1, True)


def test_rollback_after_replace_returns_to_the_previous_index(
    run, engine, engine_url, models, index, tmp_path
):
    model_store, path = Shelf(models, index), tmp_path / "products.jsonl"
    for count in (70, 84):
        path.write_bytes(encode_ndjson(*generate_catalogue(count)))
        build(engine, model_store, [path], replace=True, wordnet="", workers=1)
    newest_version = model_store.get_current_version()
    with start_relay() as failing_engine:
        failing_engine.script = lambda request: (403, {})
        assert run("rollback", "--url", failing_engine.url, index=index).exit_code == 1
    assert model_store.get_current_version() == newest_version
    assert run("rollback", "--url", engine_url, index=index).exit_code == 0
    assert (
        engine.request_json("GET", f"/{index}/_count")["count"]
        == model_store.load_model().metadata.documents
        == 70
    )


def test_the_old_model_serves_until_a_truncated_model_is_complete(
    search, proxy, shelf, models, node, tmp_path
):
    old_model_name = get_expander_block(search())["model"]
    other_store = Shelf(shutil.copytree(models, tmp_path / "elsewhere"), shelf.index)
    version = publish_model_copy(other_store)
    shutil.copytree(other_store.get_version_path(version), shelf.get_version_path(version))
    truncate_model(shelf, version)
    shelf.update_state(versions=other_store.read_state().versions)
    assert get_expander_block(search())["model"] == old_model_name
    assert "damaged" in proxy.get("/_expander/health").json["warnings"][0]
    assert get_metric_samples(proxy, "expander_model_load_failed") == {(shelf.index,): 1}
    with open_proxy_client(node.url, models) as restarted:
        assert (
            get_expander_block(restarted.post(f"/{shelf.index}/_search", json=SOFA).json)["model"]
            == old_model_name
        )
    shutil.copytree(
        other_store.get_version_path(version), shelf.get_version_path(version), dirs_exist_ok=True
    )
    assert get_expander_block(search())["model"] == f"{shelf.index}@{version}"
    assert proxy.get("/_expander/health").json["warnings"] == []


@pytest.mark.parametrize(
    "corrupt", [lambda content: content[:-1], lambda content: content[:-1] + b"?", lambda _: b""]
)
def test_a_shared_model_copy_is_verified_and_returns_the_same_results(
    open_proxy, shelf, shop, tmp_path, corrupt
):
    expected = open_proxy().post(f"/{shop}/_search", json=SOFA).json
    largest_path = max(
        shelf.get_version_path(publish_model_copy(shelf)).iterdir(), key=lambda path: path.stat().st_size
    )
    largest_path.write_bytes(corrupt(largest_path.read_bytes()))
    actual = open_proxy(copies=tmp_path / "copies").post(f"/{shop}/_search", json=SOFA).json
    assert (get_expander_block(actual), get_ranking(actual)) == (
        get_expander_block(expected),
        get_ranking(expected),
    )


def test_with_only_a_damaged_model_the_original_is_served(open_proxy, shelf, engine, shop):
    truncate_model(shelf, shelf.get_current_version())
    proxy = open_proxy()
    response = proxy.post(f"/{shop}/_search", json=SOFA).json
    assert get_ranking(response) == get_ranking(engine.request_json("POST", f"/{shop}/_search", SOFA))
    assert "cannot be loaded" in join_skip_reasons(response)
    assert get_metric_samples(proxy, "expander_fallbacks_total") == {("model", shop): 1}


@pytest.mark.parametrize(("name", "content"), [("rules.txt", "sofa => => |"), ("state.json", '{"index": ')])
def test_a_damaged_rules_or_state_file_does_not_affect_searches(search, proxy, shelf, name, content):
    before = get_expander_block(search())
    (shelf.path / name).write_text(content)
    assert get_expander_block(search()) == before
    assert proxy.get("/_expander/health").json["warnings"]


def test_a_missing_model_causes_a_warning_and_is_loaded_once_built(node, built, tmp_path):
    with open_proxy_client(node.url, tmp_path / "later") as proxy:
        health = proxy.get("/_expander/health")
        assert (health.status_code, "no model" in health.json["warnings"][0]) == (200, True)
        assert "no model" in join_skip_reasons(proxy.post(f"/{built.index}/_search", json=SOFA).json)
        shutil.copytree(built.path.parent, tmp_path / "later")
        proxy.reload()
        assert "couch" in get_added_terms(proxy.post(f"/{built.index}/_search", json=SOFA).json)


@pytest.mark.parametrize("route", ["health", "metrics"])
def test_only_an_operator_sees_the_name_of_a_private_index(open_proxy, shelf, shop, route):
    def shows_index_name(proxy, **headers):
        proxy.post(f"/{shop}/_search", json=SOFA)
        return shop in proxy.get(f"/_expander/{route}", headers=headers).text

    truncate_model(shelf, publish_model_copy(shelf))
    assert shows_index_name(open_proxy(), **OPERATOR_HEADERS)
    assert shows_index_name(open_proxy(public=(shop,)))
    assert not shows_index_name(open_proxy())
    assert not shows_index_name(open_proxy(), authorization="Bearer guess")
    assert not shows_index_name(open_proxy(operator_token=""), authorization="Bearer ")


def test_anonymous_metrics_show_load_failures_but_no_search_outcomes(search, proxy, shelf):
    truncate_model(shelf, publish_model_copy(shelf))
    search()
    assert get_metric_samples(proxy, "expander_model_load_failed", {}) == {("",): 1}
    assert (
        get_metric_samples(proxy, "expander_searches_total", {})
        == get_metric_samples(proxy, "expander_added_terms_total", {})
        == {}
    )


def test_controls_and_other_indices_rules_do_not_wait_for_a_model_to_load(
    run, proxy, shelf, shop, models, monkeypatch
):
    def fetch_block(index):
        return get_expander_block(proxy.post(f"/{index}/_search", json=SOFA).json)

    def load_slowly(directory):
        is_loading.set()
        may_finish.wait(60)
        return load_private_copy(directory)

    is_loading, may_finish = threading.Event(), threading.Event()
    load_private_copy = loading.load_private_copy
    alias_store = Shelf(models, f"{shop}-alias")
    alias_store.publish_model(
        shutil.copytree(shelf.get_version_path(shelf.get_current_version()), models / "copy")
    )
    proxy.reload()
    old_model_name = fetch_block(shop)["model"]
    monkeypatch.setattr(loading, "load_private_copy", load_slowly)
    new_version = publish_model_copy(shelf)
    try:
        assert is_loading.wait(60)
        alias_store.rules_path.write_text("sofa => couch")
        registry = proxy.application.extensions["expander"].registry
        wait_until(lambda: registry.resolve_model(alias_store.index).snapshot.rules_change_token)
        for index in (shop, alias_store.index):
            run("mode", "off", index=index)
            wait_until(lambda index=index: "switched off" in str(fetch_block(index)))
        assert fetch_block(shop)["model"] == old_model_name
    finally:
        may_finish.set()
    assert "switched off" in str(
        wait_until(lambda: new_version in (block := fetch_block(shop))["model"] and block)
    )


def test_a_replaced_model_is_freed_even_if_its_planner_was_collected_first(node, models, shelf, shop):
    registry = ModelRegistry(Settings(node.url, models))
    old_model = registry.resolve_model(shop).planner.model
    publish_model_copy(shelf)
    registry.refresh()
    gc.collect()  # Frees the old_model_name planner, but not `old_model`.
    model_reference = weakref.ref(old_model)
    gc.disable()
    try:
        del old_model
        registry.start_watching()
        wait_until(lambda: model_reference() is None)
    finally:
        gc.enable()
        registry.close()


def test_an_app_with_default_settings_survives_cp_over_its_model(node, models, shelf, shop):
    code = (
        "import sys, pathlib; from expander.proxy import Settings, create_app\n"
        "url, models, index = sys.argv[1:]; models = pathlib.Path(models)\n"
        "client = create_app(Settings(url, models)).test_client()\n"
        "for path in models.glob('*/versions/*/*'): path.write_bytes(b'')\n"
        "print(client.get(f'/{index}/_search?q=sofa&size=100').text)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, node.url, models, shop])
    assert "couch" in get_added_terms(msgspec.json.decode(output))


def test_callers_cannot_add_labels_to_the_metrics(proxy, node, shop):
    node.script = lambda request: (200, {"hits": {"hits": []}})
    for name in (shop, "made-up", "another"):
        proxy.post(f"/{name}/_search", json=SOFA)
    assert get_metric_samples(proxy, "expander_searches_total") == {
        (shop, "expanded"): 1,
        ("", "no_model"): 2,
    }
    assert get_metric_samples(proxy, "expander_engine_seconds_count") == {("search",): 3}
    assert get_metric_samples(proxy, "expander_model_age_seconds")[shop,] > 0


@pytest.mark.parametrize(
    ("route", "command"),
    [
        ("expand?q=leather+sofa&pov=lounge", ("expand", "leather sofa", "--pov", "lounge")),
        ("similar?term=bass&pov=fishing&top=3", ("similar", "bass", "--pov", "fishing", "--top", "3")),
        ("similar?term=sofa&other=couch&pov=&top=", ("similar", "sofa", "couch")),
        ("explain?terms=sofa,couch", ("explain", "sofa", "couch")),
    ],
)
def test_the_word_routes_return_what_the_commands_print(open_proxy, run, shop, route, command):
    output = open_proxy(public=(shop,)).get(f"/_expander/{shop}/{route}").json
    assert output == msgspec.json.decode(run(*command, "--json").stdout)


@pytest.mark.parametrize(
    ("route", "status"),
    [
        ("similar?term=xylophoning", 404),
        ("explain?terms=xylophoning", 404),
        ("similar?term=sofa&top=many", 400),
        ("similar?term=sofa&measure=guess", 400),
        ("explain?terms=,", 400),
        ("expand", 400),
        ("guess", 404),
    ],
)
def test_the_word_routes_return_errors_in_the_engine_format(open_proxy, shop, route, status):
    response = open_proxy(public=(shop,)).get(f"/_expander/{shop}/{route}")
    assert response.status_code == response.json["status"] == status

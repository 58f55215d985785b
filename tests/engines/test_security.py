"""Builds and searches against an engine with TLS, password authentication and document-level security."""

import re
import uuid
from pathlib import Path

import msgspec
import pytest

from expander.engine.client import Engine
from expander.model.store import Shelf
from tests.support.building import BuildEnvironment, make_documents
from tests.support.catalogue import generate_catalogue
from tests.support.engines.secured import (
    PASSWORD,
    make_auth_headers,
    run_secured_elasticsearch,
    run_secured_opensearch,
)
from tests.support.engines.selection import ELASTICSEARCH
from tests.support.proxy import open_proxy_client
from tests.support.searching import (
    build_search_body,
    create_index_with_model,
    encode_ndjson,
    get_added_terms,
    get_expander_block,
    get_ranking,
    get_total_hits,
)

pytestmark = [pytest.mark.system("mvn"), pytest.mark.module("security")]

PRIVATE_WORDS = re.compile("zephyr|levitat|magnet", re.I)
BUILD_GUIDE = Path(__file__).parents[2] / "docs/building.md"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    ca_file = tmp_path_factory.mktemp("tls") / "ca.pem"
    engine_context = (
        run_secured_elasticsearch(ELASTICSEARCH, ca_file)
        if ELASTICSEARCH
        else run_secured_opensearch(ca_file)
    )
    with engine_context as secured, pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXPANDER_CA_CERTS", str(ca_file))
        yield secured


@pytest.fixture(scope="module")
def superuser_engine(secured):
    with Engine(secured.url.replace("//", f"//{secured.superuser}:{PASSWORD}@")) as engine:
        yield engine


@pytest.fixture
def environment(secured, superuser_engine, tmp_path):
    return BuildEnvironment(superuser_engine, secured.url, f"shop-{uuid.uuid4().hex[:8]}", tmp_path)


def read_documented_privileges(engine_type, row_count):
    """Return the index and cluster privileges in the first `row_count` rows of the build guide's table."""
    header, _, *lines = re.search(r"^\| to \| Elasticsearch.*?\n\n", BUILD_GUIDE.read_text(), re.M | re.S)[
        0
    ].split("\n")
    table = [dict(zip(header.split(" | "), line.split(" | "), strict=True)) for line in lines[:row_count]]
    return [
        re.findall("`(.*?)`", " ".join(cell for row in table for name, cell in row.items() if column in name))
        for column in (f"{engine_type}, index", f"{engine_type}, cluster")
    ]


@pytest.fixture
def run_as_builder(secured, environment, monkeypatch):
    def run_cli(row_count, patterns, *arguments):
        user = f"builder-{uuid.uuid4().hex[:8]}"
        secured.add_user(user, patterns, *read_documented_privileges(secured.engine_type, row_count))
        with monkeypatch.context() as patch:
            patch.setenv("EXPANDER_USERNAME", user)
            patch.setenv("EXPANDER_PASSWORD", PASSWORD)
            return environment.run_cli(*arguments)

    return run_cli


def assert_success(result):
    assert result.exit_code == 0, result.stderr
    return result


def test_read_only_build_needs_only_documented_privileges(environment, run_as_builder):
    environment.create_index(make_documents(1500), settings={"number_of_shards": 2})
    summary = msgspec.json.decode(
        assert_success(run_as_builder(1, [environment.name], "build", "--stage", "--json")).stdout
    )
    assert summary["documents"] == 1500
    assert_success(run_as_builder(1, [environment.name], "promote"))
    assert "1,500 documents now" in assert_success(run_as_builder(1, [environment.name], "info")).stdout
    rejected_build = run_as_builder(
        1, [environment.name], "build", environment.write_file(make_documents(1, "couch"))
    )
    assert (rejected_build.exit_code, "403" in rejected_build.stderr, environment.count_documents()) == (
        1,
        True,
        1500,
    )


def test_upsert_replace_and_rollback_need_only_documented_privileges(environment, run_as_builder):
    for word in ("sofa", "couch"):
        assert_success(
            run_as_builder(2, [environment.name], "build", environment.write_file(make_documents(10, word)))
        )
    index_patterns = [environment.name, f"{environment.name}-*"]
    for word in ("divan", "settee", "chaise", "futon"):
        assert_success(
            run_as_builder(
                2,
                index_patterns,
                "build",
                environment.write_file(make_documents(10, word)),
                "--replace",
                "--stage",
            )
        )
        assert_success(run_as_builder(2, index_patterns, "promote"))
    assert_success(run_as_builder(2, index_patterns, "rollback"))
    assert environment.fetch_documents()["0"]["title"] == "chaise number 0"
    assert len([name for name in environment.list_indices() if not name.endswith("-original")]) == 3


def test_optional_privilege_exposes_the_write_count(secured, environment, monkeypatch):
    privilege = "monitor" if ELASTICSEARCH else "indices_monitor"
    assert f"`{privilege}`" in BUILD_GUIDE.read_text()
    index, cluster = read_documented_privileges(secured.engine_type, 1)
    secured.add_user("monitoring", [environment.name], [*index, privilege], cluster)
    environment.create_index(make_documents(3))
    monkeypatch.setenv("EXPANDER_USERNAME", "monitoring")
    monkeypatch.setenv("EXPANDER_PASSWORD", PASSWORD)
    assert_success(environment.run_cli("build"))
    assert "0 writes since the build" in environment.run_cli("info").stdout


def test_build_reports_missing_password_and_untrusted_certificate(environment, monkeypatch):
    assert "401" in environment.run_cli("build").stderr
    monkeypatch.delenv("EXPANDER_CA_CERTS")
    assert "CERTIFICATE_VERIFY_FAILED" in environment.run_cli("build").stderr


@pytest.fixture(scope="module")
def multi_tenant_store(secured, superuser_engine, tmp_path_factory):
    """The store of a two-tenant index, in which only the second tenant's documents have `PRIVATE_WORDS`."""
    first = [product | {"tenant": "first"} for product in generate_catalogue(280)]
    second = [
        {"_id": f"s{index}", "tenant": "second", "title": f"{product['colour']} sofa zephyr", "text": text}
        for index, product in enumerate(generate_catalogue(30))
        for text in [f"A levitating sofa by {product['brand']} on {index + 2} magnets."]
    ]
    model_store = Shelf(tmp_path_factory.mktemp("models"), "shared")
    create_index_with_model(superuser_engine, model_store, first + second, rules="sofa => couch, zephyr")
    cluster_privileges = [] if ELASTICSEARCH else ["cluster_composite_ops_ro"]
    for tenant in ("first", "second"):
        secured.add_user(
            tenant, ["shared"], ["read"], cluster_privileges, document_filter={"term": {"tenant": tenant}}
        )
    secured.add_user("unprivileged", ["other"], ["read"], cluster_privileges)
    return model_store


@pytest.fixture
def proxy(secured, multi_tenant_store, monkeypatch):
    # A host that also runs builds has these credentials in its environment.
    monkeypatch.setenv("EXPANDER_USERNAME", secured.superuser)
    monkeypatch.setenv("EXPANDER_PASSWORD", PASSWORD)
    with open_proxy_client(secured.url, multi_tenant_store.path.parent) as proxy:
        yield proxy


@pytest.mark.parametrize(
    ("headers", "status"),
    [({}, 401), (make_auth_headers("first", "wrong"), 401), (make_auth_headers("unprivileged"), 403)],
    ids=["no credentials", "wrong password", "no privilege"],
)
def test_authentication_errors_are_relayed_unchanged(proxy, superuser_engine, headers, status):
    body, request_headers = (
        msgspec.json.encode(build_search_body("sofa")),
        {"content-type": "application/json", **headers},
    )
    direct_response = superuser_engine.forward("POST", "/shared/_search", request_headers, body)
    proxy_response = proxy.post("/shared/_search", data=body, headers=request_headers)
    assert (proxy_response.status_code, proxy_response.data) == (status, direct_response.body)
    assert ", ".join(proxy_response.headers.getlist("www-authenticate")) == direct_response.headers.get(
        "www-authenticate", ""
    )


def test_health_needs_no_credentials(proxy):
    assert proxy.get("/_expander/health").json["status"] == "ok"


def test_tenant_sees_only_its_documents_and_their_words(proxy):
    first, second = (
        proxy.post(
            "/shared/_search", json=build_search_body("sofa", size=100), headers=make_auth_headers(tenant)
        )
        for tenant in ("first", "second")
    )
    for tenant, response in {"first": first, "second": second}.items():
        assert {hit["_source"]["tenant"] for hit in response.json["hits"]["hits"]} == {tenant}
    assert "couch" in get_added_terms(first.json)
    assert not PRIVATE_WORDS.search(first.text)
    assert "zephyr" in get_added_terms(second.json)
    assert "couch" not in second.text


def test_count_msearch_and_scroll_are_isolated_by_tenant(proxy):
    tenant_options, body = {"headers": make_auth_headers("first")}, build_search_body("sofa")
    response = proxy.post("/shared/_search?scroll=1m", json=body, **tenant_options)
    page = proxy.post("/_search/scroll", json={"scroll_id": response.json["_scroll_id"]}, **tenant_options)
    msearch_response = proxy.post(
        "/shared/_msearch",
        data=encode_ndjson({}, body),
        content_type="application/x-ndjson",
        **tenant_options,
    )
    count = proxy.post("/shared/_count", json=body, **tenant_options)
    assert get_ranking(page.json)
    assert (
        get_total_hits(response.json)
        == get_total_hits(msearch_response.json["responses"][0])
        == count.json["count"]
    )
    assert not PRIVATE_WORDS.search(response.text + page.text + msearch_response.text)


@pytest.mark.parametrize("size", [0, 100])
def test_other_tenants_word_is_indistinguishable_from_unknown_word(proxy, size):
    def search_for(word):
        query = {"bool": {"should": [build_search_body(text)["query"] for text in ("sofa", word)]}}
        response = proxy.post(
            "/shared/_search", json={"query": query, "size": size}, headers=make_auth_headers("first")
        )
        return get_total_hits(response.json), msgspec.json.encode(
            get_expander_block(response.json)
        ).decode().replace(word, "WORD")

    assert search_for("zephyr") == search_for("mistral")

"""Features specific to Elasticsearch: its official clients, compatibility media types and retrievers."""

import subprocess
from pathlib import Path

import elasticsearch
import msgspec
import pytest

from expander.model.store import Shelf
from tests.support.building import BuildEnvironment, make_documents
from tests.support.catalogue import generate_catalogue
from tests.support.engines import java
from tests.support.proxy import open_proxy_client, start_server
from tests.support.searching import (
    build_search_body,
    create_index_with_model,
    encode_ndjson,
    get_added_terms,
    get_ranking,
    get_total_hits,
)

pytestmark = pytest.mark.elasticsearch

SOFA_SEARCH = build_search_body("sofa", size=100)
JAVA_CLIENT_VERSIONS = {"8": "8.19.25", "9": "9.5.6"}


@pytest.fixture(scope="module")
def model_store(engine, new_index_name, tmp_path_factory):
    model_store = Shelf(tmp_path_factory.mktemp("models"), new_index_name())
    create_index_with_model(engine, model_store, generate_catalogue(280), rules="sofa => couch")
    return model_store


@pytest.fixture(scope="module")
def proxy(engine_url, model_store):
    with open_proxy_client(engine_url, model_store.path.parent) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def engine_version(engine):
    return engine.request_json("GET", "/")["version"]["number"]


@pytest.fixture(scope="module")
def proxy_url(engine_url, model_store):
    with start_server(engine_url, model_store.path.parent) as server:
        yield server.url


def get_explained_terms(response):
    return {
        expansion["term"]
        for hit in response["hits"]["hits"]
        for expansion in hit.get("fields", {}).get("expander", [])
    }


def test_python_client_searches_and_paginates_a_point_in_time(engine_url, model_store, engine_version):
    # A server rejects the media types of a client with a newer major version.
    is_newer = elasticsearch.VERSION[0] > int(engine_version.partition(".")[0])
    with (
        start_server(engine_url, model_store.path.parent, *["--elastic-clients"] * is_newer) as server,
        elasticsearch.Elasticsearch(server.url, http_compress=True) as client,
    ):
        response = client.search(index=model_store.index, **SOFA_SEARCH)
        pit = {"id": client.open_point_in_time(index=model_store.index, keep_alive="1m")["id"]}
        paged_hits, search_after = [], None
        while page := client.search(
            pit=pit, **build_search_body("sofa"), sort="_score", search_after=search_after
        )["hits"]["hits"]:
            paged_hits, search_after = paged_hits + page, page[-1]["sort"]
        assert client.close_point_in_time(**pit)["succeeded"]
    assert "couch" in get_added_terms(response)
    assert "couch" in get_explained_terms(response) & get_explained_terms({"hits": {"hits": paged_hits}})
    assert sorted(hit["_id"] for hit in paged_hits) == sorted(dict(get_ranking(response)))


@pytest.mark.system("mvn")
def test_typed_java_client_exposes_explanations(proxy_url, model_store, engine_version, tmp_path):
    client_version = JAVA_CLIENT_VERSIONS[engine_version.partition(".")[0]]
    libraries = (
        f"co.elastic.clients:elasticsearch-java:{client_version}",
        f"org.elasticsearch.client:elasticsearch-rest-client:{client_version}",
        "com.fasterxml.jackson.core:jackson-databind:2.18.3",
    )
    java.fetch_artifacts(tmp_path, *libraries)
    command = [
        java.get_jdk_home() / "bin/java",
        "-cp",
        f"{tmp_path}/*",
        Path(__file__).with_name("Search.java"),
    ]
    output = msgspec.json.decode(subprocess.check_output([*command, proxy_url, model_store.index]))
    for result in (output["search"], output["msearch"]):
        assert "couch" in [expansion["term"] for expansion in result["block"]["expansions"]]
        assert all(expansion["why"] for hit in result["hits"] for expansion in hit)
        assert "couch" in {expansion["term"] for hit in result["hits"] for expansion in hit}
        assert result["total"] == output["count"] == output["facets"]


@pytest.mark.parametrize("version_offset", [0, 1])
def test_compatibility_media_types_are_preserved(proxy, engine, model_store, engine_version, version_offset):
    major_version = int(engine_version.partition(".")[0]) - version_offset
    media_type = f"application/vnd.elasticsearch+{{}}; compatible-with={major_version}"
    json_headers, ndjson_headers = (
        {"accept": media_type.format("json"), "content-type": media_type.format(subtype)}
        for subtype in ("json", "x-ndjson")
    )
    path = f"/{model_store.index}/_search"
    direct_response = engine.forward("POST", path, json_headers, msgspec.json.encode(SOFA_SEARCH))
    search_response = proxy.post(path, data=msgspec.json.encode(SOFA_SEARCH), headers=json_headers)
    uri_response = proxy.get(
        f"{path}?q=title:sofa&df=title&size=100", headers={"accept": json_headers["accept"]}
    )
    msearch_response = proxy.post(
        f"/{model_store.index}/_msearch", data=encode_ndjson({}, SOFA_SEARCH), headers=ndjson_headers
    )
    for response in (search_response, uri_response, msearch_response):
        assert response.headers["content-type"] == direct_response.headers["content-type"]
        assert response.headers["x-elastic-product"] == "Elasticsearch"
    assert "couch" in get_explained_terms(msgspec.json.decode(search_response.data)) & get_explained_terms(
        msgspec.json.decode(msearch_response.data)["responses"][0]
    )


def test_index_with_disabled_source_rejects_updates(engine, engine_url, index, tmp_path):
    environment = BuildEnvironment(engine, engine_url, index, tmp_path)
    environment.create_index([{"title": "sofa"}], settings={"index.mapping.source.mode": "disabled"})
    assert (
        "excludes fields from _source"
        in environment.run_cli("build", environment.write_file(make_documents(1))).stderr
    )


def test_standard_retriever_is_expanded_like_a_query(proxy, model_store):
    brand = {"term": {"brand": "Norvik"}}
    bodies = (
        {"retriever": {"standard": {"query": SOFA_SEARCH["query"], "filter": brand}}},
        {"query": {"bool": {"must": SOFA_SEARCH["query"], "filter": brand}}},
    )
    retriever_response, query_response = (
        proxy.post(f"/{model_store.index}/_search", json=body | {"size": 100}).json for body in bodies
    )
    assert "couch" in get_explained_terms(retriever_response)
    assert dict(get_ranking(retriever_response)).keys() == dict(get_ranking(query_response)).keys()


def test_rescorer_retriever_query_is_not_expanded(proxy, engine, model_store):
    rescore = {"window_size": 100, "query": {"rescore_query": {"match": {"title": "red"}}}}
    body = {
        "retriever": {"rescorer": {"retriever": {"standard": build_search_body("sofa")}, "rescore": rescore}},
        "size": 100,
    }
    direct_response = engine.request_json("POST", f"/{model_store.index}/_search", body)
    response = proxy.post(f"/{model_store.index}/_search", json=body).json
    assert get_total_hits(response) > get_total_hits(direct_response)
    assert dict(get_ranking(direct_response)).keys() < dict(get_ranking(response)).keys()
    assert "couch" in get_explained_terms(response)
    assert {expansion["source"] for expansion in response["fields"]["expander"]["expansions"]} == {"sofa"}

"""Third-party client libraries against an `expander serve` process."""

import shutil
import subprocess
from pathlib import Path

import elasticsearch
import msgspec
import opensearchpy
import pytest
from elasticsearch import dsl, helpers

from tests.support.proxy import start_server
from tests.support.searching import build_search_body, get_added_terms, get_total_hits

SOFA_SEARCH = build_search_body("sofa", size=100)


@pytest.fixture(scope="module")
def url(engine_url, built):
    with start_server(engine_url, built.path.parent, "--elastic-clients") as server:
        yield server.url


def get_explanations(hits):
    return [expansion["why"] for hit in hits for expansion in hit.get("fields", {}).get("expander", [])]


def test_opensearch_py_receives_explanations_with_gzip(url, built):
    with opensearchpy.OpenSearch(url, http_compress=True) as client:
        assert client.ping()
        result = client.search(index=built.index, body=SOFA_SEARCH, params={"pov": "lounge"})
        (item,) = client.msearch(body=[{"index": built.index}, SOFA_SEARCH], params={"pov": "lounge"})[
            "responses"
        ]
        with pytest.raises(opensearchpy.AuthorizationException, match="--allow-writes"):
            client.index(index=built.index, body={"title": "new"})
    assert "couch" in get_added_terms(result)
    assert "couch stands for sofa by a curated rule" in get_explanations(result["hits"]["hits"])
    assert get_explanations(item["hits"]["hits"]) == get_explanations(result["hits"]["hits"])


def test_elasticsearch_client_can_search_count_and_scroll(url, built):
    with elasticsearch.Elasticsearch(url) as client:
        result = client.search(index=built.index, **SOFA_SEARCH)
        unexpanded = client.search(index=built.index, **SOFA_SEARCH, ext={"expander": {"expand": False}})
        (item,) = client.msearch(searches=[{"index": built.index}, SOFA_SEARCH])["responses"]
        count = client.count(index=built.index, query=SOFA_SEARCH["query"])["count"]
        scanned = list(helpers.scan(client, SOFA_SEARCH, index=built.index, size=50, preserve_order=True))
        hits = dsl.Search(using=client, index=built.index).query("match", title="sofa")[:100].execute()
    assert "couch" in get_added_terms(result)
    assert (
        get_total_hits(unexpanded) < get_total_hits(result) == get_total_hits(item) == count == len(scanned)
    )
    assert get_explanations(result["hits"]["hits"])
    assert "couch" in {expansion["term"] for hit in hits for expansion in getattr(hit, "expander", [])}


def test_product_header_is_not_added_by_default(proxy, engine):
    engine_headers = engine.forward("GET", "/", {}, None).headers
    assert proxy.get("/").headers.get("x-elastic-product") == engine_headers.get("x-elastic-product")


@pytest.mark.system("node")
def test_searchkit_results_include_explanations(url, built, tmp_path):
    project_directory = shutil.copytree(Path(__file__).with_name("searchkit"), tmp_path / "page")
    subprocess.run(
        ["npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=project_directory, check=True
    )
    process = subprocess.run(
        ["node", "search.js", url, built.index], cwd=project_directory, check=True, stdout=subprocess.PIPE
    )
    result = msgspec.json.decode(process.stdout)
    assert "couch" in [expansion["term"] for expansion in result["expanderBlock"]["expansions"]]
    assert "couch" in {expansion["term"] for hit in result["hits"] for expansion in hit.get("expander", [])}
    assert sum(result["facets"]["brand"].values()) == result["nbHits"]

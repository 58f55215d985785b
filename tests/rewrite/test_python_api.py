"""The public Python API and the parsing of request options."""

import subprocess
import sys
import traceback
from contextlib import closing

import pytest
from opensearchpy import OpenSearch

import expander
from expander.rewrite.request import RequestOptions, extract_options
from tests.support.rewriting import build_match, build_multi_match, get_hit_terms


def test_importing_the_package_does_not_load_numpy():
    script = "import expander, sys; sys.exit('numpy' in sys.modules or 'expander.rewrite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_only_public_names_are_exported():
    assert all(getattr(expander, name).__name__ == name for name in expander.__all__)
    assert not hasattr(expander, "Planner")


def test_a_search_is_expanded_and_explained_without_the_proxy(products):
    rewrite = expander.Rewriter.open(products.index, str(products.models)).rewrite(
        {"query": build_match("sofa"), "size": 100}
    )
    response = products.send(rewrite.body)
    rewrite.annotate(response)
    assert (rewrite.changed, rewrite.texts) == (True, ["sofa"])
    assert any("couch" in get_hit_terms(hit) for hit in response["hits"]["hits"])


class RefusedError(Exception):
    def __init__(self, status_code, body):
        super().__init__(f"cannot run {body}")
        self.status_code = status_code


def test_search_annotates_the_response_of_either_client(products, engine_url):
    rewriter, body = expander.Rewriter.open(products.index, products.models), {"query": build_match("jakcet")}
    with closing(OpenSearch(engine_url)) as client:
        for send in products.send, lambda sent_body: client.search(index=products.index, body=sent_body):
            assert rewriter.search(send, body)["fields"]["expander"]["corrected"] == "jacket"


@pytest.mark.parametrize(("status", "call_count"), [(400, 2), (500, 2), (429, 1), (503, 1)])
def test_search_falls_back_and_never_raises_an_error_that_quotes_the_rewrite(products, status, call_count):
    rewriter = expander.Rewriter.open(products.index, products.models)
    body, sent_bodies = {"query": build_match("sofa")}, []

    def send(sent_body):
        sent_bodies.append(sent_body)
        if sent_body is not body:
            raise RefusedError(status, sent_body)
        return products.send(sent_body)

    if call_count == 2:
        assert rewriter.search(send, body)["fields"]["expander"]["outcome"] == "fallback"
    else:
        with pytest.raises(expander.ExpanderError, match=str(status)) as error_info:
            rewriter.search(send, body)
        assert "couch" not in "".join(traceback.format_exception(error_info.value))
    assert len(sent_bodies) == call_count


def test_search_sends_the_original_if_the_rewrite_raises(products):
    rewriter, sent_bodies = expander.Rewriter.open(products.index, products.models), []
    body = {"query": build_multi_match("sofa", tie_breaker=10**400)}

    def send(sent_body):
        sent_bodies.append(sent_body)
        return {"hits": {"hits": []}}

    assert rewriter.search(send, body)["fields"]["expander"]["outcome"] == "fallback"
    assert sent_bodies == [body]


def test_opening_an_index_without_a_model_reports_the_build_command(tmp_path):
    with pytest.raises(expander.NoModelError, match="expander build --index nothing"):
        expander.Rewriter.open("nothing", tmp_path)


def test_options_are_extracted_and_url_parameters_take_precedence():
    body = {"size": 1, "ext": {"expander": {"expand": False, "pov": ["a"]}, "other": {}}}
    extracted = extract_options(body, {"pov": "b, c,", "size": "2", "lang": "fr"})
    assert extracted == (
        {"size": 1, "ext": {"other": {}}},
        {"size": "2"},
        RequestOptions(expand=False, pov=("b", "c"), lang="fr"),
    )
    assert "expander" in body["ext"]
    assert extract_options({"ext": {"expander": {}}}, {}) == ({}, {}, RequestOptions())


@pytest.mark.parametrize(
    "options",
    [[], {"expnad": False}, {"expand": "no"}, {"lang": 3}, {"pov": 3}, {"pov": [None]}, {"pov": "a," * 33}],
    ids=str,
)
def test_an_invalid_option_is_rejected(options):
    with pytest.raises(expander.ExpanderError, match=r"expand|lang|pov"):
        extract_options({"ext": {"expander": options}}, {})

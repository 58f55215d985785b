"""Compound queries and retrievers that some engines lack. The inner clause is rewritten as if standalone."""

import pytest

from tests.support.rewriting import (
    build_match,
    build_multi_match,
    get_ids,
    make_related_term,
    make_substitute,
)

KNN = {"knn": {"field": "vector", "query_vector": [1, 0], "k": 3, "filter": {"term": {"brand": "Brisa"}}}}


def build_standard_retriever(query, **options):
    return {"standard": {"query": query, **options}}


BODY_BUILDERS = {
    "pinned": lambda query: {"query": {"pinned": {"ids": ["1"], "organic": query}}},
    "rule": lambda query: {"query": {"rule": {"ruleset_ids": ["a"], "organic": query}}},
    "hybrid": lambda query: {"query": {"hybrid": {"queries": [{"neural": {"vector": {"k": 3}}}, query]}}},
    "beside knn": lambda query: {"query": query, **KNN},
    "rrf": lambda query: {"retriever": {"rrf": {"retrievers": [build_standard_retriever(query), KNN]}}},
    "linear": lambda query: {
        "retriever": {"linear": {"retrievers": [{"retriever": build_standard_retriever(query), "weight": 2}]}}
    },
    "reranker": lambda query: {
        "retriever": {"text_similarity_reranker": {"retriever": build_standard_retriever(query)}}
    },
}
EXPANSIONS = [make_substitute("sofa", "couch"), make_related_term("sofa", "cushion")]


def rewrite_body(products, body, **options):
    return products.make_searcher(*EXPANSIONS, **options).rewriter.rewrite(body).body


@pytest.mark.parametrize("build_body", BODY_BUILDERS.values(), ids=BODY_BUILDERS)
def test_only_text_clause_is_rewritten(products, build_body):
    standalone_query = rewrite_body(products, {"query": build_match("sofa")})["query"]
    assert standalone_query != build_match("sofa")
    assert rewrite_body(products, build_body(build_match("sofa"))) == build_body(standalone_query)


def test_retriever_with_text_filter_is_rewritten_as_strict(products):
    strict = rewrite_body(products, {"query": build_match("sofa")}, strict=True)["query"]
    body = {"retriever": build_standard_retriever(build_match("sofa"), filter=build_match("leather"))}
    assert rewrite_body(products, body) == {
        "retriever": build_standard_retriever(strict, filter=build_match("leather"))
    }


def test_short_form_of_rrf_and_linear_is_normalized_and_expanded(products):
    short_form = {"query": "sofa", "fields": ["title^2", "text"], "rank_window_size": 50}
    expanded_query = rewrite_body(
        products, {"query": build_multi_match("sofa", short_form["fields"], type="most_fields")}
    )["query"]
    assert rewrite_body(products, {"retriever": {"rrf": short_form}})["retriever"] == {
        "rrf": {"rank_window_size": 50, "retrievers": [build_standard_retriever(expanded_query)]}
    }
    assert rewrite_body(products, {"retriever": {"linear": short_form | {"normalizer": "minmax"}}})[
        "retriever"
    ] == {
        "linear": {
            "rank_window_size": 50,
            "retrievers": [
                {"retriever": build_standard_retriever(expanded_query), "weight": 1, "normalizer": "minmax"}
            ],
        }
    }
    unexpandable_body = {"retriever": {"rrf": short_form | {"query": "zebra"}}}
    assert rewrite_body(products, unexpandable_body) is unexpandable_body


def test_short_form_matches_numeric_fields_and_fields_mapped_after_the_build(create_catalog):
    catalog = create_catalog(["sofa", "lamp", {"_id": "numeric", "code": 4711}], {"code": {"type": "long"}})
    catalog.engine.request_json("PUT", f"/{catalog.index}/_doc/new?refresh=true", {"note": "4711"})
    rewriter = catalog.make_searcher(make_substitute("4711", "lamp")).rewriter
    rewritten_body = rewriter.rewrite({"retriever": {"rrf": {"query": "4711"}}}).body
    lexical_retriever, other_retriever = rewritten_body["retriever"]["rrf"]["retrievers"]
    assert set(get_ids(catalog.search(lexical_retriever["standard"]["query"]))) == {"numeric", "new", "lamp"}
    # The engine adds any `semantic_text` field to this one.
    assert other_retriever == {"rrf": {"query": "4711", "fields": ["*"]}}

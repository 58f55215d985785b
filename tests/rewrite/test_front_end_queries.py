"""Request bodies like those that popular front ends generate, sent through the proxy."""

import re

import pytest

from tests.support.rewriting import (
    build_bool,
    build_match,
    build_multi_match,
    get_hit_terms,
    get_ids,
    get_skip_reasons,
)

TEXT = "waterproof jacket"
BOOSTED_FIELDS = ["title^4", "text"]
PRICE_FILTER = {"range": {"price": {"gte": 60}}}


def build_searchkit_body():
    fuzzy_or_prefix = build_bool(
        should=[
            build_multi_match(TEXT, BOOSTED_FIELDS, fuzziness="AUTO:3,7"),
            build_multi_match(TEXT, type="bool_prefix"),
        ]
    )
    text_query = build_bool(
        should=[fuzzy_or_prefix, build_multi_match(TEXT, ["title^8", "text"], type="phrase")]
    )
    return {
        "query": build_bool(must=text_query, filter=[]),
        "aggs": {"colours": {"terms": {"field": "colour"}}},
    }


def build_search_ui_body():
    other_queries = [
        build_multi_match(TEXT, BOOSTED_FIELDS, type=match_type)
        for match_type in ("cross_fields", "phrase", "phrase_prefix")
    ]
    any_query = build_bool(
        should=[build_multi_match(TEXT, BOOSTED_FIELDS, operator="and"), *other_queries],
        minimum_should_match=1,
    )
    return {"query": build_bool(must=[any_query]), "sort": "_score", "_source": {"includes": ["title"]}}


def build_reactivesearch_body():
    text_query = build_multi_match(TEXT, BOOSTED_FIELDS, type="best_fields", operator="or", fuzziness=0)
    any_query = build_bool(
        should=[text_query, build_multi_match(TEXT, type="phrase_prefix")], minimum_should_match="1"
    )
    return {"query": build_bool(must=[build_bool(must=[any_query])])}


def build_python_dsl_body():
    excluded = build_bool(must_not=[{"match": {"text": "quilted"}}])
    return {
        "query": build_bool(
            must=[build_multi_match(TEXT, BOOSTED_FIELDS)],
            filter=[{"terms": {"colour": ["red", "blue"]}}, excluded],
        )
    }


def build_langchain_and_llamaindex_body():
    return {
        "query": build_bool(must=[build_match(f"Which {TEXT} is for the winter?")], filter=[]),
        "_source": True,
    }


def build_wagtail_body():
    query = build_bool(
        must=build_multi_match(TEXT, ["everything", "title^2.0"]), filter=[{"match": {"brand": "Norvik"}}]
    )
    return {"query": query, "_source": False, "docvalue_fields": ["brand"]}


def build_haystack_body():
    text_query = {"query": f"({TEXT})", "default_field": "everything", "default_operator": "AND"}
    text_query |= {"fuzziness": "AUTO", "analyze_wildcard": True}
    return {"query": build_bool(must={"query_string": text_query}, filter=PRICE_FILTER)}


def build_searchkick_alternatives(build_clause):
    fuzzy = {"fuzziness": 1, "max_expansions": 3, "prefix_length": 0, "fuzzy_transpositions": True}
    alternatives = [
        build_clause(operator="and", analyzer=analyzer, **options)
        for options in ({"boost": 10}, fuzzy)
        for analyzer in ("standard", "simple")
    ]
    return {"dis_max": {"queries": alternatives}}


def build_searchkick_body():
    dis_max = build_searchkick_alternatives(
        lambda **options: build_multi_match(TEXT, ["*.analyzed"], **options)
    )
    return {"query": build_bool(should=[dis_max]), "_source": False, "timeout": "9s"}


def build_searchkick_with_fields_body():
    fields = [
        build_searchkick_alternatives(lambda field=field, **options: build_match(TEXT, field, **options))
        for field in ("title.analyzed", "text.analyzed")
    ]
    return {"query": build_bool(must=build_bool(should=fields), filter=[PRICE_FILTER]), "_source": False}


def build_elasticpress_body():
    fields = ["title^1", "text^1", "author.name^1"]
    text_queries = [
        build_multi_match(TEXT, fields, type="phrase", boost=4),
        build_multi_match(TEXT, fields, operator="and", fuzziness="auto"),
        build_multi_match(
            TEXT, fields, operator="and", type="cross_fields", analyzer="standard", tie_breaker=0.5
        ),
    ]
    brand_queries = [
        build_bool(must=[build_bool(should=text_queries)], filter=[build_match(brand, "brand")])
        for brand in ("Norvik", "Brisa")
    ]
    decay = {"gauss": {"price": {"origin": 90, "scale": 200}}}
    function_score = {
        "query": build_bool(should=brand_queries),
        "functions": [decay, {"weight": 0.01}],
        "score_mode": "sum",
    }
    return {
        "query": {"function_score": function_score},
        "post_filter": PRICE_FILTER,
        "sort": [{"_score": {"order": "desc"}}],
    }


def build_magento_body():
    attributes = [
        build_match(TEXT, field, boost=2) for field in ("everything", "title", "brand", "text", "everything")
    ]
    prefix = {"match_phrase_prefix": {"title": {"query": TEXT, "analyzer": "simple"}}}
    query = build_bool(must=[PRICE_FILTER], should=[*attributes, prefix], minimum_should_match=1)
    return {"query": query, "stored_fields": "_none_", "docvalue_fields": ["price"], "track_total_hits": True}


BODY_BUILDERS = [
    build_searchkit_body,
    build_search_ui_body,
    build_reactivesearch_body,
    build_python_dsl_body,
    build_langchain_and_llamaindex_body,
    build_wagtail_body,
    build_haystack_body,
]
BODY_BUILDERS += [
    build_searchkick_body,
    build_searchkick_with_fields_body,
    build_elasticpress_body,
    build_magento_body,
]


@pytest.mark.parametrize("build_body", BODY_BUILDERS)
def test_front_end_search_is_expanded_and_explained(products, proxy, build_body):
    body = build_body() | {"size": 100}
    direct_response, response = products.send(body), proxy.post(f"/{products.index}/_search", json=body).json
    assert "refused" not in get_skip_reasons(response)
    assert response["hits"]["total"]["value"] > direct_response["hits"]["total"]["value"] > 0
    hits = response["hits"]["hits"]
    assert any("coat" in get_hit_terms(hit) for hit in hits)
    assert not any("matched_queries" in hit for hit in hits)
    for field in body.get("docvalue_fields", []):
        assert all(field in hit["fields"] for hit in hits)


@pytest.mark.parametrize("highlighter", ["unified", "plain"])
@pytest.mark.parametrize(
    "build_body",
    [
        build_searchkit_body,
        build_search_ui_body,
        build_reactivesearch_body,
        build_python_dsl_body,
        build_elasticpress_body,
    ],
)
def test_front_end_highlights_include_query_words_and_expansions(products, proxy, build_body, highlighter):
    body = build_body() | {
        "size": 100,
        "highlight": {"type": highlighter, "fields": {"title": {}, "text": {}}},
    }
    hits = proxy.post(f"/{products.index}/_search", json=body).json["hits"]["hits"]
    titles = " ".join(fragment for hit in hits for fragment in hit["highlight"].get("title", []))
    highlighted = " ".join(re.findall("<em>(.*?)</em>", titles))  # Elasticsearch wraps a phrase in one tag.
    assert {"waterproof", "jacket", "coat"} <= set(highlighted.split())


def test_autocomplete_keeps_its_hits_and_gains_substitutes(products, proxy):
    clause = build_multi_match("waterproof jack", ["title^1"], type="bool_prefix", operator="and")
    body = {"query": build_bool(must=[clause]), "size": 100}
    response = proxy.post(f"/{products.index}/_search", json=body).json
    original_ids = set(get_ids(products.send(body)))
    new_titles = [
        hit["_source"]["title"] for hit in response["hits"]["hits"] if hit["_id"] not in original_ids
    ]
    assert set() < original_ids < set(get_ids(response))
    assert all("coat" in title for title in new_titles)

"""Tenant isolation in a shared index. Only the second tenant's documents contain `PRIVATE_TERMS`."""

import re
from urllib.parse import urlencode

import msgspec
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from expander.model.store import Shelf
from tests.support.catalogue import generate_catalogue
from tests.support.engines.selection import HAS_PAINLESS
from tests.support.proxy import open_proxy_client
from tests.support.relay import start_relay
from tests.support.searching import (
    build_search_body,
    create_index_with_model,
    get_added_terms,
    get_expander_block,
    get_total_hits,
    post_msearch,
)

PRIVATE_TERMS = re.compile("zephyr|levitat|magnet", re.I)


def build_first_tenant_search(text, **body):
    query = {"bool": {"must": build_search_body(text)["query"], "filter": {"term": {"tenant": "first"}}}}
    return {"query": query, "size": 20, **body}


@pytest.fixture(scope="module")
def model_store(engine, new_index_name, tmp_path_factory):
    first = [product | {"tenant": "first"} for product in generate_catalogue(280)]
    second = [
        {
            "_id": f"s{number}",
            "tenant": "second",
            "title": f"{product['colour']} sofa zephyr zephyrine",
            "text": text,
        }
        for number, product in enumerate(generate_catalogue(30))
        for text in [
            f"A levitating sofa by {product['brand']} on {number + 2} magnets, in {product['colour']}. "
            "Its levitatrons are a kettlle."
        ]
    ]
    store = Shelf(tmp_path_factory.mktemp("models"), new_index_name())
    create_index_with_model(
        engine, store, first + second, aliases=[f"{store.index}-open"], rules="sofa => couch, zephyr"
    )
    return store


@pytest.fixture(scope="module")
def private_proxy(engine_url, model_store):
    # The pattern matches only an alias, which does not make the index public.
    with open_proxy_client(engine_url, model_store.path.parent, public=("*-open",)) as proxy:
        yield proxy


@pytest.fixture
def public_proxy(engine_url, model_store):
    with open_proxy_client(engine_url, model_store.path.parent, public=(model_store.index,)) as proxy:
        yield proxy


def test_public_index_exposes_terms_of_other_tenant(public_proxy, model_store):
    assert "zephyr" in get_added_terms(
        public_proxy.post(f"/{model_store.index}/_search", json=build_first_tenant_search("sofa")).json
    )


@pytest.mark.parametrize("target", ["{}", "{}-open", "{}*", "{0}-open,{0}"])
def test_private_index_expands_without_exposing_terms_of_other_tenant(private_proxy, model_store, target):
    response = private_proxy.post(
        f"/{target.format(model_store.index)}/_search", json=build_first_tenant_search("sofa", size=100)
    )
    assert "couch" in get_added_terms(response.json)
    assert not PRIVATE_TERMS.search(response.text)


@pytest.mark.parametrize(
    ("route", "extra"),
    [
        ("_search", {"profile": True}),
        ("_search", {"explain": True}),
        ("_search?explain=true", {}),
        ("_search?routing=a,b,c,d;explain=true", {}),
        ("_search?include_named_queries_score=true", {}),
        ("_search?filter_path=hits.hits.matched_queries,hits.total", {}),
        ("_search", {"aggs": {"best": {"top_hits": {"explain": True}}}}),
        ("_search", {"collapse": {"field": "brand", "inner_hits": {"name": "more", "explain": True}}}),
        ("_search?error_trace=true", {"sort": ["no_such_field"]}),
        ("_search", {"highlight": {"fields": {"*": {}}}}),
        ("_count", {}),
        ("_explain/0", {}),
        ("_validate/query?explain=true&rewrite=true", {}),
    ],
)
def test_request_options_do_not_expose_rewritten_query(private_proxy, model_store, route, extra):
    body = {"query": build_first_tenant_search("sofa")["query"], **extra}
    response = private_proxy.post(f"/{model_store.index}/{route}", json=body)
    assert response.status_code == (400 if "sort" in extra else 200)
    assert not PRIVATE_TERMS.search(response.text)
    # An explanation lists the matching clauses, so any term other than "sofa" would be a leak.
    assert not re.search(r"(title|text):(?!sofa)", response.text)
    if route == "_search":
        assert not PRIVATE_TERMS.search(
            post_msearch(private_proxy, f"/{model_store.index}/_msearch", {}, body).text
        )


def test_scroll_does_not_expose_terms_of_other_tenant(private_proxy, model_store):
    first = private_proxy.post(
        f"/{model_store.index}/_search?scroll=10s", json=build_first_tenant_search("sofa")
    )
    second = private_proxy.post("/_search/scroll", json={"scroll_id": first.json["_scroll_id"]})
    assert second.json["hits"]["hits"]
    assert not PRIVATE_TERMS.search(first.text + second.text)


@pytest.mark.parametrize("controls", [{}, {"mode": "shadow"}, {"percent": 0}])
def test_skip_reasons_are_equal_for_known_and_unknown_words(private_proxy, model_store, controls):
    def fetch_masked_block(word):
        result = private_proxy.post(
            f"/{model_store.index}/_search", json=build_first_tenant_search(word, size=0)
        ).json
        return str(get_expander_block(result)).replace(word, "WORD")

    model_store.update_state(**controls)
    private_proxy.reload()
    known, unknown = fetch_masked_block("levitating"), fetch_masked_block("xylophoning")
    model_store.update_state(mode="on", percent=100)
    private_proxy.reload()
    assert known == unknown


@pytest.mark.parametrize("endpoint", ["expand?q=sofa", "similar?term=sofa", "explain?terms=sofa,couch"])
def test_inspection_routes_require_public_index(private_proxy, public_proxy, model_store, endpoint):
    assert public_proxy.get(f"/_expander/{model_store.index}/{endpoint}").status_code == 200
    targets = [
        model_store.index,
        f"{model_store.index}-open",
        "*-open",
        f"x-open,{model_store.index}",
        "_all",
        "absent",
    ]
    responses = [private_proxy.get(f"/_expander/{target}/{endpoint}") for target in targets]
    assert {(response.status_code, response.text) for response in responses} == {(403, responses[0].text)}


def _build_echo_options(word):
    """Return request options by name. Several of them make the response echo `word`."""
    script = {"source": "params.guess", "params": {"guess": word}}
    derived_field = {"type": "keyword", "script": {**script, "source": "emit(params.guess)"}}
    script_options = {
        "script field": {"script_fields": {"guess": {"script": script}}, "_source": True},
        "runtime field": {"derived": {"guess": derived_field}, "fields": ["guess"]},
    }
    return (script_options if HAS_PAINLESS else {}) | {
        "tags": {"highlight": {"pre_tags": [f" {word} "], "post_tags": [""], "fields": {"title": {}}}},
        "meta": {"aggs": {"brands": {"terms": {"field": "brand"}, "meta": {"guess": word}}}},
        "name": {"post_filter": {"match_all": {"_name": word}}},
        "no source": {"_source": False},
        "sort": {"sort": "brand"},
        "relax": {"ext": {"expander": {"relax": True}}},
    }


_QUERY_BUILDERS = {
    "alone": lambda word: [build_search_body(word)["query"]],
    "beside": lambda word: [build_search_body(text)["query"] for text in ("sofa", f"mistral {word} chinook")],
    "within": lambda word: [build_search_body(f"sofa {word}")["query"]],
    "with typo": lambda word: [build_search_body(f"{word} ketle")["query"]],
    "required": lambda word: [{"match": {"title": {"query": f"sofa {word}", "operator": "and"}}}],
    "operators": lambda word: [
        {"query_string": {"query": f"sofa {word} -lamp", "fields": ["title", "text"]}}
    ],
    "unsearched": lambda _: [build_search_body("sofa")["query"]],
}
# Pairs of a guess about the second tenant's documents and a word that no document contains. Neither is among
# the common words of the language, which are expanded whether or not a document contains them.
_GUESSES = [
    ("zephyrine", "xylquorine"),
    ("Zephyrines", "Xylquorines"),
    ("zephyrinne", "xylquorinne"),
    # Each gets the vectors of its parts "levi" and "tron", whatever the documents contain.
    ("levitatrons", "levixztrons"),
    # Each is one edit from "kettle".
    ("kettlle", "keettle"),
]


def _fetch_pages(proxy, index, endpoint, body, params):
    """Return the bodies of all responses that `endpoint` gives for the search `body`."""
    # One source for all searches, because the engine limits the rate at which it compiles templates.
    template = {"source": "{{#toJson}}body{{/toJson}}", "params": {"body": body}}
    match endpoint:
        case "_count":
            return [proxy.post(f"/{index}/_count", json={"query": body["query"]}, query_string=params).text]
        case "_msearch":
            return [post_msearch(proxy, f"/{index}/_msearch?{urlencode(params)}", {}, body).text]
        case "_search/template":
            return [proxy.post(f"/{index}/{endpoint}", json=template, query_string=params).text]
        case "_msearch/template":
            return [post_msearch(proxy, f"/{index}/{endpoint}?{urlencode(params)}", {}, template).text]
        case "scroll":
            body = body | {"size": 5, "slice": {"id": 0, "max": 2}}
            first = proxy.post(f"/{index}/_search", json=body, query_string=params | {"scroll": "10s"})
            scroll = {"scroll_id": first.json.get("_scroll_id", "")}
            pages = [proxy.post("/_search/scroll", json=scroll | {"scroll": "10s"}).text for _ in range(2)]
            proxy.delete("/_search/scroll", json=scroll)
            return [first.text, *pages]
    return [proxy.post(f"/{index}/_search", json=body, query_string=params).text]


@pytest.mark.parametrize(
    "endpoint",
    [
        *("_search", "_count", "_msearch", "scroll"),
        pytest.param("_search/template", marks=pytest.mark.module("lang-mustache")),
        pytest.param("_msearch/template", marks=pytest.mark.module("lang-mustache")),
    ],
)
@settings(max_examples=20, phases=[Phase.generate])
@given(
    words=st.sampled_from(_GUESSES),
    query_shape=st.sampled_from(list(_QUERY_BUILDERS)),
    uses_pov=st.booleans(),
    echo_options=st.sets(st.sampled_from(list(_build_echo_options(""))), max_size=3),
    size=st.sampled_from([0, 5, 100]),
)
def test_other_tenants_word_is_indistinguishable_from_unknown_word(
    private_proxy, model_store, endpoint, words, query_shape, uses_pov, echo_options, size
):
    def fetch_masked_pages(word):
        clauses = {"should": _QUERY_BUILDERS[query_shape](word), "minimum_should_match": 1}
        body = {"query": {"bool": clauses | {"filter": {"term": {"tenant": "first"}}}}, "size": size}
        for name in sorted(echo_options):
            body |= _build_echo_options(word)[name]
        params = {"pov": word} if uses_pov or query_shape == "unsearched" else {}
        pages = _fetch_pages(private_proxy, model_store.index, endpoint, body, params)
        return [re.sub(r'"took":\d+|"_scroll_id":"[^"]*"', "", page).replace(word, "WORD") for page in pages]

    assert fetch_masked_pages(words[0]) == fetch_masked_pages(words[1])


@pytest.mark.parametrize(("guess", "unknown_word"), _GUESSES)
def test_post_filter_hides_other_tenants_word(private_proxy, model_store, guess, unknown_word):
    def fetch_masked_page(word):
        body = build_search_body(f"{word} lamp") | {"post_filter": {"term": {"tenant": "first"}}}
        page = private_proxy.post(f"/{model_store.index}/_search", json=body).json
        return str([page["hits"], get_expander_block(page)]).replace(word, "WORD")

    assert fetch_masked_page(guess) == fetch_masked_page(unknown_word)


@pytest.mark.module("lang-painless")
def test_script_that_fails_on_chosen_scores_does_not_confirm_guess(private_proxy, public_proxy, model_store):
    def fetch_page(proxy, word, failing_scores):
        script = {
            "source": "for (s in params.scores) { if (Math.abs(_score - s) < 1e-5) return -1; } _score",
            "params": {"scores": failing_scores},
        }
        query = {
            "script_score": {"query": build_first_tenant_search(f"sofa {word}")["query"], "script": script}
        }
        return proxy.post(f"/{model_store.index}/_search", json={"query": query}).json

    def fetch_hits(word):
        return str(fetch_page(private_proxy, word, [unmasked_score])["hits"]).replace(word, "WORD")

    unmasked_score = fetch_page(public_proxy, "zephyrine", [])["hits"]["max_score"]
    assert (
        get_expander_block(fetch_page(public_proxy, "zephyrine", [unmasked_score]))["outcome"] == "fallback"
    )
    assert fetch_hits("zephyrine") == fetch_hits("xylquorine")


@pytest.mark.parametrize(("guess", "unknown_word"), _GUESSES)
def test_guesses_change_hits_of_public_index(public_proxy, model_store, guess, unknown_word):
    """Show that the property above does not hold trivially."""
    path = f"/{model_store.index}/_search"
    guess_page, unknown_page = (
        public_proxy.post(path, json=build_first_tenant_search(f"{word} lamp")).json["hits"]
        for word in (guess, unknown_word)
    )
    assert guess_page != unknown_page


@pytest.mark.parametrize(
    ("route", "text", "options", "expected_round_trips"),
    [
        ("_search", "leather sofa", {}, 1),
        ("_search?size=0", "leather sofa", {}, 1),
        ("_search?sort=brand&from=5", "whistling ketle", {"operator": "and"}, 1),
        ("_count", "leather sofa", {}, 1),
        ("_search", "sofa magnets", {}, 2),
    ],
)
def test_only_unmatched_word_needs_second_round_trip(
    engine, model_store, route, text, options, expected_round_trips
):
    body = {"query": build_first_tenant_search(text)["query"]}
    body["query"]["bool"]["must"]["multi_match"] |= options
    with start_relay(engine) as relay, open_proxy_client(relay.url, model_store.path.parent) as proxy:
        result = proxy.post(f"/{model_store.index}/{route}", json=body).json
        assert len(relay.requests) == expected_round_trips
    if route == "_count":
        assert list(result) == ["count", "_shards"]
    else:
        assert (get_expander_block(result)["outcome"], "aggregations" in result) == ("expanded", False)
        assert get_total_hits(result) > 0


def test_word_outside_hits_but_within_filters_is_not_masked(private_proxy, public_proxy, model_store):
    path, body = f"/{model_store.index}/_search?pov=whistling", build_first_tenant_search("sofa")
    private_scores, public_scores = (
        [hit["_score"] for hit in proxy.post(path, json=body).json["hits"]["hits"]]
        for proxy in (private_proxy, public_proxy)
    )
    assert private_scores == public_scores


def test_aggregation_that_refers_to_probe_disables_expansion(private_proxy, model_store):
    aggregations = {"~probe~words": {"filters": {"filters": [{"match_all": {}}]}}}
    body = build_first_tenant_search("sofa zephyrine", aggs=aggregations)
    result = private_proxy.post(f"/{model_store.index}/_search", json=body).json
    assert (get_expander_block(result)["outcome"], list(result["aggregations"])) == (
        "unchanged",
        [*aggregations],
    )


def test_later_scroll_page_has_no_query_names_in_any_format(private_proxy, model_store):
    body = build_first_tenant_search("sofa", size=8, sort="_doc")
    first = private_proxy.post(f"/{model_store.index}/_search?scroll=10s", json=body).json
    scroll = {"scroll_id": first["_scroll_id"], "scroll": "10s"}
    yaml_page, cbor_page = (
        private_proxy.post(f"/_search/scroll?format={name}", json=scroll) for name in ("yaml", "cbor")
    )
    private_proxy.delete("/_search/scroll", json={"scroll_id": first["_scroll_id"]})
    assert b"~expander~" not in yaml_page.data + cbor_page.data
    hits = msgspec.yaml.decode(yaml_page.data)["hits"]["hits"]
    assert "couch" in {entry["term"] for hit in hits for entry in hit.get("fields", {}).get("expander", ())}
    assert cbor_page.status_code == 406


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/_search/point_in_time", {"pit_id": "_all"}),
        ("/_search/point_in_time", {"pit_id": ["_all"]}),
        ("/_search/point_in_time/_all", None),
        ("/_pit", {"id": "_all"}),
    ],
)
def test_deleting_all_points_in_time_is_forbidden(private_proxy, path, body):
    assert private_proxy.delete(path, json=body).status_code == 403

"""The language and evidence of explanations, and the controls for each kind of added term."""

import asyncio

import pytest

from expander import Rewriter
from tests.support.searching import build_search_body, get_expander_block

GERMAN_RULE_REASON = "„couch“ steht laut einer hinterlegten Regel für „sofa“"


def test_lang_selects_catalogue_on_every_route(open_proxy, engine, models, shop):
    proxy, body = open_proxy(public=(shop,)), build_search_body("sofa", size=100)

    async def send_body(body):
        return engine.request_json("POST", f"/{shop}/_search", body)

    blocks = [
        get_expander_block(proxy.post(f"/{shop}/_search?lang=de", json=body).json),
        proxy.get(f"/_expander/{shop}/expand?q=sofa&lang=de").json,
        get_expander_block(asyncio.run(Rewriter.open(shop, models).search_async(send_body, body, lang="de"))),
    ]
    assert {block["expansions"][0]["why"] for block in blocks} == {GERMAN_RULE_REASON}


def test_later_scroll_page_is_explained_in_requested_language(proxy, shop):
    first = proxy.post(
        f"/{shop}/_search?scroll=5s", json=build_search_body("sofa", size=20, sort="_doc")
    ).json
    page = proxy.post("/_search/scroll?lang=de", json={"scroll_id": first["_scroll_id"]}).json
    entries = [entry for hit in page["hits"]["hits"] for entry in hit.get("fields", {}).get("expander", ())]
    assert GERMAN_RULE_REASON in {entry["why"] for entry in entries}
    assert get_expander_block(page)["model"] == get_expander_block(first)["model"]


@pytest.mark.parametrize("text", ["couch", "fridge"])
def test_learned_terms_of_private_index_have_evidence_from_hits(proxy, shop, text):
    result = proxy.post(f"/{shop}/_search?size=100", json=build_search_body(text)).json
    source_text = str([hit["_source"] for hit in result["hits"]["hits"]]).lower()
    expansions = get_expander_block(result)["expansions"]
    assert expansions
    for expansion in expansions:
        assert expansion["because"]
        assert all(context["term"].lower() in source_text for context in expansion["because"])


def test_hits_list_topic_words_only_on_request(proxy, shop):
    def search(query):
        result = proxy.post(f"/{shop}/_search{query}", json=build_search_body("leather sofa")).json
        entries = [
            entry for hit in result["hits"]["hits"] for entry in hit.get("fields", {}).get("expander", ())
        ]
        return {entry["term"] for entry in entries if "kind" in entry}, get_expander_block(result)["topic"]

    hit_terms, topic_words = search("?explain_topic=true")
    assert hit_terms == set(topic_words) != set()
    assert search("") == (set(), topic_words)


@pytest.mark.parametrize("control", ["corrections", "related", "topic"])
def test_control_disables_only_its_kind_of_term(open_proxy, shelf, shop, control):
    shelf.update_state(**{control: False})
    proxy = open_proxy(public=(shop,))
    blocks = [
        proxy.get(f"/_expander/{shop}/expand?q={text}").json
        for text in ("ketle", "sofa", "furniture", "seating", "teapot")
    ]
    is_present = {
        "corrections": any("corrected" in block for block in blocks),
        "related": any(entry["kind"] == "related" for block in blocks for entry in block["expansions"]),
        "topic": any(block["topic"] for block in blocks),
    }
    assert [name for name, value in is_present.items() if not value] == [control]

from dataclasses import replace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expander.engine.analysis import analyze_words
from expander.engine.client import Engine
from expander.engine.indices import Index, create_mapping_snapshot, fetch_indices
from expander.engine.scroll import scroll_documents
from expander.errors import ExpanderError
from expander.model.mapping import Field
from ingest.build import build
from tests.support.building import make_documents
from tests.support.catalogue import generate_catalogue
from tests.support.proxy import open_proxy_client
from tests.support.relay import start_relay
from tests.support.searching import get_total_hits

MAPPINGS = {
    "properties": {
        "name": {
            "type": "keyword",
            "copy_to": "all",
            "fields": {"words": {"type": "text", "analyzer": "folded"}},
        },
        "all": {"type": "text", "index_options": "freqs"},
        "label": {"type": "alias", "path": "all"},
        "body": {"type": "text", "analyzer": "english", "search_analyzer": "simple"},
        "hidden": {"type": "text", "index": False},
        "reviews": {"type": "nested", "properties": {"by": {"properties": {"says": {"type": "text"}}}}},
    }
}
ANALYSIS = {
    "analyzer": {
        "folded": {
            "tokenizer": "standard",
            "filter": ["lowercase", "asciifolding"],
            "char_filter": ["html_strip"],
        },
        "grams": {"tokenizer": "standard", "filter": ["ngram"]},
        "first": {"tokenizer": "standard", "filter": ["limit"]},
    }
}


def test_snapshot_resolves_multi_fields_copy_to_aliases_and_nested_fields(env):
    env.create_index(
        [],
        MAPPINGS,
        settings={"analysis": ANALYSIS, "query.default_field": ["all"]},
        aliases={f"{env.name}-a": {}},
    )
    snapshot = create_mapping_snapshot(env.name, fetch_indices(env.engine, env.name))
    assert {name: field for name, field in snapshot.fields.items() if field.is_text} == {
        "name.words": Field("text", ("name",), "folded", "folded"),
        "all": Field("text", ("all", "name"), positions=False),
        "label": Field("text", ("all", "name"), positions=False),
        "body": Field("text", ("body",), "english", "simple"),
        "reviews.by.says": Field("text", ("reviews.by.says",), nested="reviews"),
    }
    assert (snapshot.indices, snapshot.aliases, snapshot.default_fields) == (
        (env.name,),
        (f"{env.name}-a",),
        ("all",),
    )


def test_build_without_files_reads_all_text_fields_and_writes_nothing(env):
    document = {
        "name": ["armchair", "ottoman"],
        "body": "<p class='fancy'>wal<b>nut</b></p><p>caf&eacute;</p><script>tracker()</script>",
        "hidden": "password",
        "reviews": [{"by": {"says": "sturdy"}}, {"by.says": "wobbly"}],
    }
    env.create_index([document, document, {}], MAPPINGS, settings={"analysis": ANALYSIS})
    with start_relay(env.engine) as relay, Engine(relay.url) as engine:
        assert build(engine, env.model_store, wordnet="").facts["documents"] == 3
    assert all(map(env.has_word, ["armchair", "ottoman", "walnut", "café", "sturdy", "wobbly"]))
    assert not any(map(env.has_word, ["fancy", "tracker", "password"]))
    routes = {request.target.partition("?")[0].removeprefix(f"/{env.name}") for request in relay.requests}
    assert routes == {"", "/_count", "/_search", "/_search/scroll", "/_analyze", "/_stats/docs"}


def test_lone_surrogate_does_not_fail_the_build(env):
    env.create_index([{"title": "sofa"}])
    env.engine.request_json("POST", f"/{env.name}/_bulk?refresh", b'{"index":{}}\n{"title":"sofa \\ud83d"}\n')
    assert env.build().facts["documents"] == 2


def test_scroll_reads_each_document_of_each_shard_and_index_once(env):
    for suffix in "ab":
        env.create_index(
            make_documents(150, suffix),
            name=f"{env.name}-{suffix}",
            aliases={env.name: {}},
            settings={"number_of_shards": 2, "max_result_window": 15},
        )
    pages = list(scroll_documents(env.engine, env.name, {}, slices=3, size=7))
    assert len({hit["_id"] for page in pages for hit in page}) == sum(map(len, pages)) == 300
    assert env.build().facts["documents"] == 300


def test_shard_failure_fails_the_build(env):
    env.create_index(make_documents(3))
    partial_response = {
        "_shards": {"total": 2, "successful": 1, "failures": [{"reason": {"reason": "node left"}}]}
    }
    with start_relay(env.engine) as relay:
        relay.script = lambda request: (
            (200, partial_response) if request.target.startswith("/_search/scroll?") else None
        )
        result = env.run_cli("build", url=relay.url)
    assert (result.exit_code, env.model_store.read_state().versions) == (1, [])
    assert "node left" in result.stderr


def test_model_of_a_filtered_alias_covers_only_that_alias(env):
    aliases = {env.name: {"filter": {"match": {"title": "sofa"}}}, f"{env.name}-all": {}}
    env.create_index(make_documents(3) + make_documents(3, "secret"), name=f"{env.name}-a", aliases=aliases)
    env.build()
    snapshot = env.model_store.load_model().mapping
    assert (env.has_word("sofa"), env.has_word("secret"), snapshot.indices, snapshot.aliases) == (
        True,
        False,
        (),
        (env.name,),
    )


@pytest.mark.parametrize(
    "source", [{"enabled": False}, {"excludes": ["t*", "body"]}, {"includes": ["other"]}]
)
def test_field_outside_source_is_read_if_stored_and_reported_otherwise(env, source):
    properties = {"title": {"type": "text", "store": True}, "body": {"type": "text"}}
    env.create_index([{"title": "sofa", "body": "lamp"}] * 2, {"_source": source, "properties": properties})
    assert "cannot learn from body" in env.run_cli("build").stderr
    assert env.has_word("sofa")
    assert env.run_cli("build", "--fields", "body").exit_code == 1


def test_rebuild_reuses_and_prints_stored_settings_even_if_the_model_is_corrupt(env):
    env.build(
        make_documents(3) + [{"id": f"s{number}", "title": "secret", "draft": True} for number in range(3)]
    )
    published_filter = '{"bool":{"must_not":{"term":{"draft":true}}}}'
    assert env.run_cli("build", "--filter", published_filter).exit_code == 0
    env.build([{"id": "0", "notes": "private"}, {"id": "1", "notes": "private"}])
    version_path = env.model_store.get_version_path(env.model_store.get_current_version())
    (version_path / "manifest.json").write_text("")
    stderr = env.run_cli("build").stderr
    assert f"--fields title --filter '{published_filter}'" in stderr
    assert "Not learning from notes" in stderr
    assert [env.has_word(word) for word in ("sofa", "secret", "private")] == [True, False, False]
    env.run_cli("build", "--filter", "{}", "--fields", "*")
    assert [env.has_word(word) for word in ("sofa", "secret", "private")] == [True, True, True]


def test_filter_without_matches_publishes_no_model(env):
    env.create_index(make_documents(3))
    with pytest.raises(ExpanderError, match="no documents that match --filter"):
        env.build(filter={"term": {"title": "lamp"}})


def test_background_text_is_used_for_training_but_not_indexed(env):
    background = env.write_file(generate_catalogue(300))
    baseline_word_count = env.build(make_documents(5)).facts["words"]
    result = env.build(background=str(background))
    assert result.facts["documents"] == len(env.fetch_documents()) == 5
    assert result.facts["words"] > baseline_word_count + 3000


def test_info_reports_size_settings_and_drift_and_works_without_an_engine(env):
    env.build(make_documents(4))
    changes = b'{"index":{"_id":"0"}}\n{"title":"rug"}\n{"index":{}}\n{"colour":"red"}\n'
    env.engine.request_json("POST", f"/{env.name}/_bulk?refresh", changes)
    (report,) = msgspec.json.decode(env.run_cli("info", "--json").stdout)
    assert (report["documents"], report["settings"]["fields"], report["bytes"] > 0) == (4, ["title"], True)
    assert report["drift"] == {
        "documents": 5,
        "added": 1,
        "share": 0.25,
        "writes": 2,
        "same_indices": True,
        "write_blocked": [],
        "changed_fields": ["colour", "colour.keyword"],
    }
    assert "+25.0%" in env.run_cli("info").stdout
    with start_relay() as relay:
        relay.script = lambda request: (503, b"down")
        offline_result = env.run_cli("info", url=relay.url)
    assert offline_result.exit_code == 0
    assert "4 documents" in offline_result.stdout


@pytest.fixture(scope="module")
def analyzer_index(engine, new_index_name):
    name = new_index_name()
    engine.request_json("PUT", f"/{name}", {"settings": {"analysis": ANALYSIS}})
    return name


@settings(max_examples=40)
@given(
    st.sampled_from(["english", "cjk", "keyword", "whitespace", "fingerprint", "folded", "grams", "first"]),
    st.lists(
        st.sampled_from(["the", "wi-fi", "--", "sofas", "𠮷野家", "😀", "a b c", "<b>", "&amp;é", "İ"]),
        max_size=6,
    ),
)
def test_batch_analysis_equals_per_word_analysis(engine, analyzer_index, analyzer, words):
    responses = (
        engine.request_json("POST", f"/{analyzer_index}/_analyze", {"analyzer": analyzer, "text": word})
        for word in words
    )
    expected_terms = [tuple(token["token"] for token in response["tokens"]) for response in responses]
    assert analyze_words(engine, analyzer_index, analyzer, words) == expected_terms


def test_analysis_stays_within_the_engine_token_limit(engine, analyzer_index):
    words = [f"a{number}-b-c-d" for number in range(6000)]
    assert analyze_words(engine, analyzer_index, "standard", words) == [
        tuple(word.split("-")) for word in words
    ]


@pytest.mark.parametrize(
    ("mappings", "settings"),
    [({}, {"index.mapping.source.mode": "DISABLED"}), ({"_source": {"mode": "disabled"}}, {})],
)
def test_disabled_source_mode_is_detected(mappings, settings):
    index = Index("shop", mappings, settings, {})
    assert (index.has_complete_source, index.is_in_source("title")) == (False, False)


def test_pattern_that_matches_one_index_can_be_built(env):
    env.create_index(make_documents(3))
    assert replace(env, name=f"{env.name}*").build().facts["documents"] == 3


@pytest.mark.parametrize("pattern", ["", "*"])
@pytest.mark.module("data-streams")
def test_data_stream_model_applies_by_name_and_point_in_time_after_rollover(env, pattern):
    stream, request_json = f"{env.name}-stream", env.engine.request_json
    request_json("PUT", f"/_index_template/{stream}", {"index_patterns": [stream], "data_stream": {}})
    try:
        request_json("POST", f"/{stream}/_doc?refresh", {"@timestamp": "2026-01-01", "title": "couch"})
        stream_env = replace(env, name=stream + pattern)
        stream_env.build()
        stream_env.model_store.rules_path.write_text("sofa => couch")
        with pytest.raises(ExpanderError, match="data stream"):
            replace(env, name=stream).build(make_documents(1))
        request_json("POST", f"/{stream}/_rollover")
        is_opensearch = "distribution" in request_json("GET", "/")["version"]
        pit_response = request_json(
            "POST", f"/{stream}/{'_search/point_in_time' if is_opensearch else '_pit'}?keep_alive=1m"
        )
        search = {"query": {"match": {"title": "sofa"}}}
        with open_proxy_client(env.url, env.models_directory) as proxy:
            name_response = proxy.post(f"/{stream}/_search", json=search)
            pit_response = proxy.post(
                "/_search", json=search | {"pit": {"id": pit_response.get("pit_id") or pit_response["id"]}}
            )
        assert get_total_hits(name_response.json) == get_total_hits(pit_response.json) == 1
    finally:
        request_json("DELETE", f"/_data_stream/{stream}")
        request_json("DELETE", f"/_index_template/{stream}")

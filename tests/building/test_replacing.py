import re

import pytest

from expander.engine.indices import fetch_indices
from expander.errors import ExpanderError
from tests.support.building import make_documents


@pytest.mark.parametrize("first_build_replaces", [True, False])
def test_replace_switches_index_and_model_and_rollback_restores_both(env, first_build_replaces):
    first = env.build(make_documents(5, "sofa"), replace=first_build_replaces)
    second = env.build(make_documents(4, "lamp"), replace=True)
    assert env.get_serving_state() == ([second.facts["concrete_index"]], second.version)
    assert (len(env.fetch_documents()), env.has_word("lamp"), env.has_word("sofa")) == (4, True, False)

    assert env.run_cli("rollback").exit_code == 0
    assert env.get_serving_state()[1] == first.version
    env.build(make_documents(6, "sofa")[5:])
    assert env.fetch_documents() == {document["id"]: document for document in make_documents(6, "sofa")}


def test_only_owned_indices_without_a_retained_model_or_alias_are_deleted(env):
    env.create_index([{"title": "mine"}], name=f"{env.name}-backup")
    index_names = [env.build(make_documents(2), replace=True).facts["concrete_index"] for _ in range(2)]
    env.engine.request_json("PUT", f"/{index_names[1]}/_alias/{env.name}-pinned")
    index_names += [env.build(make_documents(2), replace=True).facts["concrete_index"] for _ in range(3)]
    assert set(env.list_indices()) == {f"{env.name}-backup", *index_names[1:]}


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        (make_documents(7), "from 10 documents to 7"),
        ([*make_documents(10), {"id": "x", "title": {"a": 1}}], "rejected 1 of 11"),
    ],
)
def test_large_count_decrease_or_rejected_document_prevents_the_switch_unless_forced(env, documents, message):
    env.build(make_documents(10), replace=True)
    before, path = env.get_serving_state(), env.write_file(documents)
    result = env.run_cli("build", path, "--replace")
    assert (result.exit_code, env.get_serving_state(), env.list_indices()) == (1, before, before[0])
    assert message in result.stderr
    assert env.run_cli("build", path, "--replace", "--force").exit_code == 0
    assert env.get_serving_state()[0] != before[0]


def test_count_decrease_of_exactly_20_percent_is_allowed(env):
    env.build(make_documents(10), replace=True)
    env.build(make_documents(8), replace=True)
    assert len(env.fetch_documents()) == 8


@pytest.mark.parametrize("is_alias", [False, True])
def test_unowned_index_is_not_replaced_even_with_force(env, is_alias):
    name = f"{env.name}-unowned" if is_alias else env.name
    env.create_index([{"title": "mine"}], name=name, aliases={env.name: {}} if is_alias else {})
    with pytest.raises(ExpanderError, match="did not create"):
        env.build(make_documents(3), replace=True, force=True)
    assert (env.list_indices(), list(env.fetch_documents().values())) == ([name], [{"title": "mine"}])


def test_replace_preserves_the_alias_filter_and_trains_only_on_matching_documents(env):
    documents = [*make_documents(3), {"id": "9", "title": "secret secret"}]
    index = env.build(documents, replace=True).facts["concrete_index"]
    env.engine.request_json("PUT", f"/{index}/_alias/{env.name}", {"filter": {"match": {"title": "sofa"}}})
    env.build(documents, replace=True)
    assert (len(env.fetch_documents()), env.has_word("sofa"), env.has_word("secret")) == (3, True, False)


def test_field_missing_from_one_export_is_skipped_but_stays_in_the_settings(env):
    complete_documents = [{**document, "note": "walnut"} for document in make_documents(3)]
    env.build(complete_documents, replace=True)
    assert (
        "has no field 'note'" in env.run_cli("build", env.write_file(make_documents(3)), "--replace").stderr
    )
    assert not env.has_word("walnut")
    env.build(complete_documents, replace=True)
    assert env.has_word("walnut")
    with pytest.raises(ExpanderError, match="none of the stored fields"):
        env.build([{"id": 1, "other": "rug"}], replace=True)


def test_language_persists_without_the_models_directory(env, tmp_path_factory):
    env.build([{"id": 1, "title": "Häuser"}], language="german", replace=True)
    env.directory = tmp_path_factory.mktemp("other_host")
    env.build([{"id": 1, "title": "Häuser"}], replace=True)
    assert env.fetch_documents(query={"match": {"title": "Haus"}})


PRICED_DOCUMENTS = [
    {**document, "price": 10**number, "code": f"A{number}"}
    for number, document in enumerate(make_documents(5))
]


@pytest.mark.parametrize("force", [False, True])
def test_invalid_value_does_not_change_the_type_of_an_existing_field(env, force):
    env.build(PRICED_DOCUMENTS, replace=True)
    rows = "id,title,price,code\n0,sofa,9,1\n1,sofa,POA,2\n2,sofa,100,3\n3,sofa,20,4\n4,sofa,3,5\n"
    result = env.run_cli("build", env.write_file(rows, ".csv"), "--replace", *["--force"] * force)
    assert (result.exit_code, "line 3" in result.stderr) == (0 if force else 1, True)
    assert list(env.fetch_documents(sort="price")) == (["4", "0", "3", "2"] if force else list("01234"))
    assert env.fetch_documents(query={"term": {"code.keyword": "1" if force else "A1"}})


def test_new_mapping_infers_types_from_the_files(env):
    env.build([{**document, "price": "POA"} for document in make_documents(5)], replace=True)
    env.build(PRICED_DOCUMENTS[::-1], replace=True, new_mapping=True)
    assert list(env.fetch_documents(sort="price")) == list("01234")


def test_custom_mappings_and_settings_survive_a_language_change(env):
    env.build([{"id": 1, "title": "Häuser", "sold": "2024-01-01"}], replace=True)
    env.engine.request_json(
        "PUT", f"/{env.name}/_mapping", {"properties": {"location": {"type": "geo_point"}}}
    )
    env.engine.request_json("PUT", f"/{env.name}/_settings", {"max_result_window": 20_000})
    documents = [{"id": 1, "title": "Häuser", "location": {"lat": 52, "lon": 13}, "sold": "", "new": 2}]
    env.build(documents, replace=True, language="german")
    geo_query = {"geo_distance": {"distance": "1km", "location": {"lat": 52, "lon": 13}}}
    assert env.fetch_documents(
        query={"bool": {"must": [{"match": {"title": "Haus"}}, geo_query]}}, size=20_000
    )


@pytest.mark.parametrize("first_build_replaces", [True, False])
def test_index_pattern_matches_each_document_once_after_builds_and_rollbacks(env, first_build_replaces):
    def count_matches():
        pattern_count = env.count_documents(f"{env.name}*")
        return pattern_count, env.search("_all", query=query)["hits"]["total"]["value"]

    query, counts_during_build = {"term": {"id": env.name}}, []
    documents = [{"id": env.name, "title": "sofa"}]
    env.build(documents, replace=first_build_replaces)
    with env.run_before_request(
        "/_analyze", lambda: counts_during_build.append(count_matches())
    ) as relayed_env:
        relayed_env.build(documents, replace=True)
    env.build(documents, replace=True)
    assert counts_during_build == [count_matches()] == [(1, 1)]
    for _ in range(2):
        assert (env.run_cli("rollback").exit_code, count_matches()) == (0, (1, 1))
    assert env.write_documents({"title": "rug"})


def test_user_copy_of_a_built_index_is_not_deleted(env):
    env.build(make_documents(2), replace=True)
    env.create_index([], fetch_indices(env.engine, env.name)[0].mappings, name=f"{env.name}-backup")
    env.build(make_documents(2), replace=True)
    assert f"{env.name}-backup" in env.list_indices()


def test_backup_of_a_concrete_index_preserves_routing(env):
    env.build([{**document, "_routing": "a"} for document in make_documents(3)])
    env.build(make_documents(3, "lamp"), replace=True)
    hits = env.search(f"{env.name}-original")["hits"]["hits"]
    assert [(hit["_routing"], hit["_source"]["title"][:4]) for hit in hits] == [("a", "sofa")] * 3


def test_build_works_on_a_service_that_manages_shards(env):
    """Elastic Serverless rejects these requests. Amazon's Multi-AZ with Standby fixes the replica count."""

    def mock_managed_service(request, relay):
        if b"number_of_" in request.body or b"auto_expand" in request.body or "_clone" in request.target:
            return 400, {"error": {"type": "illegal_argument_exception", "reason": "not available"}}
        if "_stats" in request.target:
            return 410, {"error": {"type": "api_not_available_exception", "reason": "not available"}}
        status, body, _ = relay.forward_to_engine(request)
        return status, re.sub(rb'"index.number_of_\w+":"\d+",', b"", body)

    with env.route_through_relay(mock_managed_service) as relayed_env:
        relayed_env.build(make_documents(3))
        relayed_env.build(make_documents(3, "lamp"), replace=True)
        assert relayed_env.run_cli("rollback").exit_code == 0
    assert env.fetch_documents() == {document["id"]: document for document in make_documents(3)}


def test_rollback_refuses_to_lose_a_write_and_with_force_retains_its_index(env):
    first = env.build(make_documents(5), replace=True)
    written_index = env.build(make_documents(5, "lamp"), replace=True).facts["concrete_index"]
    assert env.write_documents({"_id": "order", "title": "chair"})
    before, result = env.get_serving_state(), env.run_cli("rollback")
    assert (result.exit_code, "has writes" in result.stderr, env.get_serving_state()) == (1, True, before)
    assert env.write_documents({"_id": "other", "title": "table"})

    assert env.run_cli("rollback", "--force").exit_code == 0
    assert env.get_serving_state()[1] == first.version
    result = env.run_cli("build", env.write_file(make_documents(5)), "--replace")
    assert (result.exit_code, f"{written_index!r} is retained" in result.stderr) == (0, True)
    assert {"order", "other"} <= env.fetch_documents(written_index).keys()


def test_write_just_before_the_block_of_a_rollback_prevents_it(env):
    for _ in range(2):
        env.build(make_documents(2), replace=True)
    before = env.get_serving_state()
    with env.run_before_request("/_block", lambda: env.write_documents({"title": "chair"})) as relayed_env:
        assert relayed_env.run_cli("rollback").exit_code == 1
    assert (env.get_serving_state(), env.count_documents(f"{env.name}*")) == (before, 3)
    assert env.write_documents({"title": "table"})


def test_index_with_writes_that_a_replacement_superseded_is_deleted(env):
    first_index = env.build(make_documents(5), replace=True).facts["concrete_index"]
    assert env.write_documents({"_id": "0", "title": "chair"})
    env.model_store.set_versions([])
    env.build(make_documents(5), replace=True)
    env.build(make_documents(5), replace=True)
    assert first_index not in env.list_indices()


def test_rollback_from_an_index_without_a_checksum_compares_write_counts(env):
    for _ in range(2):
        env.build(make_documents(2), replace=True)
    [index] = fetch_indices(env.engine, env.name)
    build_metadata = {key: value for key, value in index.build_metadata.items() if "checksum" not in key}
    env.engine.request_json("PUT", f"/{index.name}/_mapping", {"_meta": {"expander": build_metadata}})
    with env.run_before_request("/_block", lambda: env.write_documents({"title": "chair"})) as relayed_env:
        assert "has writes" in relayed_env.run_cli("rollback").stderr
    assert env.get_serving_state()[0] == [index.name]

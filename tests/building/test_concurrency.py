"""Builds, writes and rollbacks that run concurrently with `build --replace`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from expander.errors import ExpanderError
from ingest import publishing
from tests.support.building import make_documents


def create_initial_state(env, initial_state):
    if initial_state != "new":
        env.build(make_documents(5), replace=initial_state == "alias")


@pytest.mark.parametrize("initial_state", ["new", "concrete", "alias"])
@pytest.mark.parametrize("url_fragment", ["/_bulk", "/_analyze", "/_aliases"])
def test_first_host_to_switch_the_alias_succeeds_and_the_other_fails(env, initial_state, url_fragment):
    create_initial_state(env, initial_state)
    other_host, before = env.clone_on_other_host(), env.model_store.read_state().versions
    with (
        env.run_before_request(
            url_fragment, lambda: other_host.build(make_documents(6, "lamps"), replace=True)
        ) as relayed_env,
        pytest.raises(ExpanderError, match="another build or a rollback"),
    ):
        relayed_env.build(make_documents(7, "rugs"), replace=True)
    assert env.fetch_documents(query={"match": {"title": "lamp"}}) == {
        document["id"]: document for document in make_documents(6, "lamps")
    }
    assert (env.count_documents(f"{env.name}*"), env.model_store.read_state().versions) == (6, before)
    assert len(env.list_indices()) == (1 if initial_state == "new" else 2)
    assert env.write_documents({"title": "chair"})


def test_build_started_right_after_an_alias_switch_retains_its_index(env):
    env.build(make_documents(5), replace=True)
    other_host, indexing_started, resume_event, futures = (
        env.clone_on_other_host(),
        threading.Event(),
        threading.Event(),
        [],
    )

    def start_other_build():
        futures.append(executor.submit(paused_env.build, make_documents(5, "lamp"), replace=True))
        indexing_started.wait(60)

    with (
        ThreadPoolExecutor() as executor,
        other_host.run_before_request(
            "/_bulk", lambda: (indexing_started.set(), resume_event.wait(60))
        ) as paused_env,
    ):
        with env.run_before_request("/_settings", start_other_build) as relayed_env:
            relayed_env.build(make_documents(5, "rug"), replace=True)
        resume_event.set()
        assert [futures[0].result().facts["concrete_index"]] == env.get_serving_state()[0]
    assert env.fetch_documents() == {document["id"]: document for document in make_documents(5, "lamp")}


WRITES = {
    "added": lambda env: env.engine.request_json("PUT", f"/{env.name}/_doc/new", {"title": "chair"}),
    "updated": lambda env: env.engine.request_json("POST", f"/{env.name}/_update/0", {"doc": {"stock": 0}}),
    "deleted": lambda env: env.engine.request_json("DELETE", f"/{env.name}/_doc/0"),
}


@pytest.mark.parametrize("initial_state", ["concrete", "alias"])
@pytest.mark.parametrize("write_type", WRITES)
def test_write_during_replace_prevents_the_alias_switch(env, initial_state, write_type):
    create_initial_state(env, initial_state)
    before, settings = env.get_serving_state(), env.model_store.settings_path.read_text()
    with (
        env.run_before_request("/_block", lambda: WRITES[write_type](env)) as relayed_env,
        pytest.raises(ExpanderError, match="during the build"),
    ):
        relayed_env.build(make_documents(5, "lamp"), replace=True, filter={"match_all": {}})
    assert (env.get_serving_state(), env.list_indices(), env.model_store.settings_path.read_text()) == (
        before,
        before[0],
        settings,
    )
    assert env.write_documents({"title": "chair"})


def test_force_switches_the_alias_after_a_write_and_warns(env):
    env.build(make_documents(5), replace=True)
    with env.run_before_request("/_bulk", lambda: WRITES["added"](env)) as relayed_env:
        result = relayed_env.run_cli(
            "build", env.write_file(make_documents(5, "lamp")), "--replace", "--force"
        )
    assert (result.exit_code, "during the build" in result.stderr, env.has_word("lamp")) == (0, True, True)


def test_write_during_the_alias_switch_is_rejected_instead_of_lost(env):
    env.build(make_documents(5), replace=True)
    write_results = []
    with env.run_before_request(
        "/_aliases", lambda: write_results.append(env.write_documents({"title": "chair"}))
    ) as relayed_env:
        relayed_env.build(make_documents(5, "lamp"), replace=True)
    assert write_results == [False]


def test_rollback_right_after_the_alias_switch_waits_for_the_build(env):
    first, futures = env.build(make_documents(5), replace=True), []

    def start_rollback():
        futures.append(executor.submit(publishing.roll_back, env.engine, env.model_store))
        env.model_store.update_state(mode="off")  # State updates wait for neither the build nor the rollback.

    def handle_request(request, relay):
        response = relay.forward_to_engine(request)
        if "/_aliases" in request.target:
            start_rollback()
        return response

    with ThreadPoolExecutor() as executor, env.route_through_relay(handle_request) as relayed_env:
        second = relayed_env.build(make_documents(5, "lamp"), replace=True)
        futures[0].result()
    assert env.get_serving_state() == ([first.facts["concrete_index"]], first.version)
    assert (env.count_documents(second.facts["concrete_index"]), env.model_store.read_state().mode) == (
        5,
        "off",
    )


@pytest.mark.parametrize("documents", [None, make_documents(5, "rug")], ids=["learning", "replacing"])
def test_build_does_not_override_a_concurrent_rollback(env, documents):
    first = env.build(make_documents(5), replace=True)
    env.build(make_documents(5, "lamp"), replace=True)
    with (
        env.run_before_request(
            "/_analyze", lambda: publishing.roll_back(env.engine, env.model_store)
        ) as relayed_env,
        pytest.raises(ExpanderError, match="another build or a rollback"),
    ):
        relayed_env.build(documents, replace=bool(documents))
    assert env.get_serving_state() == ([first.facts["concrete_index"]], first.version)


def test_rollback_does_not_replace_a_newer_index_from_another_host(env):
    for _ in range(2):
        env.build(make_documents(5), replace=True)
    env.clone_on_other_host().build(make_documents(5, "lamp"), replace=True)
    before = env.get_serving_state()
    assert (env.run_cli("rollback").exit_code, env.get_serving_state()) == (1, before)

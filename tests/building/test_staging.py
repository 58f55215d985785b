"""`build --stage` and `promote`."""

import subprocess

import msgspec
import pytest
from click.testing import CliRunner

from expander.cli import main
from expander.errors import NoModelError
from tests.support.building import make_documents
from tests.support.relay import DISCONNECT


@pytest.fixture
def serving_state(env):
    env.build(make_documents(10), replace=True)
    return env.get_serving_state()


def test_staged_model_serves_only_after_promote_and_can_be_rolled_back(env, serving_state):
    assert env.write_documents(*({"_id": str(number), "title": "couch"} for number in range(10)))
    summary = msgspec.json.decode(env.run_cli("build", "--stage", "--json").stdout)
    assert summary["staged"]
    assert env.get_serving_state() == serving_state
    assert (
        env.model_store.load_model(env.model_store.get_staged_version()).get_document_frequency(None, "couch")
        == 10
    )
    assert msgspec.json.decode(env.run_cli("promote", "--json").stdout)["model"] == summary["model"]
    assert env.has_word("couch")
    assert "no staged model" in env.run_cli("promote").stderr
    assert env.run_cli("rollback").exit_code == 0
    assert env.get_serving_state() == serving_state


def test_staging_does_not_update_live_documents(env, serving_state):
    before = env.fetch_documents()
    result = env.run_cli("build", env.write_file("id,price\n0,9\n", ".csv"), "--stage")
    assert (result.exit_code, "--stage cannot add documents" in result.stderr) == (1, True)
    assert env.fetch_documents() == before


def test_staged_first_index_is_hidden_until_promoted(env):
    env.build(make_documents(3), stage=True)
    assert env.count_documents(f"{env.name}*") == 0
    assert env.run_cli("promote").exit_code == 0
    assert env.count_documents() == 3


def test_staged_index_with_direct_writes_is_not_deleted(env, serving_state):
    staged_index = env.build(make_documents(10), replace=True, stage=True).facts["concrete_index"]
    assert env.write_documents({"_id": "order", "title": "chair"}, name=staged_index)
    assert "is retained" in env.run_cli("build").stderr
    assert "order" in env.fetch_documents(staged_index)


def test_staged_replacement_index_is_hidden_until_promoted(env, serving_state):
    env.build(make_documents(12, "couch"), replace=True, stage=True)
    assert (env.get_serving_state(), env.count_documents(f"{env.name}*")) == (serving_state, 10)
    assert env.run_cli("promote").exit_code == 0
    assert (env.has_word("couch"), env.count_documents(f"{env.name}*")) == (True, 12)


def test_first_model_can_be_staged_and_its_filter_persists(env):
    env.create_index([{"title": "sofa", "open": True}, {"title": "secret", "open": False}])
    env.build(stage=True, filter={"term": {"open": True}})
    with pytest.raises(NoModelError):
        env.model_store.get_current_version()
    env.build(stage=True)
    # No alias changes, so `promote` does not need the engine.
    with env.route_through_relay(lambda *_: DISCONNECT) as disconnected_env:
        assert disconnected_env.run_cli("promote").exit_code == 0
    assert (env.has_word("sofa"), env.has_word("secret")) == (True, False)


def test_settings_of_an_unpromoted_model_are_discarded(env):
    env.create_index([{"title": "sofa", "notes": "secret"}])
    env.build(fields=["title"])
    env.build(fields=["*"], stage=True)
    assert env.build().facts["settings"]["fields"] == ["title"]


def test_next_build_deletes_the_staged_model_even_if_it_fails(env, serving_state):
    env.build(make_documents(10, "couch"), replace=True, stage=True)
    staged_path = env.model_store.get_version_path(env.model_store.get_staged_version())
    assert env.run_cli("build", env.write_file("{broken"), "--replace", "--stage").exit_code == 1
    assert "no staged model" in env.run_cli("promote").stderr
    assert (env.get_serving_state(), env.list_indices(), staged_path.exists()) == (
        serving_state,
        serving_state[0],
        False,
    )


@pytest.mark.parametrize(
    "corrupt", [lambda content: content[:-1] + bytes([content[-1] ^ 1]), lambda content: content[:-1], None]
)
def test_corrupt_staged_model_is_not_promoted(env, serving_state, corrupt):
    env.build(make_documents(10, "couch"), replace=True, stage=True)
    array_paths = env.model_store.get_version_path(env.model_store.get_staged_version()).glob("*.npy")
    file = max(array_paths, key=lambda path: path.stat().st_size)
    file.write_bytes(corrupt(file.read_bytes())) if corrupt else file.unlink()
    result = env.run_cli("promote")
    assert (result.exit_code, "nothing was promoted" in result.stderr) == (1, True)
    assert env.get_serving_state() == serving_state
    assert env.write_documents({"title": "index is writable"})


def test_promote_during_a_build_changes_nothing(env, serving_state):
    env.build(make_documents(10, "couch"), replace=True, stage=True)
    results = []

    def run_promote():
        results.append(subprocess.run(env.build_command("promote"), capture_output=True, text=True))

    with env.model_store.lock_for_build():  # Simulate a build that has just started.
        run_promote()
    with env.run_before_request("_bulk", run_promote) as relayed_env:
        relayed_env.build(make_documents(10, "divan"), replace=True, stage=True)
    assert [(result.returncode, "another build" in result.stderr) for result in results] == [(1, True)] * 2
    assert env.get_serving_state() == serving_state
    assert env.run_cli("promote").exit_code == 0
    assert env.has_word("divan")


def test_write_after_staging_a_replacement_prevents_promote_unless_forced(env, serving_state):
    env.build(make_documents(10, "couch"), replace=True, stage=True)
    assert env.write_documents({"title": "late"})
    assert "documents were written" in env.run_cli("promote").stderr
    assert env.get_serving_state() == serving_state
    assert env.write_documents({"title": "later"})
    assert env.run_cli("promote", "--force").exit_code == 0
    assert env.has_word("couch")


def test_model_staged_for_an_index_that_left_the_alias_is_not_promoted(env, serving_state):
    env.build(make_documents(10, "couch"), replace=True)
    env.build(stage=True)
    env.run_cli("rollback")
    assert "has moved" in env.run_cli("promote").stderr
    assert env.get_serving_state() == serving_state


def test_interrupted_promote_can_be_repeated(env, serving_state):
    staged_version = env.build(make_documents(10, "couch"), replace=True, stage=True).version
    alias_responses = []

    def fail_after_alias_switch(request, relay):
        if "_aliases" in request.target and not alias_responses:
            alias_responses.append(relay.forward_to_engine(request))
        return (503, {}) if alias_responses else None

    with env.route_through_relay(fail_after_alias_switch) as relayed_env:
        assert "unfinished" in relayed_env.run_cli("promote").stderr
    assert env.run_cli("promote").exit_code == 0
    assert (env.model_store.get_current_version(), env.model_store.read_state().staged) == (
        staged_version,
        None,
    )
    assert env.fetch_documents()["0"]["title"] == "couch number 0"


def test_mode_can_be_set_before_the_first_promote(env):
    env.build(make_documents(3), stage=True)
    common_options = ["--index", env.name, "--models", str(env.models_directory)]
    assert (
        CliRunner().invoke(main, ["mode", "shadow", *common_options], catch_exceptions=False).exit_code == 0
    )
    assert env.run_cli("promote").exit_code == 0
    assert env.model_store.read_state().mode == "shadow"

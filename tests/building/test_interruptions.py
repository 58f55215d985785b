import errno
import os
import resource
import signal
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

from expander.cli import main
from expander.demo.child_process import run_child_process
from expander.errors import ExpanderError
from tests.support.building import has_exited, make_documents
from tests.support.proxy import wait_until
from tests.support.relay import DISCONNECT, start_relay


def interrupt_after_request(env, url_fragment, *arguments, signal_number=signal.SIGKILL, command="build"):
    """Run `command`, and signal it after the engine executes the first request matching `url_fragment`.

    Return the child processes that it had at that time.
    """
    children, is_signalled = [], False

    def handle_request(request):
        nonlocal is_signalled
        if url_fragment not in request.target or is_signalled:
            return None
        is_signalled = True
        response = relay.forward_to_engine(request)
        children.extend(psutil.Process(process.pid).children())
        process.send_signal(signal_number)
        return DISCONNECT if signal_number == signal.SIGKILL else response

    with start_relay(env.engine) as relay:
        relay.script = handle_request
        process = subprocess.Popen(
            env.build_command(command, *arguments, url=relay.url), stderr=subprocess.PIPE, text=True
        )
        stderr = process.communicate()[1]
    assert is_signalled, stderr
    assert process.returncode
    assert "Traceback" not in stderr
    return children


def list_temporary_files(env):
    return {path.name for path in env.model_store.path.iterdir() if path.suffix != ".lock"} - {
        "versions",
        "state.json",
        "settings.json",
    }


@pytest.mark.parametrize("url_fragment", ["/_bulk", "/_analyze", "-original-filling/_bulk", "/_block"])
def test_replace_killed_before_the_alias_switch_changes_nothing_and_next_build_cleans_up(env, url_fragment):
    env.build(make_documents(5))
    before = env.get_serving_state(), env.fetch_documents()
    interrupt_after_request(env, url_fragment, env.write_file(make_documents(5, "lamp")), "--replace")
    assert (env.get_serving_state(), env.fetch_documents()) == before
    assert len(env.list_indices()) > 1
    assert env.count_documents(f"{env.name}*") == 5
    if url_fragment == "/_block":
        assert f"{env.name} refuses writes" in env.run_cli("info").stdout
    else:
        assert env.write_documents({"_id": "0", "title": "rug"})

    env.build(make_documents(6)[5:])
    assert (env.list_indices(), len(env.fetch_documents()), list_temporary_files(env)) == (
        [env.name],
        6,
        set(),
    )


def test_replace_killed_between_alias_switch_and_publish_is_completed_by_next_build(env):
    first = env.build(make_documents(5), replace=True)
    interrupt_after_request(env, "/_aliases", env.write_file(make_documents(5, "lamp")), "--replace")
    assert env.model_store.get_current_version() == first.version
    assert env.fetch_documents()["0"]["title"].startswith("lamp")

    with pytest.raises(ExpanderError):
        env.build(fields=["misspelt"])
    assert (env.has_word("lamp"), len(env.list_indices()), list_temporary_files(env)) == (True, 2, set())
    env.run_cli("rollback")
    assert env.get_serving_state() == ([first.facts["concrete_index"]], first.version)


def test_killed_and_repeated_rollback_reverts_one_version(env):
    results = [env.build(make_documents(5), replace=True) for _ in range(3)]
    interrupt_after_request(env, "/_aliases", command="rollback")
    assert "unfinished" in env.run_cli("info").stdout
    assert env.run_cli("rollback").exit_code == 0
    assert env.get_serving_state() == ([results[1].facts["concrete_index"]], results[1].version)


def test_promote_killed_after_the_state_is_written_can_be_repeated(env):
    env.build(make_documents(5), replace=True)
    staged = env.build(make_documents(5, "lamp"), replace=True, stage=True)
    interrupt_after_request(env, "/_settings", command="promote")
    assert env.model_store.read_state().staged is None
    assert env.run_cli("promote").exit_code == 0
    assert env.get_serving_state() == ([staged.facts["concrete_index"]], staged.version)


def test_file_size_limit_fails_rollback_before_the_alias_moves(env):
    for _ in range(2):
        env.build(make_documents(2), replace=True)
    before = env.get_serving_state()
    max_bytes = (env.model_store.path / "state.json").stat().st_size - 50  # change.json is smaller
    result = subprocess.run(
        env.build_command("rollback"),
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes)),
    )
    assert (result.returncode, "File too large" in result.stderr) == (1, True)
    assert (env.get_serving_state(), list_temporary_files(env)) == (before, set())


@pytest.fixture
def fill_disk(monkeypatch):
    """Return a function after which `fsync` raises ENOSPC, except for files already in its `directory`."""
    existing_paths = []

    def mock_fsync(descriptor):
        if any(
            os.path.samestat(os.fstat(descriptor), path.stat()) for path in existing_paths if path.exists()
        ):
            return
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def patch_fsync(directory):
        existing_paths.extend(directory.rglob("*"))
        monkeypatch.setattr(os, "fsync", mock_fsync)

    return patch_fsync


def test_full_disk_fails_rollback_and_build_without_changes_but_allows_mode_changes(env, fill_disk):
    env.build(make_documents(5), replace=True)
    env.build(make_documents(5, "lamp"), replace=True)
    before, path = (env.get_serving_state(), env.list_indices()), env.write_file(make_documents(5))
    fill_disk(env.models_directory)
    assert "No space left" in env.run_cli("rollback").stderr
    assert (
        f"the disk is full: cannot write to {env.models_directory}"
        in env.run_cli("build", path, "--replace").stderr
    )
    assert f"the disk is full: cannot write to {env.models_directory}" in env.run_cli("build").stderr
    assert (env.get_serving_state(), env.list_indices()) == before
    for mode in ("shadow", "off"):
        assert (
            CliRunner()
            .invoke(main, ["mode", mode, "--index", env.name, "--models", str(env.models_directory)])
            .exit_code
            == 0
        )
        assert env.model_store.read_state().mode == mode


def test_corrupt_state_file_fails_replace_early_until_it_is_deleted(env):
    index = env.build(make_documents(5), replace=True).facts["concrete_index"]
    (state_path := env.model_store.path / "state.json").write_text("")
    with pytest.raises(ExpanderError, match=r"state.json is damaged.*delete it and build again"):
        env.build(make_documents(5, "lamp"), replace=True)
    assert env.list_indices() == [index]
    state_path.unlink()
    env.build(make_documents(5, "lamp"), replace=True)
    assert env.has_word("lamp")


def test_replace_cleans_up_on_sigterm(env):
    env.build(make_documents(5), replace=True)
    before = env.get_serving_state()
    interrupt_after_request(
        env, "/_bulk", env.write_file(make_documents(5, "lamp")), "--replace", signal_number=signal.SIGTERM
    )
    assert (env.get_serving_state(), env.list_indices(), list_temporary_files(env)) == (
        before,
        before[0],
        set(),
    )


def test_killed_first_build_without_document_ids_can_be_repeated(env):
    path = env.write_file([{"title": "sofa"}] * 30)
    interrupt_after_request(env, "/_bulk", path)
    with pytest.raises(ExpanderError, match="has no id"):
        env.build([{"title": "other"}])
    env.build(path)
    assert (len(env.fetch_documents()), list_temporary_files(env)) == (30, set())


def test_workers_exit_when_the_build_is_killed(env):
    env.create_index(make_documents(5))
    children = interrupt_after_request(env, "/_analyze", "--workers", "2")
    assert len(children) > 1
    wait_until(lambda: all(map(has_exited, children)))


def test_concurrent_build_of_the_same_index_is_rejected(env):
    with env.model_store.lock_for_build(), pytest.raises(ExpanderError, match="another build"):
        env.build(make_documents(1))


def test_child_process_exits_with_its_context_or_its_killed_parent():
    with run_child_process(["sleep", "600"]) as child:
        assert child.poll() is None
    assert child.returncode == -signal.SIGTERM

    code = (
        "from expander.demo.child_process import run_child_process\n"
        "with run_child_process(['sleep', '600']) as child: print(child.pid, flush=True); child.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        orphan = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    wait_until(lambda: has_exited(orphan))

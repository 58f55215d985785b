"""Runs the rollout commands in `docs/deployment.md`, changing only the index name, port and worker count."""

import os
import re
import sys
from pathlib import Path

import msgspec

from expander.demo.child_process import run_child_process
from expander.demo.local_engine import find_free_port
from expander.model.store import Shelf
from tests.support.building import BuildEnvironment
from tests.support.catalogue import generate_catalogue
from tests.support.searching import get_expander_block

DEPLOYMENT_GUIDE = Path(__file__).parents[2] / "docs/deployment.md"


def test_documented_rollout_from_shadow_mode_to_gated_nightly_build(engine, engine_url, index, tmp_path):
    environment = BuildEnvironment(engine, engine_url, index, tmp_path)
    environment.create_index(
        [{"title": product["title"], "text": product["text"]} for product in generate_catalogue(560)]
    )
    (tmp_path / "queries.csv").write_text("query,count\nleather sofa,12\nfridge,5\n")
    section = (
        DEPLOYMENT_GUIDE.read_text().partition("## From shadow to full traffic")[2].partition("\n## ")[0]
    )
    steps = re.findall(r"```sh\n(.*?)```", section, re.S)
    port = str(find_free_port())
    script = "echo\n".join(steps).replace("products", index).replace("9280", port)
    script = script.replace("expander serve", f"expander serve --workers 1 --port {port}")
    script = re.sub(r"^curl -sS ", r"curl -sS -w '\\n' ", script, flags=re.M)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "EXPANDER_URL": engine_url}
    with (
        (tmp_path / "stdout.txt").open("wb") as stdout,
        run_child_process(["sh", "-ec", script], cwd=tmp_path, env=env, stdout=stdout) as shell,
    ):
        exit_status = shell.wait()
    lines = (tmp_path / "stdout.txt").read_text().splitlines()
    assert exit_status == 0, lines
    responses = [msgspec.json.decode(line) for line in lines if '"hits":' in line]
    assert [get_expander_block(response)["outcome"] for response in responses] == ["shadow", "expanded"]
    assert any(line.startswith("expander_shadow_comparisons_total{") for line in lines)
    state = Shelf(environment.models_directory, index).read_state()
    assert (state.mode, state.percent, len(state.versions), state.staged) == ("on", 100, 2, None)

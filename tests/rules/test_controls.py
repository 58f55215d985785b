"""`expander mode` and `expander info`."""

import re

import msgspec
import pytest
from click.testing import CliRunner

from expander.cli import main
from expander.model.store import Shelf
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_model_directory


@pytest.fixture
def model_store(tmp_path, models):
    model_store = Shelf(models, "shop")
    model_store.publish_model(learn_model_directory(tmp_path, generate_catalogue(120)))
    return model_store


def run_command(model_store, *arguments):
    return CliRunner().invoke(main, [*arguments, "--index", "shop", "--models", str(model_store.path.parent)])


def test_mode_options_persist_until_changed(model_store):
    run_command(model_store, "mode", "on", "10", "--add", "rules", "--relax", "--percent-by", "X-User")
    assert "share chosen by X-User, adds rules only, relax" in run_command(model_store, "mode").stdout
    output = msgspec.json.decode(
        run_command(model_store, "mode", "--no-relax", "--percent-by", "", "--json").stdout
    )
    assert [output[name] for name in ("percent", "add", "relax", "percent_by")] == [10, "rules", False, ""]


@pytest.mark.parametrize(
    ("name", "description"),
    [("corrections", "no corrections"), ("related", "no related terms"), ("topic", "no topic terms")],
)
def test_each_feature_is_disabled_separately(model_store, engine_url, name, description):
    assert run_command(model_store, "mode", f"--no-{name}").stdout.endswith(f", {description}\n")
    assert f"queries, {description}\n" in run_command(model_store, "info", "--url", engine_url).stdout
    assert getattr(model_store.read_state(), name) is False
    output = msgspec.json.decode(run_command(model_store, "mode", f"--{name}", "--json").stdout)
    assert [output[key] for key in ("corrections", "related", "topic")] == [True] * 3


def test_mode_on_prints_the_new_and_the_previous_percentage(model_store):
    run_command(model_store, "mode", "on", "--percent", "10")
    assert "shop: off, model" in run_command(model_store, "mode", "off").stdout
    assert "on for 100% of queries (was 10%)," in run_command(model_store, "mode", "on").stdout
    assert "on for 100% of queries," in run_command(model_store, "mode", "on").stdout


def test_add_none_prints_a_warning_and_can_be_reset(model_store):
    model_store.update_state(add="none")
    assert "--add all" in run_command(model_store, "mode", "on").stderr
    assert "adds" not in run_command(model_store, "mode", "--add", "all").output


def test_invalid_header_name_is_rejected(model_store):
    assert "name of a header" in run_command(model_store, "mode", "off", "--percent-by", "X-User: 7").stderr
    assert model_store.read_state().mode == "on"


def test_info_lists_the_features_that_need_an_encoder(model_store, engine_url):
    output = run_command(model_store, "info", "--url", engine_url).stdout
    assert "encoder  none" in output
    assert "would add similar terms" in output
    assert "quantities" not in output
    assert "passage vectors" not in output


def test_info_lists_passage_vectors_for_an_older_format(model_store, engine_url):
    manifest_path = model_store.get_version_path(model_store.get_current_version()) / "manifest.json"
    manifest_path.write_text(re.sub(r'"format": \d+', '"format": 3', manifest_path.read_text(), count=1))
    assert "would add passage vectors" in run_command(model_store, "info", "--url", engine_url).stdout

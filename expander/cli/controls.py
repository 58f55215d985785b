"""`expander mode`, `promote` and `rollback`. They update the model store, which running proxies poll."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from expander.cli.options import index_option, json_option, models_option, url_option
from expander.cli.output import print_json, print_message
from expander.errors import ExpanderError

if TYPE_CHECKING:
    from expander.model.store import Shelf

# The boolean controls that are true by default, and what each one enables.
_FEATURE_DESCRIPTIONS = {"corrections": "corrections", "related": "related terms", "topic": "topic terms"}
CONTROL_NAMES = ("mode", "percent", "percent_by", "strict", "add", "relax", *_FEATURE_DESCRIPTIONS)
_ADD_DESCRIPTIONS = {
    "none": "adds nothing",
    "rules": "adds rules only",
    "substitutes": "adds substitutes only",
}


@click.command()
@click.argument(
    "new_mode", metavar="[on|shadow|off]", type=click.Choice(["on", "shadow", "off"]), required=False
)
@click.argument("percent_argument", metavar="[PERCENT]", required=False)
@index_option
@click.option(
    "--percent", metavar="PERCENT", help="With `on`: percentage of queries to expand. [default: 100]"
)
@click.option(
    "--percent-by",
    metavar="HEADER",
    help="Select that percentage by this request header, such as a user id. '' selects by query text again.",
)
@click.option(
    "--add",
    type=click.Choice([*_ADD_DESCRIPTIONS, "all"]),
    help="Terms to add: none, curated rules only, all substitutes, or also related terms and topic words.",
)
@click.option("--corrections/--no-corrections", default=None, help="Correct typos.")
@click.option("--related/--no-related", default=None, help="Add related terms.")
@click.option("--topic/--no-topic", default=None, help="Add topic terms, which only reorder the hits.")
@click.option(
    "--relax/--no-relax", default=None, help="If a search has no hits, retry with fewer required words."
)
@click.option(
    "--strict/--no-strict", default=None, help="Let only substitutes, not related terms, match new documents."
)
@models_option
@json_option
def mode(
    new_mode: str | None,
    percent_argument: str | None,
    index: str,
    percent: str | None,
    models: Path,
    as_json: bool,
    **controls: str | bool | None,
) -> None:
    """Set the expansion mode of running proxies, or print it if no change is specified.

    Shadow mode serves the original search and compares a sample of searches with their expanded versions.
    """
    from expander.model.store import Shelf

    percent = percent_argument or percent
    if percent and new_mode != "on":
        raise click.UsageError("a percentage is valid only with mode `on`")
    if not re.fullmatch(r"[\w-]{0,100}", str(controls["percent_by"] or ""), re.ASCII):
        raise click.UsageError("--percent-by expects the name of a header, such as X-User-Id")
    changes: dict[str, object] = {name: value for name, value in controls.items() if value is not None}
    if new_mode:
        changes["mode"] = new_mode
    if new_mode == "on":
        changes["percent"] = _parse_percentage(percent or "100")
    model_store = Shelf(models, index)
    previous_state = model_store.read_state()
    if not previous_state.staged:
        model_store.get_current_version()  # raises for a mistyped index name
    if changes:
        model_store.update_state(**changes)
    _print_state(model_store, as_json, previous_percent=previous_state.percent)


@click.command()
@index_option
@click.option("--force", is_flag=True, help="After --replace: switch despite writes since the build began.")
@url_option
@models_option
@json_option
def promote(index: str, force: bool, url: str, models: Path, as_json: bool) -> None:
    """Start serving the staged model, and its index after `build --replace --stage`."""
    from expander.cli.progress import ProgressBars, interrupt_on_sigterm
    from expander.engine.client import RETRY_DELAYS, Engine
    from expander.model.store import Shelf
    from ingest.publishing import promote_staged_model

    with interrupt_on_sigterm(), Engine(url) as engine:
        version = promote_staged_model(
            engine.copy_with_retries(RETRY_DELAYS), Shelf(models, index), force=force, progress=ProgressBars()
        )
    if as_json:
        print_json({"index": index, "model": f"{index}@{version}"})
    else:
        click.echo(f"{index}: model {index}@{version} serves")


@click.command()
@index_option
@click.option("--force", is_flag=True, help="Switch even if the previous index lacks writes to the live one.")
@url_option
@models_option
@json_option
def rollback(index: str, force: bool, url: str, models: Path, as_json: bool) -> None:
    """Restore the previous model, and the previous index after `build --replace`."""
    from expander.cli.progress import ProgressBars, interrupt_on_sigterm
    from expander.engine.client import RETRY_DELAYS, Engine, EngineError
    from expander.model.store import Shelf
    from ingest.publishing import SHORT_RETRY_COUNT, roll_back

    model_store = Shelf(models, index)
    with interrupt_on_sigterm(), Engine(url) as engine:
        retrying_engine = engine.copy_with_retries(RETRY_DELAYS[:SHORT_RETRY_COUNT])
        try:
            roll_back(retrying_engine, model_store, force=force, progress=ProgressBars())
        except EngineError as error:
            raise ExpanderError(f"cannot point {index} at its previous index: {error}") from error
    concrete_index = model_store.load_model(verify=False).metadata.concrete_index
    _print_state(model_store, as_json, concrete_index=concrete_index)


def describe_mode(controls: Mapping[str, Any]) -> str:
    return f"on for {controls['percent']:g}% of queries" if controls["mode"] == "on" else controls["mode"]


def describe_controls(controls: Mapping[str, Any]) -> list[str]:
    """Describe each control that has a non-default value, except `mode` and `percent`."""
    descriptions = [
        controls["percent_by"] and f"share chosen by {controls['percent_by']}",
        _ADD_DESCRIPTIONS.get(controls["add"]),
        *(f"no {feature}" for name, feature in _FEATURE_DESCRIPTIONS.items() if not controls[name]),
        *(controls[name] and name for name in ("strict", "relax")),
    ]
    return list(filter(None, descriptions))


def _parse_percentage(text: str) -> float:
    try:
        if 0 <= (percentage := float(text.removesuffix("%"))) <= 100:
            return percentage
    except ValueError:
        pass
    raise click.UsageError(f"{text!r} is not a percentage from 0 to 100")


def _print_state(
    model_store: Shelf,
    as_json: bool,
    *,
    concrete_index: str | None = None,
    previous_percent: float | None = None,
) -> None:
    state = model_store.read_state()
    model_name = f"{model_store.index}@{state.versions[0]}" if state.versions else None
    controls = {name: getattr(state, name) for name in CONTROL_NAMES}
    has_new_percent = previous_percent not in (None, state.percent)
    if as_json:
        alias_target = {"concrete_index": concrete_index} if concrete_index else {}
        change = {"previous_percent": previous_percent} if has_new_percent else {}
        print_json({"index": model_store.index, "model": model_name, **controls, **change, **alias_target})
        return
    parts = [
        describe_mode(controls) + (f" (was {previous_percent:g}%)" if has_new_percent else ""),
        f"model {model_name}" if model_name else "no model until `expander promote`",
        *describe_controls(controls),
    ]
    if concrete_index:
        parts.append(f"index {concrete_index}")
    click.echo(f"{model_store.index}: {', '.join(parts)}")
    if state.add == "none":
        print_message(f"`expander mode --add all --index {model_store.index}` adds terms again.")

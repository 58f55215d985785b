"""`expander info`."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from expander.cli.controls import CONTROL_NAMES, describe_controls, describe_mode
from expander.cli.options import json_option, models_option, optional_index_option, url_option
from expander.cli.output import print_json, print_message
from expander.errors import ExpanderError

if TYPE_CHECKING:
    from expander.engine.client import Engine
    from expander.model.schema import Model
    from expander.model.store import Shelf

_COUNT_FIELDS = ("documents", "words", "terms", "passages")


@click.command()
@optional_index_option
@url_option
@models_option
@json_option
def info(index: str | None, url: str, models: Path, as_json: bool) -> None:
    """Show each model's size, age and settings, and how much its index has changed since the build."""
    from expander.engine.client import Engine
    from expander.model.store import Shelf, list_model_stores

    if index:
        model_stores = [Shelf(models, index)]
        model_stores[0].get_current_version()  # raises if the index has no model
    else:
        model_stores = [store for store in list_model_stores(models) if store.read_state().versions]
    with Engine(url, timeout=10) as engine:
        reports = [_build_report(engine, model_store) for model_store in model_stores]
    if as_json:
        print_json(reports)
    elif reports:
        click.echo("\n\n".join(map(_format_report, reports)))
    else:
        print_message(f"No models in {models}: run `expander build`.")
    if errors := [report["error"] for report in reports if "error" in report]:
        raise ExpanderError(errors[0])


def _build_report(engine: Engine, model_store: Shelf) -> dict[str, Any]:
    from expander.model.serialization import MANIFEST_FILE_NAME
    from ingest.index.drift import measure_drift

    state, index = model_store.read_state(), model_store.index
    version, *earlier_versions = state.versions
    model_directory = model_store.get_version_path(version)
    report: dict[str, Any] = {"index": index, "model": f"{index}@{version}", "path": str(model_directory)}
    try:
        model = model_store.map_model(version)
    except ExpanderError as error:
        return {**report, "error": str(error)}
    built_at = model.metadata.built_at
    model_format = msgspec.json.decode((model_directory / MANIFEST_FILE_NAME).read_bytes())["format"]
    report |= {
        "built_at": datetime.fromtimestamp(built_at, UTC).isoformat(timespec="seconds"),
        "age_seconds": max(0, round(time.time() - built_at)),
        "bytes": sum(file.stat().st_size for file in model_directory.iterdir()),
        **{name: getattr(model.metadata, name) for name in (*_COUNT_FIELDS, "too_small", "settings")},
        **{name: getattr(state, name) for name in (*CONTROL_NAMES, "tuning")},
        "encoder": model.similar_terms.encoder if model.similar_terms else None,
        "language": model.language.code or None,
        "rebuild_adds": _list_missing_features(model, model_format),
        "earlier_versions": earlier_versions,
        "staged_version": state.staged,
        "unfinished_switch": model_store.change_path.exists(),
    }
    try:
        return {**report, "drift": measure_drift(engine, index, model)}
    except ExpanderError as error:  # the other fields are useful without an engine
        return {**report, "drift": {"error": str(error)}}


def _list_missing_features(model: Model, model_format: int) -> list[str]:
    """Describe the features that `model` does not have and that a rebuild would add."""
    if model.metadata.too_small:
        return []
    condition = "with --encoder ''" if model.metadata.settings.get("encoder") == "none" else "online"
    features = {
        f"similar terms, such as couch for sofa, if it runs {condition}": not model.similar_terms,
        f"passage vectors, if it runs {condition}: topic terms by meaning, phrases that documents vote for, "
        "and stronger points of view": model.semantics is None
        and (bool(model.similar_terms) or model_format < 4),
        "safer corrections of typos, other spellings of quantities, blocks of a field's values, "
        "and rules that follow each field's own analyzer": model_format == 1,
        "smaller arrays, which the proxy's workers share in full": model_format < 3,
    }
    return [description for description, is_missing in features.items() if is_missing]


def _format_report(report: dict[str, Any]) -> str:
    from ingest.settings import describe_settings

    if "error" in report:
        return f"{report['model']}\n  damaged"
    counts = ", ".join(f"{report[name]:,} {name}" for name in _COUNT_FIELDS)
    controls = [describe_mode(report), *describe_controls(report)]
    lines = {
        "built": f"{report['built_at']} ({timedelta(seconds=report['age_seconds'])} ago)",
        "size": f"{report['bytes'] / 1e6:,.1f} MB; {counts}"
        + " (too small to learn from)" * report["too_small"],
        "encoder": report["encoder"] or "none",
        "settings": describe_settings(report["settings"]),
        "mode": ", ".join([*controls, *(f"{name}={value:g}" for name, value in report["tuning"].items())]),
        "drift": _format_drift(report["drift"]),
        "earlier": ", ".join(report["earlier_versions"]) or "none",
        "staged": report["staged_version"] or "none",
        "path": report["path"],
    }
    rows = [
        *lines.items(),
        *(("rebuild", f"would add {feature}") for feature in report["rebuild_adds"]),
        *(("warning", warning) for warning in _list_warnings(report)),
    ]
    return "\n".join([report["model"], *(f"  {label:9}{text}" for label, text in rows)])


def _list_warnings(report: dict[str, Any]) -> list[str]:
    warnings = [
        f"{index} refuses writes (index.blocks.write), which is normal during a --replace switch. If that "
        "build was killed, the next build with the same --models directory removes the block"
        for index in report["drift"].get("write_blocked", [])
    ]
    if report["unfinished_switch"]:
        warnings.append(f"a switch is unfinished: run `expander build --index {report['index']}` to recover")
    return warnings


def _format_drift(drift: dict[str, Any]) -> str:
    if "error" in drift:
        return f"unknown: {drift['error']}"
    parts = [f"{drift['documents']:,} documents now ({drift['added']:+,}, {drift['share']:+.1%})"]
    if drift["writes"] is not None:
        parts.append(f"{drift['writes']:,} writes since the build")
    if not drift["same_indices"]:
        parts.append("the name now stands for other indices")
    if drift["changed_fields"]:
        parts.append(f"mapping changed: {', '.join(drift['changed_fields'])}")
    return "; ".join(parts)

"""The settings and mappings of the indices that a build creates."""

import secrets
from collections.abc import Mapping
from typing import Any

from es_templates import get_text_mapping, load_documents_template
from expander import codec
from expander.engine.client import Engine, EngineError, quote_path_segment
from expander.engine.indices import Index, fetch_indices, get_searchable_fields
from expander.errors import ExpanderError
from ingest.index.generations import get_filling_alias
from ingest.index.input_summary import InputSummary

DEFAULT_LANGUAGE = "english"
PIPELINE_SETTINGS = ("index.default_pipeline", "index.final_pipeline")
# The settings that affect indexing and search. The others, such as the UUID and allocation, are per index.
_COPIED_SETTING_PREFIXES = (
    *PIPELINE_SETTINGS,
    *(f"index.{group}." for group in ("analysis", "highlight", "mapping", "query", "similarity", "sort")),
    *(f"index.{name}" for name in ("codec", "knn", "max_", "refresh_interval", "search.default_pipeline")),
    *(f"index.{name}" for name in ("number_of_shards", "number_of_replicas", "auto_expand_replicas")),
)

# The body of a create-index request.
type IndexDefinition = dict[str, Any]


def build_default_definition(language: str, summary: InputSummary, id_field: str) -> IndexDefinition:
    """Return the documents template with a mapping for each field in `summary`."""
    definition = load_documents_template(language)
    mappings = definition["mappings"]
    mappings["properties"] = summary.infer_properties(get_text_mapping(mappings), id_field)
    return definition


def copy_definition(index: Index) -> IndexDefinition:
    settings = {
        name: value for name, value in index.settings.items() if name.startswith(_COPIED_SETTING_PREFIXES)
    }
    return {"settings": settings, "mappings": index.mappings}


def build_inherited_definition(live_index: Index, language: str, summary: InputSummary) -> IndexDefinition:
    """Return the definition of `live_index` for `language`, without the text fields that `summary` lacks.

    Field types are preserved, because clients sort and filter by them.
    """
    removed_paths = {
        path
        for path, field in get_searchable_fields(live_index).items()
        if field.is_text and not summary.type_counts.keys() & set(field.sources)
    }

    def convert_mapping(node: Any, path: str) -> Any:
        if isinstance(node, list):
            return [convert_mapping(item, path) for item in node]
        if not isinstance(node, dict):
            return node
        mapping = {key: convert_mapping(value, path) for key, value in node.items() if key != "properties"}
        if "properties" in node:
            child_paths = ((name, f"{path}.{name}" if path else name) for name in node["properties"])
            mapping["properties"] = {
                name: convert_mapping(node["properties"][name], child_path)
                for name, child_path in child_paths
                if child_path not in removed_paths
            }
        if node.get("analyzer") == live_index.build_metadata["language"]:
            mapping["analyzer"] = language
        if node.get("type") == "date" and "empty" in summary.type_counts.get(path, ()):
            mapping["ignore_malformed"] = True
        return mapping

    return copy_definition(live_index) | {"mappings": convert_mapping(live_index.mappings, "")}


def build_hidden_definition(index_name: str, definition: IndexDefinition) -> IndexDefinition:
    """Return `definition` hidden from wildcard patterns, with the filling alias that receives its writes."""
    settings = {**definition.get("settings", {}), "index.hidden": True}
    aliases = {get_filling_alias(index_name): {"is_hidden": True}}
    return definition | {"settings": settings, "aliases": aliases}


def create_index(
    engine: Engine, index_name: str, definition: IndexDefinition, build_metadata: Mapping[str, Any]
) -> None:
    """Create the index, with `build_metadata` and a random build id in `_meta.expander`."""
    build_metadata = {**build_metadata, "build": secrets.token_hex(8)}
    mappings = definition["mappings"]
    meta = {**mappings.get("_meta", {}), "expander": build_metadata}
    body = definition | {"mappings": mappings | {"_meta": meta}}
    try:
        engine.request_json("PUT", f"/{quote_path_segment(index_name)}", body)
    except EngineError as error:
        if error.error_type == "resource_already_exists_exception":
            existing_metadata = [index.build_metadata for index in fetch_indices(engine, index_name)]
            if existing_metadata == [build_metadata]:
                return  # An earlier attempt succeeded, but its response was lost.
        language = build_metadata["language"]
        mentions_language = f"[{language}]" in str(error) or f'"{language}"' in str(error)
        hint = " (--language must be the name of an engine analyzer)" if mentions_language else ""
        raise ExpanderError(f"cannot create the index {index_name!r}{hint}: {error}") from error


def map_new_fields(engine: Engine, index: Index, summary: InputSummary, id_field: str) -> None:
    """Add mappings for the paths in `summary` that are not a mapped field, or a parent or child of one.

    An index that no build created is left to dynamic mapping, except for numbers that it could change.
    """
    mapped_prefixes = [f"{path}." for path, _, _ in index.iter_leaf_fields()]
    language = index.build_metadata.get("language", DEFAULT_LANGUAGE)
    definition = build_default_definition(language, summary, id_field)
    new_properties = {
        path: mapping
        for path, mapping in definition["mappings"]["properties"].items()
        if (index.build_metadata or _needs_numeric_mapping(index, summary, path))
        and not any(
            prefix.startswith(f"{path}.") or f"{path}.".startswith(prefix) for prefix in mapped_prefixes
        )
    }
    if new_properties:
        body = {"properties": new_properties}
        engine.request_json("PUT", f"/{quote_path_segment(index.name)}/_mapping", body)


def _needs_numeric_mapping(index: Index, summary: InputSummary, path: str) -> bool:
    """Return whether default dynamic mapping applies to `path`, and its values mix integers and fractions.

    The engine would select `long` or `float` by the first value, and truncate or round the others.
    """
    mappings = codec.dumps(index.mappings)
    uses_defaults = b'"dynamic' not in mappings and not ("." in path and b'"nested"' in mappings)
    value_types = {value_type for value_type, count in summary.type_counts[path].items() if count}
    return uses_defaults and {"integer", "fraction"} <= value_types <= {"integer", "fraction", "empty"}

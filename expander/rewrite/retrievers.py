"""Converts the short form of the `rrf` and `linear` retrievers to the long form, as Elasticsearch does.

The short form has only `query` and `fields`. The long form contains a `multi_match` that can be expanded.
"""

from typing import Any

from expander.rewrite.dsl import Json
from expander.rewrite.fields import FieldResolver

_MAX_RETRIEVER_DEPTH = 8
# Options that are copied to the nested retriever for the semantic fields.
_SEMANTIC_RETRIEVER_OPTIONS = ("query", "normalizer", "rank_window_size", "rank_constant")
_SHORT_FORM_OPTIONS = ("query", "fields", "normalizer")


def normalize_retrievers(body: Json, fields: FieldResolver) -> Json:
    if "retriever" not in body:
        return body
    return {**body, "retriever": _normalize_node(body["retriever"], fields, 0)}


def _normalize_node(node: Any, fields: FieldResolver, depth: int) -> Any:
    if depth > _MAX_RETRIEVER_DEPTH or not isinstance(node, dict | list):
        return node
    if isinstance(node, list):
        return [_normalize_node(child, fields, depth + 1) for child in node]
    normalized = dict(node)
    for key, value in node.items():
        if key in ("rrf", "linear") and isinstance(value, dict) and isinstance(value.get("query"), str):
            normalized[key] = _convert_to_long_form(key, value, fields)
        elif key != "standard":
            normalized[key] = _normalize_node(value, fields, depth + 1)
    return normalized


def _convert_to_long_form(retriever_type: str, options: Json, fields: FieldResolver) -> Json:
    """Build a `standard` retriever for the lexical fields, and a short-form one for the semantic fields."""
    try:
        patterns = tuple(map(str, options.get("fields") or fields.default_fields))
        resolved = fields.resolve(patterns, None)
    except TypeError, ValueError:
        return options
    if not resolved.text_fields or "retrievers" in options:
        return options
    # The engine resolves the caller's patterns, so they include the fields that the model does not know.
    semantic_names = {field.partition("^")[0] for field in resolved.semantic_fields}
    lexical_patterns = [pattern for pattern in patterns if pattern.partition("^")[0] not in semantic_names]
    multi_match = {"query": options["query"], "fields": lexical_patterns, "type": "most_fields"}
    retrievers: list[Json] = [{"standard": {"query": {"multi_match": multi_match}}}]
    # Any wildcard or unknown field can be a semantic field that was mapped after the build.
    other_patterns = [field.removesuffix("^1.0") for field in resolved.semantic_fields]
    other_patterns += [
        pattern
        for pattern in patterns
        if not fields.is_mapped(pattern) and not (semantic_names and "*" in pattern)
    ]
    if other_patterns:
        semantic_options = {key: options[key] for key in _SEMANTIC_RETRIEVER_OPTIONS if key in options}
        retrievers.append({retriever_type: semantic_options | {"fields": other_patterns}})
    if retriever_type == "linear":
        normalizer = options.get("normalizer", "none")
        retrievers = [
            {"retriever": retriever, "weight": 1, "normalizer": normalizer} for retriever in retrievers
        ]
    other_options = {key: value for key, value in options.items() if key not in _SHORT_FORM_OPTIONS}
    return other_options | {"retrievers": retrievers}

"""The application's search body with a query placeholder, for evaluations and the console."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from expander import codec
from expander.errors import ExpanderError
from expander.model.schema import Model
from expander.readers.encoding import decode_text

# Mustache syntax, as in the engine's search templates, or Quepid syntax.
_QUERY_PLACEHOLDER = re.compile(r"\{\{\{?\s*(?:query|query_string|q)\s*\}?\}\}|#\$query##")
_ANY_PLACEHOLDER = re.compile(r"\{\{[^{}\"]+\}\}")
# These keys affect the content of a response, but not the ranking.
_PRESENTATION_KEYS = frozenset(
    [
        "_source",
        "aggregations",
        "aggs",
        "docvalue_fields",
        "explain",
        "fields",
        "from",
        "highlight",
        "profile",
        "script_fields",
        "search_after",
        "size",
        "stored_fields",
        "suggest",
        "track_total_hits",
    ]
)
_TITLE_FIELD_NAMES = ("title", "name", "headline", "subject")


@dataclass(frozen=True, slots=True)
class SearchTemplate:
    body: Mapping[str, Any]

    @classmethod
    def from_model(cls, model: Model, *, all_words: bool = False) -> Self:
        """Return a `multi_match` on the model's text fields. `all_words` sets the operator to `and`."""
        clause = {"query": "{{query}}", "fields": list_text_fields(model) or ["*"], "tie_breaker": 0.5}
        return cls({"query": {"multi_match": clause | ({"operator": "and"} if all_words else {})}})

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Load a JSON file that contains a complete search body or only its `query` clause."""
        try:
            body = codec.parse_text(decode_text(path.read_bytes(), str(path)))
        except ValueError as error:
            raise ExpanderError(f"the template {path} is not valid JSON: {error}") from None
        serialized = msgspec.json.encode(body).decode()
        if not isinstance(body, dict) or not _QUERY_PLACEHOLDER.search(serialized):
            raise ExpanderError(
                f'the template {path} must be a JSON object with the placeholder "{{{{query}}}}"'
            )
        if unsupported := _ANY_PLACEHOLDER.search(_QUERY_PLACEHOLDER.sub("", serialized)):
            raise ExpanderError(
                f"the template {path} contains {unsupported[0]}: only {{{{query}}}} is supported"
            )
        if not body.keys() & {"query", "retriever", "knn"}:
            body = {"query": body}
        return cls({key: value for key, value in body.items() if key not in _PRESENTATION_KEYS})

    def render_body(self, text: str) -> dict[str, Any]:
        """Substitute `text` into the parsed string values, so it cannot change the body's structure."""
        return {key: _substitute_query(value, text) for key, value in self.body.items()}


def list_text_fields(model: Model) -> list[str]:
    """Return the `_source` paths of the fields that `model` was trained on, with title fields first."""
    names = [
        name
        for name, field in model.mapping.fields.items()
        if name in model.statistics.field_rows and not field.nested and name in (field.sources or (name,))
    ]
    return sorted(names, key=lambda name: name.rpartition(".")[2].lower() not in _TITLE_FIELD_NAMES)


def extract_source_text(source: Any, path: str) -> str:
    """Return the values at the dotted `path` of a document's `source`, joined into one line."""
    if isinstance(source, list):
        return " ".join(filter(None, (extract_source_text(item, path) for item in source)))
    if not isinstance(source, dict):
        return "" if path or source is None else " ".join(str(source).split())
    matching_keys = (key for key in source if path == key or path.startswith(f"{key}."))
    return " ".join(extract_source_text(source[key], path[len(key) + 1 :]) for key in matching_keys)


def _substitute_query(node: Any, text: str) -> Any:
    if isinstance(node, dict):
        return {key: _substitute_query(value, text) for key, value in node.items()}
    if isinstance(node, list):
        return [_substitute_query(item, text) for item in node]
    return _QUERY_PLACEHOLDER.sub(lambda _: text, node) if isinstance(node, str) else node

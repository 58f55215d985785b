"""Reads Expander's options, and the engine options that prevent a rewrite, from a search request."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from expander.errors import ExpanderError
from expander.expand.query import parse_pov
from expander.rewrite.dsl import Json
from expander.rewrite.named_queries import QUERY_NAME_PREFIX

# Most hits that a response explains. The engine re-runs every named query on each returned hit.
MAX_EXPLAINED_HITS = 100

_EXPOSES_REWRITE = "would show the rewritten query"
# Features that disable rewriting, with the reason that is reported in `fields.expander`.
_SKIP_REASONS = {
    "terminate_after": "could lose documents once more of them match",
    "explain": _EXPOSES_REWRITE,
    "profile": _EXPOSES_REWRITE,
    "verbose_pipeline": _EXPOSES_REWRITE,
    "request_processors": "could turn on explain, profile or min_score",
    "response_processors": "could write into the documents from which explanations are chosen",
}
# With these features, a higher text score can produce a lower final score.
_NON_MONOTONIC_FEATURES = frozenset({"script_score", "hybrid", "retriever"})
# Options are recognized by their parent key, because a field or a script parameter can have any name.
_TOP_LEVEL_OPTIONS = frozenset(
    {"terminate_after", "explain", "profile", "verbose_pipeline", "min_score", "retriever"}
)
_RETRIEVER_OPTIONS = frozenset({"terminate_after", "min_score"})
# Maps (parent key, key) to a feature. A query type is recognized by its required option.
_FEATURES_BY_POSITION = {
    ("inner_hits", "explain"): "explain",
    ("top_hits", "explain"): "explain",
    ("function_score", "min_score"): "min_score",
    ("script_score", "min_score"): "min_score",
    ("script_score", "script"): "script_score",
    ("hybrid", "queries"): "hybrid",
    ("search_pipeline", "request_processors"): "request_processors",
    ("search_pipeline", "response_processors"): "response_processors",
}
# Reported as a feature if a query name contains QUERY_NAME_PREFIX.
_QUERY_NAME_KEY = "_name"
# Maps each URL parameter to the equivalent `query_string` option.
_URL_QUERY_OPTIONS = {
    "q": "query",
    "df": "default_field",
    "default_operator": "default_operator",
    "analyzer": "analyzer",
    "analyze_wildcard": "analyze_wildcard",
    "lenient": "lenient",
}


class RequestOptions(NamedTuple):
    """Expander's per-request options, which are removed before the request is sent to the engine."""

    # For `expand` and `relax`, None selects the index's setting.
    expand: bool | None = None
    relax: bool | None = None
    reasons: bool = True
    pov: tuple[str, ...] = ()
    # The language of explanations. An empty string selects the index's language.
    lang: str = ""
    # Whether each hit lists the topic words that it contains.
    explain_topic: bool = False


def extract_options(body: Json, params: Mapping[str, str]) -> tuple[Json, Mapping[str, str], RequestOptions]:
    """Return `body` and `params` without Expander's options, and the parsed options.

    URL parameters override `ext.expander` in the body. Raises ExpanderError for an invalid option.
    """
    raw_options: Json = {}
    extensions = body.get("ext")
    if isinstance(extensions, dict) and "expander" in extensions:
        raw_options = extensions["expander"]
        if not isinstance(raw_options, dict) or raw_options.keys() - RequestOptions._fields:
            raise ExpanderError(
                f"ext.expander must be an object with only these keys: {', '.join(RequestOptions._fields)}"
            )
        other_extensions = {key: value for key, value in extensions.items() if key != "expander"}
        body = {**body, "ext": other_extensions}
        if not other_extensions:
            del body["ext"]
    if url_options := {key: params[key] for key in RequestOptions._fields if key in params}:
        raw_options = {**raw_options, **url_options}
        params = {key: value for key, value in params.items() if key not in url_options}
    options = {key: _parse_option(key, value) for key, value in raw_options.items()}
    return body, params, RequestOptions(**options)


def _parse_option(name: str, value: object) -> Any:
    if name == "pov":
        return parse_pov(value)
    if name == "lang":
        if not isinstance(value, str):
            raise ExpanderError('lang must be a string, such as "fr"')
        return value
    text = str(value).lower()
    if text not in ("true", "false", ""):
        raise ExpanderError(f"{name} must be true or false")
    return text != "false"


def detect_features(body: Json, params: Mapping[str, str]) -> set[str]:
    """Return the enabled options and query types that affect rewriting, from `params` and all of `body`."""
    features = {"source"} & params.keys()
    for options in params, body:
        features |= {key for key in _TOP_LEVEL_OPTIONS & options.keys() if _is_enabled(key, options[key])}
    stack: list[tuple[str, str, Any]] = [("", "", body)]
    while stack:
        grandparent_key, parent_key, node = stack.pop()
        if isinstance(node, list):
            stack += [(grandparent_key, parent_key, item) for item in node if isinstance(item, dict | list)]
            continue
        for key, value in node.items():
            if isinstance(value, dict | list):
                stack.append((parent_key, key, value))
            feature = _FEATURES_BY_POSITION.get((parent_key, key))
            if (key in _RETRIEVER_OPTIONS and grandparent_key in ("retriever", "retrievers")) or (
                key == _QUERY_NAME_KEY and QUERY_NAME_PREFIX in str(value)
            ):
                feature = key
            if feature and _is_enabled(key, value):
                features.add(feature)
    return features


def _is_enabled(key: str, value: Any) -> bool:
    return value is not None and (key == "min_score" or value not in (False, "false", "0", []))


def find_skip_reason(body: Json, features: set[str], is_text: Callable[[str], bool]) -> str | None:
    """Return the reason why a search with `features` must not be rewritten, or None.

    `is_text` returns whether a field name refers to a text field.
    """
    if "source" in features:
        return "the search stands in the source parameter"
    if _QUERY_NAME_KEY in features:
        return f"query names with {QUERY_NAME_PREFIX} are reserved"
    if feature := min(features & _SKIP_REASONS.keys(), default=None):
        return f"{feature} {_SKIP_REASONS[feature]}"
    if "min_score" in features and features & _NON_MONOTONIC_FEATURES:
        return "min_score could lose documents, since a script or a fusion works on the scores"
    for key in ("runtime_mappings", "derived"):
        # The caller's script would control which added terms match, and could test a guess about the model.
        if isinstance(definitions := body.get(key), dict) and any(
            _is_text_field_override(name, definition, is_text) for name, definition in definitions.items()
        ):
            return f"{key} redefines a text field"
    return None


def _is_text_field_override(name: str, definition: Any, is_text: Callable[[str], bool]) -> bool:
    subfields = (
        definition.get("fields", definition.get("properties")) if isinstance(definition, dict) else None
    )
    return is_text(name) or (
        isinstance(subfields, dict) and any(is_text(f"{name}.{subfield}") for subfield in subfields)
    )


def move_url_query_to_body(body: Json, params: Mapping[str, str]) -> tuple[Json, Mapping[str, str]]:
    """Convert `?q=` and its related parameters to a `query_string` that replaces the query in `body`."""
    if "q" not in params:
        return body, params
    options: Json = {option: params[key] for key, option in _URL_QUERY_OPTIONS.items() if key in params}
    for flag in options.keys() & {"analyze_wildcard", "lenient"}:
        options[flag] = options[flag] or True  # A URL flag without a value means true.
    other_params = {key: value for key, value in params.items() if key not in _URL_QUERY_OPTIONS}
    return {**body, "query": {"query_string": options}}, other_params

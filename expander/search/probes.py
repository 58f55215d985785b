"""Probes: aggregations that are added to a request to measure its matches, and removed from its response.

Unlike the hits, an aggregation is independent of pagination, sorting and `post_filter`.
"""

from dataclasses import replace

from expander.rewrite.dsl import Json
from expander.search.request import SearchRequest

PROBE_NAME_PREFIX = "~probe~"
RELAXATION_PROBE_NAME = f"{PROBE_NAME_PREFIX}relaxation"
WORD_PROBE_NAME = f"{PROBE_NAME_PREFIX}words"
# These select or format hits, and do not affect which documents match.
_PAGE_PARAMS = frozenset({"scroll", "size", "from", "sort", "filter_path", "track_total_hits"})
# The body keys that determine which documents a query sees, and those that hold the query itself.
_CONTEXT_KEYS = ("pit", "runtime_mappings", "derived", "search_pipeline", "timeout")
_QUERY_KEYS = ("query", "retriever", "knn", "rank", "min_score")


def add_probe(request: SearchRequest, name: str, probe: Json) -> SearchRequest:
    key = _get_aggregations_key(request.body)
    aggregations = request.body.get(key, {})
    if not isinstance(aggregations, dict):  # Malformed: the engine reports the error.
        return request
    return replace(request, body={**request.body, key: {**aggregations, name: probe}}, is_rewritten=True)


def pop_probe(response: Json, name: str) -> Json:
    """Remove the result of the probe `name` from `response` and return it, or return `{}` if it is absent."""
    aggregations = response.get("aggregations", {})
    # With `typed_keys`, the engine prefixes the name with the aggregation type.
    key = next((key for key in aggregations if key.rpartition("#")[2] == name), None)
    probe_result: Json = aggregations.pop(key) if key else {}
    if key and not aggregations:
        del response["aggregations"]
    return probe_result


def refers_to_probe(body: Json) -> bool:
    """Return whether the caller's aggregations could read or forge the result of a probe."""
    return any(PROBE_NAME_PREFIX in str(body[key]) for key in ("aggs", "aggregations") if key in body)


def needs_dry_run(request: SearchRequest) -> bool:
    """Return whether `request` must not be used to decide what to send.

    A slice sees only a part of the matches, and a discarded scroll would leave its search context open.
    """
    return "scroll" in request.params or "slice" in request.body


def build_dry_run(request: SearchRequest, query: Json | None = None) -> SearchRequest:
    """Return an unsliced search without hits or aggregations, for `query` or else for that of `request`."""
    keys = _CONTEXT_KEYS if query else _CONTEXT_KEYS + _QUERY_KEYS
    body = {key: request.body[key] for key in keys if key in request.body} | {"size": 0}
    params = {name: value for name, value in request.params.items() if name not in _PAGE_PARAMS}
    if query:
        body["query"] = query
        params.pop("min_score", None)
    return replace(request, body=body, params=params, is_rewritten=True)


def _get_aggregations_key(body: Json) -> str:
    return "aggregations" if "aggregations" in body else "aggs"

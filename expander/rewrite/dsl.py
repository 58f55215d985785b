"""Builders for the subset of the query DSL that Elasticsearch and OpenSearch share."""

from collections.abc import Sequence
from typing import Any

type Json = dict[str, Any]
# Object keys and list indices, from the root of a request body to one clause.
type JsonPath = tuple[str | int, ...]


def build_sum(clauses: list[Json]) -> Json:
    """Build a query that matches if any of `clauses` matches, and sums their scores."""
    return clauses[0] if len(clauses) == 1 else {"bool": {"should": clauses}}


def build_dis_max(clauses: list[Json], tie_breaker: float = 0) -> Json:
    """Build a query that scores the best of `clauses`, plus `tie_breaker` times the other scores."""
    if len(clauses) == 1 or tie_breaker == 1:
        return build_sum(clauses)
    return {"dis_max": {"queries": clauses, "tie_breaker": tie_breaker}}


def build_filter(clauses: list[Json]) -> Json:
    """Build a query that requires all `clauses` and scores 0. Unlike a boost of 0, it keeps highlights."""
    return {"bool": {"filter": clauses}}


def build_text_match(fields: Sequence[str], options: Json, *, phrase: bool = False) -> Json:
    """Build a match or phrase query that scores the best of `fields`. `options` includes the query text."""
    if len(fields) == 1 and "^" not in fields[0]:
        return {"match_phrase" if phrase else "match": {fields[0]: options}}
    return {"multi_match": {**options, "fields": list(fields), "type": "phrase" if phrase else "best_fields"}}


def list_children(content: Json, key: str, path: JsonPath) -> list[tuple[JsonPath, Any]]:
    """Return (path, child) for each child under `key`, whose value is a list or a single object."""
    children = content.get(key)
    if isinstance(children, list):
        return [((*path, key, index), child) for index, child in enumerate(children)]
    return [((*path, key), children)] if children else []


def get_clause(tree: Any, path: JsonPath) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def replace_clause(tree: Any, path: JsonPath, clause: Json) -> Any:
    """Return a copy of `tree` with `clause` at `path`. Nodes outside `path` are shared with `tree`."""
    if not path:
        return clause
    copy = tree.copy()
    copy[path[0]] = replace_clause(tree[path[0]], path[1:], clause)
    return copy

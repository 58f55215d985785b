"""Inspects how a search selects and presents its results: `size`, `sort`, `collapse` and aggregations."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from expander.rewrite.dsl import Json, JsonPath, list_children

# The engine's defaults.
DEFAULT_PAGE_SIZE = 10
_DEFAULT_BUCKET_COUNT = 10
_DEFAULT_TOP_HITS_SIZE = 3

_SCORE_REFERENCE = re.compile(r"\b_score\b")
_SAMPLER_TYPES = frozenset({"sampler", "diversified_sampler"})
_SINGLE_BUCKET_TYPES = frozenset({"filter", "global", "missing", "nested", "reverse_nested", *_SAMPLER_TYPES})
_SUB_AGGREGATION_KEYS = ("aggs", "aggregations")
# With these options the engine rejects a `rescore`, or the text score is not the whole score. A later page
# with `search_after` repeats the `sort` of the first, so both get topic words in the same form.
_RESCORE_INCOMPATIBLE_OPTIONS = frozenset(
    {"sort", "search_after", "scroll", "pit", "collapse", "rescore", "knn", "indices_boost"}
)


class _Aggregation(NamedTuple):
    path: JsonPath
    type: str
    options: Json
    # The estimated number of parent buckets, each of which runs this aggregation.
    parent_bucket_count: float


def get_page_size(body: Json, params: Mapping[str, str]) -> float:
    return _parse_size(params.get("size", body.get("size")), DEFAULT_PAGE_SIZE)


def estimate_aggregated_hit_count(body: Json) -> float:
    """Return the estimated number of hits in all `top_hits` aggregations."""
    return sum(
        parent_bucket_count * _parse_size(options.get("size"), _DEFAULT_TOP_HITS_SIZE)
        for _, aggregation_type, options, parent_bucket_count in _iter_aggregations(body)
        if aggregation_type == "top_hits"
    )


def uses_scores(body: Json, params: Mapping[str, str]) -> bool:
    """Return whether the scores can affect the response."""
    if _has_scoring_aggregation(body):
        return True
    if not get_page_size(body, params):
        return False
    sort = [body.get("sort"), params.get("sort")]
    return (
        _is_sorted_by_score(list(filter(None, sort)))
        or params.get("track_scores", body.get("track_scores")) in (True, "true", "")
        or any(_is_sorted_by_score(options.get("sort")) for _, options in _iter_collapse_inner_hits(body))
    )


def can_rescore(body: Json, params: Mapping[str, str]) -> bool:
    """Return whether a `rescore` is accepted, and reaches everything that depends on the scores."""
    has_incompatible_option = any(body.get(key) or key in params for key in _RESCORE_INCOMPATIBLE_OPTIONS)
    return not (has_incompatible_option or _has_scoring_aggregation(body))


def iter_highlight_paths(body: Json) -> Iterator[JsonPath]:
    """Yield the path of each `highlight` section that highlights the terms of the top-level query."""
    sections: list[tuple[JsonPath, Json]] = [((), body), *_iter_collapse_inner_hits(body)]
    sections += [(path, options) for path, name, options, _ in _iter_aggregations(body) if name == "top_hits"]
    for path, options in sections:
        if isinstance(options.get("highlight"), dict):
            yield (*path, "highlight")


def _has_scoring_aggregation(body: Json) -> bool:
    return any(
        _is_sorted_by_score(options.get("sort")) or options.get("track_scores") in (True, "true")
        if aggregation_type == "top_hits"
        else aggregation_type in _SAMPLER_TYPES or _SCORE_REFERENCE.search(str(options))
        for _, aggregation_type, options, _ in _iter_aggregations(body)
    )


def _is_sorted_by_score(sort: Any) -> bool:
    return not sort or bool(_SCORE_REFERENCE.search(str(sort)))


def _iter_collapse_inner_hits(body: Json) -> Iterator[tuple[JsonPath, Json]]:
    if isinstance(collapse := body.get("collapse"), dict):
        for path, options in list_children(collapse, "inner_hits", ("collapse",)):
            if isinstance(options, dict):
                yield path, options


def _iter_aggregations(body: Json) -> Iterator[_Aggregation]:
    stack: list[tuple[JsonPath, Json, float]] = [((), body, 1)]
    while stack:
        parent_path, parent, parent_bucket_count = stack.pop()
        for key in _SUB_AGGREGATION_KEYS:
            for name, definition in _iter_objects(parent.get(key)):
                path, bucket_count = (*parent_path, key, name), 1.0
                for aggregation_type, options in _iter_objects(definition):
                    if aggregation_type not in (*_SUB_AGGREGATION_KEYS, "meta"):
                        yield _Aggregation(
                            (*path, aggregation_type), aggregation_type, options, parent_bucket_count
                        )
                        if aggregation_type not in _SINGLE_BUCKET_TYPES:
                            bucket_count = _parse_size(options.get("size"), _DEFAULT_BUCKET_COUNT)
                stack.append((path, definition, parent_bucket_count * bucket_count))


def _iter_objects(node: Any) -> Iterator[tuple[str, Json]]:
    """Yield the entries of `node` whose values are objects. The engine reports a malformed `node`."""
    if isinstance(node, dict):
        yield from ((key, value) for key, value in node.items() if isinstance(value, dict))


def _parse_size(value: Any, default: float) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        return default  # The size is absent, or the engine reports it as invalid.

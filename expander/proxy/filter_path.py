"""Widen the caller's `filter_path` so that the proxy can detect a failed or empty rewritten search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expander.proxy.index_resolver import matches_pattern
from expander.search.probes import PROBE_NAME_PREFIX

type KeyPath = tuple[str, ...]

# The response keys that the executor reads, by endpoint.
SEARCH_REQUIRED_PATHS: tuple[KeyPath, ...] = (
    ("_shards", "failed"),
    ("timed_out",),
    ("aggregations", f"*{PROBE_NAME_PREFIX}*"),
)
# Every item has a status, so requiring it keeps the engine from omitting items and shifting their positions.
MSEARCH_REQUIRED_PATHS: tuple[KeyPath, ...] = (
    ("responses", "status"),
    *(("responses", *path) for path in SEARCH_REQUIRED_PATHS),
)


@dataclass(frozen=True, slots=True)
class WidenedFilter:
    # The URL parameters to send.
    params: Mapping[str, str]
    # The paths that `params` lets through although the caller's filter excludes them.
    extra_paths: Sequence[KeyPath] = ()

    def remove_extra_paths(self, response: dict[str, Any]) -> None:
        for path in self.extra_paths:
            _remove_path(response, path)


def widen_filter_path(params: Mapping[str, str], required_paths: Sequence[KeyPath]) -> WidenedFilter | None:
    """Extend the `filter_path` in `params` to let `required_paths` through.

    Return None if a wildcard excludes a required path, because that exclusion cannot be reapplied exactly.
    """
    patterns = _parse_patterns(params)
    inclusions = [pattern for pattern in patterns if not pattern.startswith("-")]
    conflicting_exclusions = [
        pattern
        for pattern in patterns
        if pattern.startswith("-") and any(_matches_path(pattern[1:], path) for path in required_paths)
    ]
    if any("*" in pattern for pattern in conflicting_exclusions):
        return None
    missing_paths = [
        path
        for path in required_paths
        if inclusions and not any(_matches_path(pattern, path) for pattern in inclusions)
    ]
    if not (conflicting_exclusions or missing_paths):
        return WidenedFilter(params)
    widened_patterns = [pattern for pattern in patterns if pattern not in conflicting_exclusions]
    widened_patterns += [".".join(path) for path in missing_paths]
    other_params = {name: value for name, value in params.items() if name != "filter_path"}
    return WidenedFilter(
        {**other_params, "filter_path": ",".join(widened_patterns)} if widened_patterns else other_params,
        [*missing_paths, *(tuple(pattern[1:].split(".")) for pattern in conflicting_exclusions)],
    )


def apply_filter_path(params: Mapping[str, str], response: dict[str, Any], prefix: KeyPath = ()) -> None:
    """Apply the `filter_path` in `params` to the nested objects of `response`, in place."""
    patterns = _parse_patterns(params)
    inclusions = [pattern for pattern in patterns if not pattern.startswith("-")] or ["*"]
    exclusions = [pattern[1:] for pattern in patterns if pattern.startswith("-")]
    for key, value in list(response.items()):
        path = (*prefix, key)
        if isinstance(value, dict):
            apply_filter_path(params, value, path)
            is_kept = bool(value)
        else:
            is_kept = any(_matches_path(pattern, path) for pattern in inclusions)
        if not is_kept or any(_matches_path(pattern, path) for pattern in exclusions):
            del response[key]


def _parse_patterns(params: Mapping[str, str]) -> list[str]:
    return [pattern.strip() for pattern in params.get("filter_path", "").split(",") if pattern.strip()]


def _matches_path(pattern: str, path: KeyPath) -> bool:
    """Return whether `pattern` matches `path` or one of its ancestors."""
    depths = {0}
    for segment in pattern.split("."):
        if segment == "**":
            depths = set(range(min(depths), len(path) + 1))
        else:
            depths = {
                depth + 1 for depth in depths if depth < len(path) and matches_pattern(segment, path[depth])
            }
        if not depths:
            return False
    return True


def _remove_path(node: Any, path: KeyPath) -> None:
    """Remove `path` from `node`, and like the engine, also the containers that become empty."""
    if isinstance(node, list):
        for child in node:
            _remove_path(child, path)
        node[:] = filter(None, node)
    elif isinstance(node, dict) and path[0] in node:
        if path[1:]:
            _remove_path(node[path[0]], path[1:])
        if not (path[1:] and node[path[0]]):
            del node[path[0]]

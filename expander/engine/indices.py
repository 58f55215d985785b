"""Index metadata: the concrete indices that a name resolves to, and their fields, aliases and statistics."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from expander.engine.client import Engine, EngineError, quote_path_segment
from expander.model.mapping import TEXT_TYPES, Field, MappingSnapshot

_CHECKSUM_LENGTH = 16
_DEFAULT_MAX_RESULT_WINDOW = 10_000

# A field's path, its mapping, and the path of its nearest `nested` ancestor.
type LeafField = tuple[str, Mapping[str, Any], str | None]


@dataclass(frozen=True, slots=True)
class Index:
    name: str
    mappings: dict[str, Any]
    # With flat keys, such as "index.number_of_shards".
    settings: Mapping[str, Any]
    aliases: Mapping[str, Mapping[str, Any]]
    data_stream: str | None = None

    @property
    def build_metadata(self) -> Mapping[str, Any]:
        """The mapping's `_meta.expander`. Empty unless a build created the index."""
        metadata: Mapping[str, Any] = self.mappings.get("_meta", {}).get("expander", {})
        return metadata

    @property
    def has_complete_source(self) -> bool:
        source = self.mappings.get("_source", {})
        return bool(self._has_source and not source.get("includes") and not source.get("excludes"))

    @property
    def _has_source(self) -> bool:
        source = self.mappings.get("_source", {})
        mode = self.settings.get("index.mapping.source.mode", source.get("mode", "stored"))
        return bool(source.get("enabled", True) and mode.lower() != "disabled")

    @property
    def is_write_blocked(self) -> bool:
        return self.settings.get("index.blocks.write") == "true"

    @property
    def max_rescore_window(self) -> int:
        max_result_window = self.settings.get("index.max_result_window", _DEFAULT_MAX_RESULT_WINDOW)
        return int(self.settings.get("index.max_rescore_window", max_result_window))

    def is_in_source(self, path: str) -> bool:
        source = self.mappings.get("_source", {})
        return (
            self._has_source
            and _matches_source_filter(source.get("includes") or ["*"], path)
            and not _matches_source_filter(source.get("excludes", []), path)
        )

    def iter_leaf_fields(self) -> Iterator[LeafField]:
        """Yield every non-object field. Multi-fields are not yielded separately."""
        return _iter_leaf_fields(self.mappings, "", None)

    def resolve_analyzer(self, name: str, fallback: str) -> str:
        """Return `name` if the index settings define that analyzer, and otherwise `fallback`."""
        is_defined = any(key.startswith(f"index.analysis.analyzer.{name}.") for key in self.settings)
        return name if is_defined else fallback


def fetch_indices(engine: Engine, name: str, *, hidden: bool = False) -> list[Index]:
    """Return the indices that `name` (an index, alias or pattern) resolves to, oldest first.

    The list is empty if there are none. With `hidden`, a pattern also matches hidden indices.
    """
    target = f"/{quote_path_segment(name)}?flat_settings=true{'&expand_wildcards=open,hidden' * hidden}"
    try:
        response = engine.request_json("GET", target)
    except EngineError as error:
        if error.error_type == "index_not_found_exception":
            return []
        raise
    indices = [
        Index(index_name, entry["mappings"], entry["settings"], entry["aliases"], entry.get("data_stream"))
        for index_name, entry in response.items()
    ]
    return sorted(indices, key=lambda index: (int(index.settings.get("index.creation_date", 0)), index.name))


def count_documents(engine: Engine, name: str, query: Mapping[str, Any] | None = None) -> int:
    body = {"query": query or {"match_all": {}}}
    return int(engine.search_all_shards(f"/{quote_path_segment(name)}/_count", body)["count"])


def fetch_content_checksum(engine: Engine, index: str) -> str:
    """Refresh `index`, and return a hash of the count, maximum and sum of its documents' `_seq_no`.

    Every write changes it, because an insert or update gets a sequence number above its shard's maximum.
    Unlike `fetch_write_count`, this does not need `_stats`, which some services and roles do not allow.
    """
    path = f"/{quote_path_segment(index)}"
    engine.request_json("POST", f"{path}/_refresh")
    search = {"size": 0, "aggs": {"numbers": {"stats": {"field": "_seq_no"}}}}
    statistics = engine.search_all_shards(f"{path}/_search", search)["aggregations"]["numbers"]
    values = [statistics[key] for key in ("count", "max", "sum")]
    return hashlib.sha256(repr(values).encode()).hexdigest()[:_CHECKSUM_LENGTH]


def fetch_write_count(engine: Engine, name: str) -> int | None:
    """Return the total number of inserts, updates and deletes, or None without the `monitor` privilege."""
    filter_path = "filter_path=indices.*.shards.*.seq_no.max_seq_no"
    try:
        response = engine.request_json(
            "GET", f"/{quote_path_segment(name)}/_stats/docs?level=shards&{filter_path}"
        )
    except EngineError as error:
        if error.status is None:
            raise
        return None
    shards = (copies for index in response.get("indices", {}).values() for copies in index["shards"].values())
    return sum(1 + max(copy["seq_no"]["max_seq_no"] for copy in copies) for copies in shards)


def create_mapping_snapshot(name: str, indices: list[Index]) -> MappingSnapshot:
    """Merge the mappings of `indices`, which are ordered oldest first.

    On a conflict the newest mapping wins, except that a field has positions only if it does in every index.
    """
    fields: dict[str, Field] = {}
    for index in indices:
        for path, field in get_searchable_fields(index).items():
            previous = fields.get(path, field)
            sources = tuple(dict.fromkeys(field.sources + previous.sources))
            fields[path] = replace(field, sources=sources, positions=field.positions and previous.positions)
    setting = indices[-1].settings.get("index.query.default_field", "*")
    default_fields = (setting,) if isinstance(setting, str) else tuple(setting)
    max_rescore_window = min(index.max_rescore_window for index in indices)
    if any("filter" in index.aliases.get(name, {}) for index in indices):
        # The model of a filtered alias must not serve the whole index or another tenant's alias.
        return MappingSnapshot(fields, (), (name,), default_fields, max_rescore_window)
    index_names = tuple(index.name for index in indices)
    common_aliases = set.intersection(*(set(index.aliases) for index in indices))
    return MappingSnapshot(
        fields, index_names, tuple(sorted(common_aliases)), default_fields, max_rescore_window
    )


def get_searchable_fields(index: Index) -> dict[str, Field]:
    """Return the fields by path, including multi-fields and field aliases but not unindexed text fields."""
    leaves = list(index.iter_leaf_fields())
    copy_sources: defaultdict[str, list[str]] = defaultdict(list)
    for path, mapping, _ in leaves:
        targets = mapping.get("copy_to", [])
        for target in [targets] if isinstance(targets, str) else targets:
            copy_sources[target].append(path)
    fields = {}
    for path, mapping, nested_path in leaves:
        multi_fields = {f"{path}.{suffix}": child for suffix, child in mapping.get("fields", {}).items()}
        for name, field_mapping in {path: mapping, **multi_fields}.items():
            field_type = field_mapping["type"]
            if field_type != "alias" and (field_mapping.get("index", True) or field_type not in TEXT_TYPES):
                fields[name] = _create_field(index, field_mapping, (path, *copy_sources[path]), nested_path)
    for path, mapping, _ in leaves:
        if mapping["type"] == "alias" and mapping["path"] in fields:
            fields[path] = fields[mapping["path"]]
    return fields


def _create_field(
    index: Index, mapping: Mapping[str, Any], sources: tuple[str, ...], nested_path: str | None
) -> Field:
    if mapping["type"] not in {*TEXT_TYPES, "search_as_you_type"}:
        return Field(mapping["type"], sources, "keyword", "keyword", positions=False, nested=nested_path)
    # With a `search_analyzer`, the engine reports the analyzer "default" even if the index defines none.
    analyzer = default_search_analyzer = mapping.get("analyzer", "default")
    if analyzer == "default":
        analyzer = index.resolve_analyzer("default", "standard")
        default_search_analyzer = index.resolve_analyzer("default_search", analyzer)
    has_positions = mapping.get("index_options", "positions") in {"positions", "offsets"}
    search_analyzer = mapping.get("search_analyzer", default_search_analyzer)
    return Field(mapping["type"], sources, analyzer, search_analyzer, has_positions, nested_path)


def _iter_leaf_fields(parent: Mapping[str, Any], prefix: str, nested_path: str | None) -> Iterator[LeafField]:
    for name, mapping in parent.get("properties", {}).items():
        path, field_type = prefix + name, mapping.get("type", "object")
        if field_type not in {"object", "nested", "passthrough"}:
            yield path, mapping, nested_path
        elif mapping.get("enabled", True):
            yield from _iter_leaf_fields(mapping, f"{path}.", path if field_type == "nested" else nested_path)


def _matches_source_filter(patterns: list[str], path: str) -> bool:
    """Return whether one of `patterns` matches `path` or an ancestor of it."""
    return any(fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}.*") for pattern in patterns)

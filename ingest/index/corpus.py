"""Read access to the indexed text that a model is learned from."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from expander.engine.analysis import analyze_words
from expander.engine.client import Engine, EngineError, quote_path_segment
from expander.engine.indices import Index, count_documents, create_mapping_snapshot, get_searchable_fields
from expander.engine.scroll import sample_documents, scroll_documents
from expander.errors import ExpanderError
from expander.model.mapping import MappingSnapshot
from expander.readers.text import extract_texts_by_path
from ingest.progress import Progress

_TARGET_PAGE_BYTES = 3_000_000
_MAX_PAGE_SIZE = 5000
_MAX_SLICES = 8
_SAMPLE_DOCUMENT_COUNT = 20
# `_source` filtering makes the engine parse every document, which nearly doubles its work. It is used only if
# a full document is at least this many times as large as a filtered one.
_MIN_SOURCE_FILTER_RATIO = 1.5
# A keyword field with a higher cardinality contains ids or titles, not facets such as brands or colors.
_MAX_KEYWORD_CARDINALITY = 10_000
_MAX_KEYWORD_FIELDS = 50
_MAX_KEYWORD_LENGTH = 60


class Corpus:
    """The `fields` of the documents that match `query`. Requests use `name`, so alias filters apply."""

    def __init__(
        self,
        engine: Engine,
        name: str,
        snapshot: MappingSnapshot,
        indices: list[Index],
        fields: list[str],
        query: dict[str, Any] | None,
    ) -> None:
        self._engine, self._name, self._indices = engine, name, indices
        self.snapshot = snapshot
        readable_paths = _find_readable_paths(indices)
        self.source_paths = paths = sorted({path for field in fields for path in readable_paths[field]})
        stored_fields = [path for path in paths if not all(index.is_in_source(path) for index in indices)]
        source_filter = [path for path in paths if any(index.is_in_source(path) for index in indices)]
        self._search: dict[str, Any] = {
            "query": {"bool": {"filter": query or {"match_all": {}}}},
            "_source": source_filter or False,
            **({"stored_fields": stored_fields} if stored_fields else {}),
        }
        self.document_count = count_documents(engine, name, query)
        self._document_bytes = self._estimate_document_bytes(self._search)
        if source_filter:
            unfiltered_search = {**self._search, "_source": True}
            unfiltered_bytes = self._estimate_document_bytes(unfiltered_search)
            if unfiltered_bytes < _MIN_SOURCE_FILTER_RATIO * self._document_bytes:
                self._search = unfiltered_search

    @property
    def estimated_bytes(self) -> int:
        return self.document_count * self._document_bytes

    @property
    def index_settings(self) -> Mapping[str, Any]:
        return {key: value for index in self._indices for key, value in index.settings.items()}

    def iter_documents(self, progress: Progress) -> Generator[dict[str, str]]:
        """Scroll through the documents, and yield the plain text of each by source path."""
        max_page_size = self._limit_to_setting("max_result_window", _MAX_PAGE_SIZE)
        page_size = max(1, min(max_page_size, _TARGET_PAGE_BYTES // max(1, self._document_bytes)))
        # With more slices than shards, each shard would have to hash all of its ids.
        shard_count = sum(int(index.settings.get("index.number_of_shards", 1)) for index in self._indices)
        slice_count = min(shard_count, self._limit_to_setting("max_slices_per_scroll", _MAX_SLICES))
        paths = frozenset(self.source_paths)
        pages = scroll_documents(self._engine, self._name, self._search, slices=slice_count, size=page_size)
        with closing(pages), progress.track_stage("Learning", self.document_count) as advance:
            for hits in pages:
                for hit in hits:
                    yield extract_texts_by_path({**hit.get("_source", {}), **hit.get("fields", {})}, paths)
                advance(len(hits))

    def analyze_words(self, analyzer: str, words: Sequence[str]) -> list[tuple[str, ...]]:
        # `_analyze` needs one index that defines `analyzer`, or its alias, and not a pattern or data stream.
        index = next(
            (index for index in reversed(self._indices) if index.resolve_analyzer(analyzer, "")),
            self._indices[-1],
        )
        target = self._name if len(self._indices) == 1 and self._name in index.aliases else index.name
        try:
            return analyze_words(self._engine, target, analyzer, words)
        except EngineError as error:
            if error.status == 403:
                raise ExpanderError(f"a build requires the privilege to call _analyze: {error}") from error
            raise

    def fetch_keyword_values(self) -> dict[str, list[str]]:
        """Return the short values of each low-cardinality keyword field, lowercased and sorted."""
        names = [
            name
            for name, field in self.snapshot.fields.items()
            if field.type == "keyword" and not field.nested
        ]
        values_by_field = {}
        for name in names[:_MAX_KEYWORD_FIELDS]:
            cardinality = self._run_aggregation("cardinality", field=name).get("value", 0)
            if 0 < cardinality <= _MAX_KEYWORD_CARDINALITY:
                terms = self._run_aggregation("terms", field=name, size=_MAX_KEYWORD_CARDINALITY)
                values = (bucket["key"] for bucket in terms.get("buckets", ()))
                values_by_field[name] = sorted(
                    {value.lower() for value in values if len(value) <= _MAX_KEYWORD_LENGTH}
                )
        return values_by_field

    def _run_aggregation(self, aggregation_type: str, **options: object) -> dict[str, Any]:
        """Return the aggregation result, or {} after HTTP 400, such as for a field without doc values."""
        search = {"size": 0, "query": self._search["query"], "aggs": {"values": {aggregation_type: options}}}
        try:
            response = self._engine.search_all_shards(f"/{quote_path_segment(self._name)}/_search", search)
        except EngineError as error:
            if error.status != 400:
                raise
            return {}
        return dict(response["aggregations"]["values"])

    def _estimate_document_bytes(self, search: dict[str, Any]) -> int:
        sample_size = self._limit_to_setting("max_result_window", _SAMPLE_DOCUMENT_COUNT)
        hits = sample_documents(self._engine, self._name, search, sample_size)
        return len(msgspec.json.encode(hits)) // max(1, len(hits))

    def _limit_to_setting(self, name: str, value: int) -> int:
        """Return `value`, or the lowest `index.<name>` setting of the indices if that is lower."""
        return min(value, *(int(index.settings.get(f"index.{name}", value)) for index in self._indices))


def select_fields(
    name: str,
    indices: list[Index],
    patterns: list[str] | None,
    progress: Progress,
    *,
    from_stored_settings: bool,
) -> list[str]:
    """Resolve the `--fields` `patterns` to the fields whose text the engine can return.

    A pattern that matches nothing, or names an unreadable field, raises `ExpanderError`. With
    `from_stored_settings` it only causes a warning, because the mapping can have changed since it was stored.
    """
    fields, readable_paths = create_mapping_snapshot(name, indices).fields, _find_readable_paths(indices)
    text_fields = [path for path, field in fields.items() if field.is_text]
    selected_fields: list[str] = []
    for pattern in patterns or ["*"]:
        glob_matches = [path for path in text_fields if fnmatchcase(path.lower(), pattern.lower())]
        matches = [pattern] if pattern in fields else glob_matches
        selected_fields += [path for path in matches if readable_paths[path] and path not in selected_fields]
        if unreadable_fields := ", ".join(path for path in matches if not readable_paths[path]):
            message = f"cannot learn from {unreadable_fields}: that text is neither in _source nor stored"
            is_fatal = pattern in fields
        elif not matches and pattern != "*":
            message = f"{name!r} has no field {pattern!r} (its text fields: {', '.join(text_fields)})"
            is_fatal = True
        else:
            continue
        if is_fatal and not from_stored_settings:
            raise ExpanderError(message)
        progress.report(f"Warning: {message}.")
    if not selected_fields and from_stored_settings:
        raise ExpanderError(
            f"{name!r} has none of the stored fields ({', '.join(patterns or [])}): pass --fields"
        )
    if not selected_fields:
        raise ExpanderError(f"{name!r} has no text field to learn from, in _source or stored")
    selected_paths = {path for field in selected_fields for path in readable_paths[field]}
    excluded_fields = [
        field for field in text_fields if readable_paths[field] and not readable_paths[field] & selected_paths
    ]
    if excluded_fields:
        progress.report(f"Not learning from {', '.join(excluded_fields)}: excluded by --fields.")
    return selected_fields


def _find_readable_paths(indices: list[Index]) -> dict[str, set[str]]:
    """Return, for each searchable field, its source paths that are in `_source` or are stored fields."""
    paths_by_field: dict[str, set[str]] = {}
    for index in indices:
        stored_paths = {
            path for path, mapping, nested in index.iter_leaf_fields() if mapping.get("store") and not nested
        }
        for name, field in get_searchable_fields(index).items():
            paths = {path for path in field.sources if index.is_in_source(path) or path in stored_paths}
            if (
                len(field.sources) > 1
                and field.sources[0] in stored_paths
                and not index.is_in_source(field.sources[0])
            ):
                paths = {field.sources[0]}  # A stored `copy_to` target already has the text of its sources.
            paths_by_field.setdefault(name, set()).update(paths)
    return paths_by_field

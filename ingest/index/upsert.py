"""Upserts into an existing index.

Each update preserves the routing and the ingest pipeline output of its document. Input for which that is
impossible is rejected before the first write.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from expander.engine.bulk import DocumentUpdate
from expander.engine.client import Engine, EngineError, quote_path_segment
from expander.engine.indices import Index, count_documents
from expander.engine.scroll import scroll_documents
from expander.errors import ExpanderError
from expander.model.store import Shelf, write_atomically
from expander.readers.text import iter_leaves
from ingest.index.definition import PIPELINE_SETTINGS
from ingest.index.input_summary import InputSummary
from ingest.settings import Settings

_MAX_IDS_PER_SEARCH = 1000
_EXTERNAL_INDEXING_HINT = "index the documents with another tool, then build without files"
# The processor options that never name an input field.
_NON_INPUT_OPTIONS = {"target_field", "description", "tag"}
# The left-hand side of a Painless assignment, which is an output field.
_ASSIGNMENT_TARGET_PATTERN = re.compile(r"ctx(?:\.\w+|\[['\"][^'\"]+['\"]\])+\s*=(?!=)")


def check_can_upsert(name: str, live_indices: list[Index], settings: Settings) -> None:
    if any(index.data_stream for index in live_indices):
        raise ExpanderError(
            f"{name!r} is a data stream, which does not support updates: {_EXTERNAL_INDEXING_HINT}"
        )
    if len(live_indices) > 1:
        raise ExpanderError(
            f"{name!r} names {len(live_indices)} indices, and an update in one could duplicate a document in "
            "another: add the files to a single index"
        )
    index = live_indices[0]
    if not index.has_complete_source:
        raise ExpanderError(
            f"{name!r} excludes fields from _source, so an update would lose them: {_EXTERNAL_INDEXING_HINT}"
        )
    if settings.language and settings.language != index.build_metadata.get("language", settings.language):
        raise ExpanderError(f"{name!r} was created with another --language: use --replace to change it")


def check_missing_ids(
    engine: Engine, model_store: Shelf, live_indices: list[Index], summary: InputSummary
) -> None:
    """Reject documents without ids, unless the index is empty or this build resumes an interrupted one."""
    if not summary.first_missing_id_location:
        return
    name, marker_path = model_store.index, model_store.unfinished_path
    if live_indices and not (marker_path.exists() and marker_path.read_text() == summary.missing_id_digest):
        engine.request_json("POST", f"/{quote_path_segment(name)}/_refresh")
        if count_documents(engine, name):
            raise ExpanderError(
                f"{summary.first_missing_id_location}: the document has no id, and {name!r} is not empty, "
                "so adding it could create a duplicate. Pass --id-field, or use --replace"
            )
    write_atomically(marker_path, summary.missing_id_digest.encode())


def resolve_writes(
    engine: Engine,
    name: str,
    index: Index,
    read_writes: Callable[[], Iterator[DocumentUpdate]],
    summary: InputSummary,
) -> Iterable[DocumentUpdate]:
    """Return the writes from `read_writes`, with `routing` and `is_upsert` set from the stored documents.

    `is_upsert` is false, which bypasses the ingest pipelines, if a write changes no pipeline input.
    """
    resolver = _WriteResolver(engine, name, index)
    if not (summary.has_routing or resolver.needs_resolution()):
        return read_writes()
    # Resolve all writes first, so that any error is raised before the first one is sent.
    resolutions = [(write.routing, write.is_upsert) for write in resolver.resolve_all(read_writes())]
    return (
        replace(write, routing=routing, is_upsert=is_upsert)
        for write, (routing, is_upsert) in zip(read_writes(), resolutions, strict=True)
    )


class _DocumentState(NamedTuple):
    """A document as it is stored, or as it will be after the preceding writes."""

    routing: str | None
    # A hash of the values at each path that a pipeline can read.
    input_hashes: dict[str, int]


class _WriteResolver:
    def __init__(self, engine: Engine, name: str, index: Index) -> None:
        self._engine, self._index = engine, index
        self._alias_options = index.aliases.get(name, {})
        # An update also applies to documents that the alias's filter excludes.
        self._search_target = index.name if "filter" in self._alias_options else name
        self._pipeline_names = _get_pipeline_names(index)
        self._is_pipeline_input = _build_pipeline_input_predicate(engine, self._pipeline_names)
        engine.request_json("POST", f"/{quote_path_segment(name)}/_refresh")

    def needs_resolution(self) -> bool:
        """Return whether the index has an ingest pipeline, or any document with custom routing."""
        routing_query = {"exists": {"field": "_routing"}}
        return bool(self._pipeline_names or count_documents(self._engine, self._search_target, routing_query))

    def resolve_all(self, writes: Iterator[DocumentUpdate]) -> Iterator[DocumentUpdate]:
        max_result_window = int(self._index.settings.get("index.max_result_window", _MAX_IDS_PER_SEARCH))
        batch_size = min(_MAX_IDS_PER_SEARCH, max_result_window)
        alias_routing = self._alias_options.get("index_routing")
        pending_by_id: dict[str, list[_DocumentState]] = {}
        while batch := list(islice(writes, batch_size)):
            stored_by_id = self._fetch_states([write.id for write in batch], batch_size)
            for write in batch:
                candidates = pending_by_id.get(write.id, stored_by_id[write.id])
                target = self._find_target(write, candidates, is_id_stored=bool(stored_by_id[write.id]))
                input_hashes = self._hash_inputs(write.fields)
                routing = write.routing or (target.routing if target else alias_routing)
                is_upsert = self._needs_pipelines(write, input_hashes, target)
                yield replace(write, routing=routing, is_upsert=is_upsert)
                merged_hashes = {**target.input_hashes, **input_hashes} if target else input_hashes
                other_states = [state for state in candidates if state is not target]
                pending_by_id[write.id] = [*other_states, _DocumentState(routing, merged_hashes)]

    def _fetch_states(self, ids: list[str], page_size: int) -> defaultdict[str, list[_DocumentState]]:
        search = {"query": {"ids": {"values": ids}}, "_source": bool(self._pipeline_names)}
        # With a filtered and routed alias, the same id under another routing belongs to another tenant.
        tenant_routing = self._alias_options.get("index_routing") if "filter" in self._alias_options else None
        states_by_id = defaultdict(list)
        for page in scroll_documents(self._engine, self._search_target, search, slices=1, size=page_size):
            for hit in page:
                if tenant_routing in (None, hit.get("_routing")):
                    state = _DocumentState(hit.get("_routing"), self._hash_inputs(hit.get("_source", {})))
                    states_by_id[hit["_id"]].append(state)
        return states_by_id

    def _find_target(
        self, write: DocumentUpdate, candidates: list[_DocumentState], *, is_id_stored: bool
    ) -> _DocumentState | None:
        """Return the candidate that `write` updates. An id is unique only within the routed shard."""
        routing = write.routing or self._alias_options.get("index_routing")
        has_one_shard = self._index.settings.get("index.number_of_shards") == "1"
        matches = [state for state in candidates if has_one_shard or routing in (None, state.routing)]
        if len(matches) > 1:
            raise ExpanderError(
                f"{write.location}: {len(matches)} documents have the id {write.id!r}: "
                "select one with `_routing`"
            )
        if is_id_stored and not matches:
            raise ExpanderError(
                f"{write.location}: the index has {write.id!r} under another routing than {routing!r}, "
                "so this write would create a duplicate"
            )
        return matches[0] if matches else None

    def _needs_pipelines(
        self, write: DocumentUpdate, input_hashes: dict[str, int], target: _DocumentState | None
    ) -> bool:
        """Return whether `write` creates a document or changes a pipeline input.

        A pipeline receives only the fields of the update, so one that changes an input must have all inputs.
        """
        if target is None:
            return True
        changed_paths = [
            path for path, value in input_hashes.items() if value != target.input_hashes.get(path)
        ]
        if not changed_paths:
            return False
        if missing_paths := [path for path in target.input_hashes if path not in input_hashes]:
            raise ExpanderError(
                f"{write.location}: the ingest pipeline {' and '.join(self._pipeline_names)} may read "
                f"{changed_paths[0]!r}, which changes, and {missing_paths[0]!r}, which is missing from this "
                f"document. Include both fields, or {_EXTERNAL_INDEXING_HINT}"
            )
        return True

    def _hash_inputs(self, fields: dict[str, Any]) -> dict[str, int]:
        values_by_path: defaultdict[str, list[object]] = defaultdict(list)
        for path, value in iter_leaves(fields):
            if self._is_pipeline_input(path):
                values_by_path[path].append(value)
        return {path: hash(repr(values)) for path, values in values_by_path.items()}


def _get_pipeline_names(index: Index) -> list[str]:
    return [
        name for setting in PIPELINE_SETTINGS if (name := index.settings.get(setting, "_none")) != "_none"
    ]


def _build_pipeline_input_predicate(engine: Engine, pipeline_names: list[str]) -> Callable[[str], bool]:
    """Return a predicate that is true for a path if one of its parts occurs in a pipeline definition.

    It is true for every path if access to a definition is denied, or if a definition refers to another
    pipeline or a stored script.
    """
    try:
        definitions = [
            engine.request_json("GET", f"/_ingest/pipeline/{quote_path_segment(name)}")[name]
            for name in pipeline_names
        ]
    except EngineError as error:
        if error.status != 403:
            raise ExpanderError(
                f"cannot read the index's ingest pipeline {' or '.join(pipeline_names)}: {error}"
            ) from error
        return lambda _: True
    strings = list(_iter_input_strings(definitions))
    if None in strings:
        return lambda _: True
    text = "\n".join(filter(None, strings))
    return cache(
        lambda path: any(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text) for part in path.split("."))
    )


def _iter_input_strings(node: Any) -> Iterator[str | None]:
    """Yield the strings in `node` that can name an input field, and None for each external reference."""
    if isinstance(node, str):
        yield _ASSIGNMENT_TARGET_PATTERN.sub("", node)
    elif isinstance(node, list):
        for item in node:
            yield from _iter_input_strings(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            options = value if isinstance(value, dict) else {}
            if (key == "pipeline" and "name" in options) or (key == "script" and "id" in options):
                yield None
            elif key == "set" and options.get("override", True) is True:
                yield from _iter_input_strings({**options, "field": None})
            elif key not in _NON_INPUT_OPTIONS:
                yield from _iter_input_strings(value)

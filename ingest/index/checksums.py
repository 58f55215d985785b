"""The check for lost documents that precedes every alias move and every deletion of an index.

An index may lose its alias or be deleted only if its content checksum equals a recorded one. Otherwise it has
writes that no other index has. The checksums are stored in the build metadata, so that all hosts share them:

replaces             for each index that this one replaces: its checksum when the build started
filled_checksum      the checksum after the input files were indexed; a rollback may discard that content
replaced_checksum    the checksum when the index lost its alias, or None after a rollback that lost writes
"""

from collections.abc import Collection

from expander.engine.client import Engine, EngineError, quote_path_segment
from expander.engine.indices import Index, fetch_content_checksum, fetch_indices
from ingest.index.generations import delete_index, is_filling
from ingest.progress import Progress

FILLED_CHECKSUM = "filled_checksum"
REPLACED_CHECKSUM = "replaced_checksum"


def has_new_writes(engine: Engine, index_name: str, expected_checksums: Collection[str | None]) -> bool:
    """Return whether the content checksum of `index_name` is none of `expected_checksums`."""
    return fetch_content_checksum(engine, index_name) not in expected_checksums


def record_checksum(engine: Engine, index_name: str, key: str) -> None:
    """Store the current content checksum of `index_name` under `key` in its build metadata."""
    _update_build_metadata(engine, index_name, key, fetch_content_checksum(engine, index_name))


def clear_checksum(engine: Engine, index_name: str, key: str) -> None:
    _update_build_metadata(engine, index_name, key, None)


def delete_unchanged_index(
    engine: Engine, index: Index, progress: Progress, generations: Collection[Index] = ()
) -> None:
    """Delete `index`, or report that it is retained because it has new writes.

    If `index` has no checksum of its own, the `replaces` entries of `generations` are used.
    """
    metadata = index.build_metadata
    checksums = [metadata[key] for key in (FILLED_CHECKSUM, REPLACED_CHECKSUM) if key in metadata]
    is_incomplete = is_filling(index) and not checksums
    checksums = checksums or [
        other.build_metadata.get("replaces", {}).get(index.name) for other in generations
    ]
    try:
        if is_incomplete or not has_new_writes(engine, index.name, checksums):
            delete_index(engine, index.name)
        else:
            progress.report(
                f"Warning: the unused index {index.name!r} is retained, because it may have writes that no "
                "other index has. Copy the documents that you need, and delete it."
            )
    except EngineError as error:
        if error.error_type != "index_not_found_exception":  # A concurrent build can have deleted it.
            raise


def _update_build_metadata(engine: Engine, index_name: str, key: str, value: str | None) -> None:
    for index in fetch_indices(engine, index_name):
        # The engine replaces `_meta` as a whole.
        meta = {**index.mappings.get("_meta", {}), "expander": {**index.build_metadata, key: value}}
        engine.request_json("PUT", f"/{quote_path_segment(index.name)}/_mapping", {"_meta": meta})

"""Drift: the changes to an index since its model was built."""

from typing import Any

from expander.engine.client import Engine
from expander.engine.indices import count_documents, create_mapping_snapshot, fetch_indices, fetch_write_count
from expander.errors import ExpanderError
from expander.model.schema import Model


def measure_drift(engine: Engine, name: str, model: Model) -> dict[str, Any]:
    """Compare the index or alias `name` with its state when `model` was built.

    In the result, "writes" includes updates. It is None if the engine provides no statistics, if the counter
    was reset, or if `name` now resolves to different indices.
    """
    indices = fetch_indices(engine, name)
    if not indices:
        raise ExpanderError(f"the engine has no index or alias {name!r}")
    old_mapping, new_mapping = model.mapping, create_mapping_snapshot(name, indices)
    old_count = model.metadata.index_documents or model.metadata.documents
    new_count = count_documents(engine, name, model.metadata.settings.get("filter"))
    old_writes, new_writes = model.metadata.index_writes, fetch_write_count(engine, name)
    has_same_indices = old_mapping.indices == new_mapping.indices
    write_count = None
    if has_same_indices and old_writes is not None and new_writes is not None and new_writes >= old_writes:
        write_count = new_writes - old_writes
    return {
        "documents": new_count,
        "added": new_count - old_count,
        "share": round((new_count - old_count) / old_count, 4),
        "writes": write_count,
        "same_indices": has_same_indices,
        "write_blocked": [index.name for index in indices if index.is_write_blocked and index.build_metadata],
        "changed_fields": sorted(
            path
            for path in {*old_mapping.fields, *new_mapping.fields}
            if old_mapping.fields.get(path) != new_mapping.fields.get(path)
        ),
    }

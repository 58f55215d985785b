"""Bulk indexing of input documents, with a file of the documents that the engine rejects."""

import hashlib
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

import msgspec
import platformdirs

from expander.engine.bulk import DocumentUpdate, upsert_documents
from expander.engine.client import Engine, quote_path_segment
from expander.engine.indices import Index
from expander.model.store import Shelf
from ingest.progress import Progress

_MAX_FIELD_LIST_LENGTH = 200


@dataclass(frozen=True, slots=True)
class IndexingResult:
    written_count: int = 0
    # The number of rejected documents.
    rejected: int = 0
    # If any were rejected: their count, the path of the rejects file, and the first rejection reason.
    error_message: str = ""


def get_default_rejects_path(model_store: Shelf) -> Path:
    """Return a path outside the models directory, which is copied to hosts that must not store documents."""
    store_hash = hashlib.sha256(bytes(model_store.path.absolute())).hexdigest()[:16]
    return platformdirs.user_state_path("expander") / "rejected" / store_hash / "rejected.jsonl"


def get_field_types(indices: list[Index]) -> dict[str, str]:
    """Return the type to convert table cells to, by path. A date with a custom format remains "text"."""
    return {
        path: mapping["type"]
        if "date_optional_time" in mapping.get("format", "date_optional_time")
        else "text"
        for index in indices
        for path, mapping, _ in index.iter_leaf_fields()
    }


def describe_fields(index: Index) -> str:
    """Return a one-line summary of the fields of `index`, grouped by type."""
    paths_by_type: dict[str, list[str]] = {}
    for path, mapping, _ in index.iter_leaf_fields():
        paths_by_type.setdefault(mapping["type"], []).append(path)
    groups = (
        f"{shorten(', '.join(paths), _MAX_FIELD_LIST_LENGTH, placeholder=' ...')} ({field_type})"
        for field_type, paths in paths_by_type.items()
    )
    return f"Fields: {'; '.join(groups)}."


def index_documents(
    engine: Engine,
    name: str,
    writes: Iterable[DocumentUpdate],
    *,
    is_alias: bool,
    document_count: int,
    rejects_path: Path,
    progress: Progress,
) -> IndexingResult:
    """Send `writes` to the index or alias `name`, and refresh it.

    Rejected documents are saved to `rejects_path`, in a JSON Lines format that a build accepts as input.
    """
    written_count = rejected_count = 0
    first_rejection = ""
    with ExitStack() as stack:
        advance = stack.enter_context(progress.track_stage("Indexing", document_count))
        for result in upsert_documents(engine, name, writes, is_alias=is_alias):
            for write, reason in result.rejected:
                if not rejected_count:
                    first_rejection = f"{write.location}: {reason:.400}"
                    rejects_path.parent.mkdir(parents=True, exist_ok=True)
                    # A temporary file has mode 0600, and leaves `rejects_path` intact if that is the input.
                    file = stack.enter_context(
                        tempfile.NamedTemporaryFile(dir=rejects_path.parent, delete=False)
                    )
                    stack.callback(Path(file.name).unlink, missing_ok=True)
                routing = {} if write.routing is None else {"_routing": write.routing}
                entry = {"place": write.location, "reason": reason, "_id": write.id, **routing}
                file.write(msgspec.json.encode(entry | {"_source": write.fields}) + b"\n")
                rejected_count += 1
            written_count += result.written_count
            advance(result.written_count + len(result.rejected))
        if rejected_count:
            file.close()
            Path(file.name).replace(rejects_path)
    engine.request_json("POST", f"/{quote_path_segment(name)}/_refresh")
    if not rejected_count:
        return IndexingResult(written_count)
    error_message = (
        f"the engine rejected {rejected_count:,} of {document_count:,} documents "
        f"(saved in {rejects_path}). {first_rejection}"
    )
    return IndexingResult(written_count, rejected_count, error_message)

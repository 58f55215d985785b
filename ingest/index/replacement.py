"""The new index of a `--replace` build. `ingest.publishing` moves the alias to it afterwards.

The build metadata of the new index records the indices that it replaces, with their content checksums. Its
name is saved in the model store before it is created, so that the next build can delete it after a crash.
"""

from contextlib import closing

from expander.engine.bulk import DocumentUpdate, upsert_documents
from expander.engine.client import Engine, quote_path_segment
from expander.engine.indices import Index, count_documents, fetch_content_checksum, fetch_indices
from expander.engine.scroll import scroll_documents
from expander.errors import ExpanderError
from expander.model.store import Shelf, write_atomically
from ingest.index.checksums import REPLACED_CHECKSUM, delete_unchanged_index, record_checksum
from ingest.index.definition import (
    PIPELINE_SETTINGS,
    IndexDefinition,
    build_hidden_definition,
    copy_definition,
    create_index,
)
from ingest.index.generations import (
    generate_index_name,
    get_backup_name,
    get_filling_alias,
    is_filling,
    is_in_use,
)
from ingest.progress import Progress

# The largest relative decrease of the document count that is accepted without --force.
MAX_DOCUMENT_LOSS_RATIO = 0.2
_BACKUP_PAGE_SIZE = 500


class Replacement:
    """A new index, named `index`, that replaces `live_indices`. Requires `Shelf.lock_for_build()`."""

    def __init__(self, engine: Engine, model_store: Shelf, live_indices: list[Index]) -> None:
        self._engine, self._model_store, self._name = engine, model_store, model_store.index
        self._live_indices = live_indices
        for index in live_indices:
            _check_replaceable(self._name, index)
        self._checksums = {index.name: fetch_content_checksum(engine, index.name) for index in live_indices}
        self.index = generate_index_name(self._name)

    def create_index(self, definition: IndexDefinition, language: str) -> None:
        write_atomically(self._model_store.replacing_path, self.index.encode())
        build_metadata = {"name": self._name, "language": language, "replaces": self._checksums}
        create_index(
            self._engine, self.index, build_hidden_definition(self.index, definition), build_metadata
        )

    def check_document_count(self) -> None:
        old_count = sum(count_documents(self._engine, index.name) for index in self._live_indices)
        new_count = count_documents(self._engine, self.index)
        if old_count - new_count > old_count * MAX_DOCUMENT_LOSS_RATIO:
            raise ExpanderError(
                f"{self._name!r} was not replaced: it would shrink from {old_count:,} documents to "
                f"{new_count:,}, by more than {MAX_DOCUMENT_LOSS_RATIO:.0%}. Use --force if that is intended"
            )

    def create_backup(self, progress: Progress) -> None:
        """Copy the live index if it has the name that the alias needs, because an index cannot be renamed.

        `_clone` is not used: it requires a write block on the index, and some managed services lack it.
        """
        if [index.name for index in self._live_indices] != [self._name]:
            return
        engine, original, backup_name = self._engine, self._live_indices[0], get_backup_name(self.index)
        definition = copy_definition(original)
        settings = definition["settings"]
        pipeline_settings = {name: settings.pop(name) for name in PIPELINE_SETTINGS if name in settings}
        definition = build_hidden_definition(backup_name, definition)
        create_index(engine, backup_name, definition, original.build_metadata)
        max_result_window = int(original.settings.get("index.max_result_window", _BACKUP_PAGE_SIZE))
        page_size = min(_BACKUP_PAGE_SIZE, max_result_window)
        pages = scroll_documents(engine, self._name, {}, slices=1, size=page_size)
        with (
            closing(pages),
            progress.track_stage("Backing up the original", count_documents(engine, self._name)) as advance,
        ):
            writes = (
                DocumentUpdate(hit["_id"], hit.get("_source", {}), hit["_id"], hit.get("_routing"))
                for page in pages
                for hit in page
            )
            for result in upsert_documents(engine, get_filling_alias(backup_name), writes, is_alias=True):
                for write, reason in result.rejected:
                    raise ExpanderError(
                        f"{self._name!r} was not replaced: cannot copy document {write.id!r}: {reason}"
                    )
                advance(result.written_count)
        if pipeline_settings:  # Set after the copy, so that the pipelines do not process a document twice.
            engine.request_json("PUT", f"/{quote_path_segment(backup_name)}/_settings", pipeline_settings)
        record_checksum(engine, backup_name, REPLACED_CHECKSUM)

    def has_alias_conflict(self, engine: Engine) -> bool:
        """Return whether another build or a rollback has moved the alias since this build started."""
        live_names = {index.name for index in fetch_indices(engine, self._name)}
        return live_names not in (self._checksums.keys(), {self.index})


def delete_unused_indices(engine: Engine, model_store: Shelf, progress: Progress) -> None:
    """Delete the new index and the backup of the last replacement in `model_store`, unless they went live."""
    marker_path = model_store.replacing_path
    if marker_path.exists():
        index_name = marker_path.read_text()
        for name in (index_name, get_backup_name(index_name)):
            for index in fetch_indices(engine, name):
                if is_filling(index) and not is_in_use(index):
                    delete_unchanged_index(engine, index, progress)
        marker_path.unlink()


def _check_replaceable(name: str, index: Index) -> None:
    if index.build_metadata.get("name") != name:
        raise ExpanderError(
            f"--replace cannot replace {index.name!r}, which `expander build --index {name}` "
            "did not create: omit --replace, or use another --index"
        )
    if index.name == name and index.aliases:
        raise ExpanderError(
            f"--replace converts the index {name!r} to an alias, which would drop the aliases "
            f"of that index ({', '.join(index.aliases)}): remove them first"
        )
    if index.name == name and not index.has_complete_source:
        raise ExpanderError(f"--replace cannot back up {name!r}, which excludes fields from _source")

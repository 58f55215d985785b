"""The build entry point: index the input files if there are any, learn a model, and publish or stage it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from expander.engine import client
from expander.engine.client import Engine, EngineError
from expander.engine.indices import Index, fetch_indices
from expander.errors import ExpanderError
from expander.model.schema import Metadata
from expander.model.store import DISK_FULL_ERRNOS, Shelf
from expander.readers.source import Dialect
from ingest.index.indexing import IndexingResult, get_default_rejects_path
from ingest.index.replacement import Replacement, delete_unused_indices
from ingest.job import BuildJob
from ingest.progress import Progress
from ingest.publishing import SHORT_RETRY_COUNT, AliasConflictError, publish_model, recover_pending_change
from ingest.settings import Settings, save_settings
from ingest.workers import connect_cluster_workers


@dataclass(frozen=True, slots=True)
class BuildResult:
    version: str
    # The fields of the model's `Metadata`, such as "documents", "terms", "too_small" and "settings".
    facts: Mapping[str, Any]
    indexed: IndexingResult


def build(
    engine: Engine,
    shelf: Shelf,
    files: Sequence[Path | str] = (),
    *,
    replace: bool = False,
    stage: bool = False,
    force: bool = False,
    new_mapping: bool = False,
    dialect: Dialect | None = None,
    rejects: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> BuildResult:
    """Index `files`, if any, into `shelf.index`, and build a model from that index.

    The keywords correspond to the options of `expander build`. `settings` takes the fields of `Settings`.
    Without `replace`, rejected documents raise no error: check `indexed.rejected` in the result.
    """
    name = shelf.index
    if replace and not files:
        raise ExpanderError("--replace requires input files for the new index")
    if new_mapping and not replace:
        raise ExpanderError("--new-mapping requires --replace")
    if not name or name == "_all" or (files and any(character in name for character in "*,")):
        raise ExpanderError(f"--index must name one index or alias, not {name!r}")
    engine, progress = engine.copy_with_retries(client.RETRY_DELAYS), progress or Progress()
    rejects_path = rejects or get_default_rejects_path(shelf)
    with _translate_disk_full_error(shelf), shelf.lock_for_build() as scratch_directory, ExitStack() as stack:
        shelf.read_state()  # Fail on a damaged state.json before anything is written.
        recover_pending_change(engine, shelf)
        shelf.discard_staged_version()  # If this build fails, `promote` must not publish an older model.
        delete_unused_indices(engine, shelf, progress)
        live_indices = fetch_indices(engine, name)
        if stage and files and not replace:
            if live_indices:
                raise ExpanderError(
                    f"--stage cannot add documents to {name!r}, because they would be live before `promote`. "
                    "Add --replace if the files have every document. Otherwise omit --stage, or the files"
                )
            replace = True  # The first index is hidden until `promote`.
        job = BuildJob(engine, shelf, scratch_directory, Settings(**settings), dialect or Dialect(), progress)
        cluster = stack.enter_context(connect_cluster_workers(scheduler)) if scheduler else None
        replacement = (
            stack.enter_context(_start_replacement(engine, shelf, live_indices, progress))
            if replace
            else None
        )
        indexed = IndexingResult()
        if replacement:
            indexed = job.fill_replacement(
                files, live_indices, replacement, rejects_path, new_mapping=new_mapping
            )
            if not force:
                if indexed.rejected:
                    hint = "see --force, or --new-mapping to change the type of a field"
                    raise ExpanderError(f"{name!r} was not replaced ({hint}): {indexed.error_message}")
                replacement.check_document_count()
        elif files:
            indexed = job.add_files(files, live_indices, rejects_path)
        try:
            model_directory = job.learn_model(replacement.index if replacement else name, workers, cluster)
        except ExpanderError as error:
            if indexed.rejected:
                raise ExpanderError(f"{indexed.error_message}. Learning then failed: {error}") from error
            raise
        if replacement:
            replacement.create_backup(progress)
        if stage:
            if not shelf.settings_path.exists():  # Otherwise a rebuild without options would drop --filter.
                save_settings(shelf, job.settings)
            version = shelf.stage_model(model_directory)
        else:
            version = publish_model(engine, shelf, model_directory, force=force, progress=progress)
        if files:
            shelf.unfinished_path.unlink(missing_ok=True)
        metadata = shelf.load_model(version, verify=False).metadata
        _report_result(f"{'Staged' if stage else 'Published'} {name}@{version}", metadata, progress)
        return BuildResult(version, asdict(metadata), indexed)


@contextmanager
def _start_replacement(
    engine: Engine, model_store: Shelf, live_indices: list[Index], progress: Progress
) -> Iterator[Replacement]:
    """Yield a `Replacement`. On exit, delete its indices unless they are live, staged or pending."""
    replacement = Replacement(engine, model_store, live_indices)
    cleanup_engine = engine.copy_with_retries(engine.retry_delays[:SHORT_RETRY_COUNT])
    try:
        yield replacement
    except ExpanderError as error:
        # A concurrent build that moves the alias first deletes this build's index, which can cause any error.
        with suppress(EngineError):
            if replacement.has_alias_conflict(cleanup_engine):
                raise AliasConflictError(model_store.index) from error
        raise
    finally:
        # With a pending change or a staged model, the alias can still move to the new index.
        if not (model_store.change_path.exists() or model_store.read_state().staged):
            with suppress(EngineError):  # The next build retries the deletion.
                delete_unused_indices(cleanup_engine, model_store, progress)


@contextmanager
def _translate_disk_full_error(model_store: Shelf) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL_ERRNOS:
            raise
        path = error.filename or model_store.path.parent
        raise ExpanderError(f"the disk is full: cannot write to {path} ({error.strerror})") from error


def _report_result(heading: str, metadata: Metadata, progress: Progress) -> None:
    progress.report(
        f"{heading}: {metadata.terms:,} terms, "
        f"from {metadata.words:,} words in {metadata.documents:,} documents."
    )
    if metadata.too_small:
        progress.report(
            "Warning: the corpus is too small for reliable statistics, so few searches will be expanded. "
            "Add documents, pass --background text on the same subject, or import rules."
        )

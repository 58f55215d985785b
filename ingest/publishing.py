"""Publishing, promoting and rolling back a model together with its index.

The engine and the model store cannot be updated in one transaction. Each change is therefore first written to
change.json, and the alias move is its commit point: after an interruption, `recover_pending_change` completes
the change if the alias has moved, and discards it otherwise.

Builds on different hosts share only the engine, and take no lock there, because a crashed build could not
release it. The first build to move the alias wins. The engine rejects the move of any that started earlier.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from expander.engine.client import Engine, EngineError
from expander.engine.indices import Index, fetch_indices, fetch_write_count
from expander.errors import ExpanderError, ModelError
from expander.model.schema import Metadata
from expander.model.serialization import load_model
from expander.model.store import Shelf, write_atomically
from ingest.index.checksums import (
    FILLED_CHECKSUM,
    REPLACED_CHECKSUM,
    clear_checksum,
    delete_unchanged_index,
    has_new_writes,
    record_checksum,
)
from ingest.index.generations import (
    allow_writes,
    block_writes,
    get_backup_name,
    is_filling,
    is_in_use,
    list_generations,
    move_alias,
    sync_index_states,
)
from ingest.progress import Progress
from ingest.settings import Settings, prepare_settings, save_settings

# The retry limit for cleanup after a failure and for rollbacks, which must not block an operator for long.
SHORT_RETRY_COUNT = 4


class AliasConflictError(ExpanderError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"model not published: another build or a rollback has moved the alias {name!r} "
            "since this build started"
        )


@dataclass(frozen=True, slots=True)
class _Change:
    """The content of change.json. The field names are persisted."""

    # The model versions after the change, with the serving version first.
    versions: list[str]
    # None for a rollback, which does not change the stored settings.
    settings: Settings | None = None
    # The new target of the alias, or None if the alias does not move.
    index: str | None = None
    # The indices that are write-blocked for the move.
    blocked: list[str] = field(default_factory=list)


def publish_model(
    engine: Engine, model_store: Shelf, model_directory: Path, *, force: bool, progress: Progress
) -> str:
    """Publish the model in `model_directory`, move the alias if it has a new index, and return its version.

    Writes to the live index during the build raise `ExpanderError`, or only cause a warning with `force`.
    """
    name, metadata = model_store.index, load_model(model_directory, verify=False).metadata
    settings = Settings(**metadata.settings)
    with model_store.lock_versions():
        _recover_change(engine, model_store)
        live_indices = fetch_indices(engine, name) if metadata.concrete_index else []
        live_names = [index.name for index in live_indices]
        if not metadata.concrete_index or live_names == [metadata.concrete_index]:
            change = _Change(model_store.add_version(model_directory), settings)
            return _apply_change(engine, model_store, change)
        new_index = next(filter(is_filling, fetch_indices(engine, metadata.concrete_index)), None)
        if new_index is None or new_index.build_metadata["replaces"].keys() != set(live_names):
            raise AliasConflictError(name)
        # After the alias moves, a concurrent build that is filling one of these can no longer publish it.
        existing_names = {index.name for index in list_generations(engine, name)}
        prunable_names = existing_names - {*live_names, get_backup_name(new_index.name)}
        writable_names = [index.name for index in live_indices if not index.is_write_blocked]

        def has_lost_writes() -> bool:
            checksums = new_index.build_metadata["replaces"]
            return any(has_new_writes(engine, live_name, [checksums[live_name]]) for live_name in live_names)

        def switch_alias() -> None:
            reason = f"documents were written to {name!r} during the build, but not to the new index"
            if _check_and_block_writes(engine, writable_names, has_lost_writes, force=force):
                if not force:
                    raise ExpanderError(f"{name!r} was not replaced: {reason}. Build again, or use --force")
                progress.report(f"Warning: {reason}.")
            for live_name in set(live_names) - {name}:
                record_checksum(engine, live_name, REPLACED_CHECKSUM)
            move_alias(engine, name, live_indices, new_index)

        change = _Change(model_store.add_version(model_directory), settings, new_index.name, writable_names)
        prune_indices = partial(_prune_indices, engine, model_store, prunable_names, progress)
        return _apply_change(engine, model_store, change, switch_alias, prune_indices)


def promote_staged_model(engine: Engine, model_store: Shelf, *, force: bool, progress: Progress) -> str:
    """Publish the staged model and return its version."""
    if not model_store.path.exists():
        model_store.get_staged_version()  # Raise before locking creates a directory for a mistyped name.
    with model_store.lock_for_build():  # A running build would supersede the staged model.
        with model_store.lock_versions():
            recovered_change = _recover_change(engine, model_store)
        if recovered_change and recovered_change.settings and not model_store.read_state().staged:
            return model_store.get_current_version()  # Recovery completed an interrupted promotion.
        model_directory = model_store.get_version_path(model_store.get_staged_version())
        try:
            load_model(model_directory)
        except ModelError as error:
            raise ExpanderError(
                f"the staged model in {model_directory} cannot be read ({error.__cause__ or error}), "
                "so nothing was promoted: build again with --stage"
            ) from error
        return publish_model(engine, model_store, model_directory, force=force, progress=progress)


def roll_back(
    engine: Engine, model_store: Shelf, *, force: bool = False, progress: Progress | None = None
) -> None:
    """Restore the previous model. `engine` is used only if that model was built from a different index.

    Writes to the live index since it was filled raise `ExpanderError`, or only cause a warning with `force`.
    """
    name = model_store.index
    model_store.get_current_version()  # Raises if there is no model.
    with model_store.lock_versions():
        if (recovered_change := _recover_change(engine, model_store)) and recovered_change.settings is None:
            return  # Recovery completed an interrupted rollback.
        serving_version, *earlier_versions = model_store.read_state().versions
        if not earlier_versions:
            raise ExpanderError(f"index {name!r} has no earlier model to roll back to")
        target_name = model_store.map_model(earlier_versions[0]).metadata.concrete_index
        serving_metadata = _read_metadata(model_store, serving_version)
        serving_name = serving_metadata.concrete_index
        if target_name in (None, serving_name):
            model_store.set_versions(earlier_versions)
            return
        live_indices, target_index = fetch_indices(engine, name), _find_index(engine, name, target_name)
        if target_index is None:
            raise ExpanderError(f"cannot point {name!r} at the index {target_name!r}, which no longer exists")
        live_names = [index.name for index in live_indices]
        if live_names == [target_index.name]:
            model_store.set_versions(earlier_versions)
            return
        if name in live_names or (
            serving_name and live_names and live_names != _find_index_names(engine, name, serving_name)
        ):
            raise ExpanderError(
                f"{name!r} now resolves to {', '.join(live_names)}, which the serving model was not built "
                f"from: roll back on the host that built that index, or first run "
                f"`expander build --index {name}` here"
            )
        owned_indices = [index for index in live_indices if index.build_metadata.get("name") == name]
        writable_names = [index.name for index in owned_indices if not index.is_write_blocked]

        def has_lost_writes() -> bool:
            return any(_has_writes_since_fill(engine, index, serving_metadata) for index in live_indices)

        def switch_alias() -> None:
            loses_writes = _check_and_block_writes(engine, writable_names, has_lost_writes, force=force)
            if loses_writes:
                reason = f"{', '.join(live_names)} has writes that the previous index lacks"
                if not force:
                    raise ExpanderError(
                        f"{name!r} was not rolled back: {reason}. `expander mode off` stops expansion and "
                        "keeps them live. --force switches anyway, and retains the index that has them"
                    )
                (progress or Progress()).report(f"Warning: {reason}. Builds will not delete it.")
            for index in owned_indices:
                update_checksum = clear_checksum if loses_writes else record_checksum
                update_checksum(engine, index.name, REPLACED_CHECKSUM)
            allow_writes(engine, target_index.name)
            move_alias(engine, name, live_indices, target_index)

        change = _Change(earlier_versions, index=target_index.name, blocked=writable_names)
        _apply_change(engine, model_store, change, switch_alias)


def recover_pending_change(engine: Engine, model_store: Shelf) -> None:
    """Complete or discard the change that an interrupted command left in change.json, if any."""
    with model_store.lock_versions():
        _recover_change(engine, model_store)


def _check_and_block_writes(
    engine: Engine, index_names: list[str], has_lost_writes: Callable[[], bool], *, force: bool
) -> bool:
    """Block writes to `index_names`, and return `has_lost_writes()`.

    Without `force` it is also called first, so that a refused switch does not interrupt writes.
    """
    if not force and has_lost_writes():
        return True
    for index_name in index_names:
        block_writes(engine, index_name)
    return has_lost_writes()


def _has_writes_since_fill(engine: Engine, index: Index, metadata: Metadata) -> bool:
    """Return whether `index` has changed since a build filled it, or may have. `metadata` is its model's."""
    if FILLED_CHECKSUM in index.build_metadata:
        return has_new_writes(engine, index.name, [index.build_metadata[FILLED_CHECKSUM]])
    return metadata.index_writes is None or fetch_write_count(engine, index.name) != metadata.index_writes


def _apply_change(
    engine: Engine,
    model_store: Shelf,
    change: _Change,
    switch_alias: Callable[[], None] = lambda: None,
    clean_up: Callable[[], None] = lambda: None,
) -> str:
    """Apply `change`, and return the serving version.

    Every file is written before `switch_alias` is called, so only renames follow the alias move. change.json
    is deleted last, so that repeating a command that was killed at any step recovers it.
    """
    with ExitStack() as stack:
        stack.enter_context(model_store.prepare_versions(change.versions))
        if change.settings:
            stack.enter_context(prepare_settings(model_store, change.settings))
        _commit_change(engine, model_store, change, switch_alias)
    clean_up()
    model_store.change_path.unlink(missing_ok=True)
    return change.versions[0]


def _commit_change(
    engine: Engine, model_store: Shelf, change: _Change, switch_alias: Callable[[], None]
) -> None:
    """Write `change` to change.json, call `switch_alias`, and finalize."""
    try:
        write_atomically(model_store.change_path, msgspec.json.encode(change))
        switch_alias()
    except BaseException as error:
        try:
            recovery_engine = engine.copy_with_retries(engine.retry_delays[:SHORT_RETRY_COUNT])
            recovered_change = _recover_change(recovery_engine, model_store)
        except EngineError as recovery_error:
            raise ExpanderError(
                f"the alias switch of {model_store.index!r} is unfinished ({recovery_error}): "
                "run this command again"
            ) from error
        # If the alias did move, an `EngineError` only means that the response was lost.
        if not (recovered_change and isinstance(error, EngineError)):
            raise
    else:
        _finalize_change(engine, model_store, change, is_committed=True)


def _recover_change(engine: Engine, model_store: Shelf) -> _Change | None:
    """Finalize the pending change, and return it if it was committed. Requires `lock_versions`."""
    if not model_store.change_path.exists():
        return None
    change = msgspec.json.decode(model_store.change_path.read_bytes(), type=_Change)
    is_committed = True
    if change.index:
        with suppress(EngineError):
            allow_writes(engine, change.index)  # The engine queues this behind an alias move in flight.
        is_committed = [index.name for index in fetch_indices(engine, model_store.index)] == [change.index]
    _finalize_change(engine, model_store, change, is_committed=is_committed)
    model_store.change_path.unlink()
    return change if is_committed else None


def _finalize_change(engine: Engine, model_store: Shelf, change: _Change, *, is_committed: bool) -> None:
    model_store.set_versions(change.versions if is_committed else model_store.read_state().versions)
    if is_committed and change.settings:
        save_settings(model_store, change.settings)
    if change.index:
        sync_index_states(engine, model_store.index, [change.index, *change.blocked])


def _prune_indices(engine: Engine, model_store: Shelf, candidate_names: set[str], progress: Progress) -> None:
    """Delete the indices in `candidate_names` with no alias, no retained model version and no new writes."""
    referenced_names: set[str] = set()
    for version in model_store.read_state().versions:
        if concrete_index := _read_metadata(model_store, version).concrete_index:
            referenced_names.update(_find_index_names(engine, model_store.index, concrete_index))
    generations = list_generations(engine, model_store.index)
    for index in generations:
        if index.name in candidate_names - referenced_names and not is_in_use(index):
            try:
                delete_unchanged_index(engine, index, progress, generations)
            except EngineError as error:  # The switch is complete, and the next one retries the deletion.
                progress.report(f"Warning: cannot delete the unused index {index.name!r}: {error}")


def _read_metadata(model_store: Shelf, version: str) -> Metadata:
    try:
        return model_store.map_model(version, verify=False).metadata
    except ModelError:  # A damaged model can be the reason for the rollback.
        return Metadata()


def _find_index(engine: Engine, name: str, concrete_index: str) -> Index | None:
    """Return the index `concrete_index`, or its backup if the alias `name` has since replaced it."""
    indices = fetch_indices(engine, concrete_index)
    if concrete_index == name and [index.name for index in indices] != [name]:
        indices = fetch_indices(engine, get_backup_name(name))
    return next(iter(indices), None)


def _find_index_names(engine: Engine, name: str, concrete_index: str) -> list[str]:
    index = _find_index(engine, name, concrete_index)
    return [index.name] if index else []

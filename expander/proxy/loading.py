"""Load the model of one index for the proxy. If a new model or rules file is unreadable, keep the old one."""

from dataclasses import dataclass, replace
from pathlib import Path
from threading import Semaphore

from filelock import FileLock

from expander.errors import ExpanderError, ModelError
from expander.expand.planner import Planner
from expander.model.bundle import load_bundle, load_private_copy, write_bundle
from expander.model.schema import Model
from expander.model.store import Shelf, State
from expander.proxy.index_resolver import is_public
from expander.proxy.settings import Settings
from expander.search.rewriter import Rewriter
from expander.search.snapshot import ModelSnapshot


@dataclass(frozen=True, slots=True)
class LoadedModel:
    """The serving state of one index. A request uses one instance throughout, so reloads are atomic."""

    state: State
    # Both are None if no model could be loaded.
    snapshot: ModelSnapshot | None = None
    rewriter: Rewriter | None = None
    public: bool = False
    # Why the newest model or rules could not be loaded.
    error: str | None = None

    @property
    def index(self) -> str:
        return self.state.index

    @property
    def planner(self) -> Planner | None:
        return self.snapshot.planner if self.snapshot else None

    @property
    def index_names(self) -> tuple[str, ...]:
        """The names that the model was built for, and the concrete indices that they resolved to."""
        return (*self.index.split(","), *(self.planner.model.mapping.indices if self.planner else ()))

    @property
    def model_name(self) -> str | None:
        return self.planner.name if self.planner else None

    @property
    def built_at(self) -> float | None:
        return self.planner.model.metadata.built_at if self.planner else None


def load_index_model(
    model_store: Shelf, previous: LoadedModel | None, settings: Settings, copy_semaphore: Semaphore
) -> LoadedModel:
    """Load the newest readable model and the rules, reusing the unchanged parts of `previous`.

    `copy_semaphore` limits concurrent model copies. A change of rules or settings needs no copy.
    """
    state = model_store.read_state()
    snapshot = previous.snapshot if previous else None
    model, errors = _load_newest_readable_model(
        model_store, state, snapshot.planner.model if snapshot else None, settings.copies, copy_semaphore
    )
    if model is not None:
        try:
            previous_rules = snapshot.planner.rules if snapshot else None
            snapshot = ModelSnapshot.open(model_store, model, previous=snapshot)
            snapshot.planner.rules.build_indices(model, previous_rules)
        except (ExpanderError, OSError) as error:
            errors.append(str(error))
    first_error = errors[0] if errors else None
    if model is None or snapshot is None:
        return LoadedModel(state, public=is_public(model_store.index, (), settings.public), error=first_error)
    # New settings apply even if the previous snapshot is retained.
    snapshot = replace(snapshot, state=state)
    public = is_public(model_store.index, snapshot.planner.model.mapping.indices, settings.public)
    rewriter = Rewriter.from_snapshot(snapshot, public=public, max_clauses=settings.max_clauses)
    return LoadedModel(state, snapshot, rewriter, public, first_error)


def _load_newest_readable_model(
    model_store: Shelf,
    state: State,
    serving_model: Model | None,
    copies_directory: Path | None,
    copy_semaphore: Semaphore,
) -> tuple[Model | None, list[str]]:
    """Return the model to serve, and the error messages of the newer versions that failed to load."""
    errors: list[str] = []
    for version in state.versions:
        if serving_model and serving_model.version == version:
            return serving_model, errors
        try:
            # Always map a copy: reading a mapped file that `cp` has truncated kills the process.
            with copy_semaphore:
                if copies_directory:
                    return _load_shared_copy(model_store, version, copies_directory), errors
                return load_private_copy(model_store.get_version_path(version)), errors
        except ModelError as error:
            errors.append(str(error))
    return serving_model if errors else None, errors


def _load_shared_copy(model_store: Shelf, version: str, copies_directory: Path) -> Model:
    """Map the copy of `version` that all workers share, creating it if necessary."""
    source_directory = model_store.get_version_path(version)
    directory = copies_directory / model_store.path.name
    bundle_path, partial_path = directory / f"{version}.model", directory / "partial"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            if bundle_path.exists():
                return load_bundle(bundle_path, source_directory=source_directory)
            try:
                write_bundle(source_directory, partial_path)
                model = load_bundle(partial_path, source_directory=source_directory)
                partial_path.rename(bundle_path)
            finally:
                partial_path.unlink(missing_ok=True)
            for stale_path in set(directory.iterdir()) - {bundle_path}:
                stale_path.unlink()  # Existing memory mappings stay valid.
            return model
    except OSError as error:
        raise ModelError(f"cannot copy the model in {source_directory}: {error}") from error

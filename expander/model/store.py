"""The model store: one directory per index, which holds its model versions, rules and serving state.

Readers take no lock. Every change is a single atomic rename, so they never see a partial update.
"""

import errno
import hashlib
import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
from filelock import FileLock, Timeout

from expander import codec
from expander.errors import ExpanderError, ModelError, NoModelError
from expander.model.bundle import load_private_copy
from expander.model.schema import Model
from expander.model.serialization import load_model

MAX_RETAINED_VERSIONS = 3
MAX_STORED_QUERIES = 100_000
# A rarer query can be one person's name or address, so it must not become part of a model.
MIN_LEARNED_QUERY_COUNT = 3
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)
_STATE_FILE_NAME = "state.json"
# Not `type` statements: msgspec reads these at run time.
Mode = Literal["on", "shadow", "off"]
ExpansionLevel = Literal["none", "rules", "substitutes", "all"]


@dataclass(frozen=True, slots=True)
class State:
    """The serving state of an index. The field names are the keys of `state.json`, and must not change."""

    # The name of the index or alias.
    index: str
    # The retained model versions, newest first. The first is the one being served.
    versions: list[str] = field(default_factory=list)
    # Whether searches are expanded ("on"), expanded only for comparison ("shadow"), or unchanged ("off").
    mode: Mode = "on"
    # The percentage of searches that are expanded in mode "on". The other modes keep it, but ignore it.
    percent: float = 100
    # The request header whose value assigns a search to that percentage. If empty, the query text is used.
    percent_by: str = ""
    # If true, related terms only affect ranking, and never make a document match.
    strict: bool = False
    # The types of expansion that are added.
    add: ExpansionLevel = "all"
    # If false, typos are not corrected.
    corrections: bool = True
    # If false, no related terms are added.
    related: bool = True
    # If false, no topic terms are added.
    topic: bool = True
    # If true, a search with no hits is retried with fewer required words, unless it has `relax=false`.
    relax: bool = False
    # Overrides of the planner's default parameters, stored by `evaluate search --tune`.
    tuning: dict[str, float] = field(default_factory=dict)
    # The version that `build --stage` created, and that `promote` will publish.
    staged: str | None = None


class Shelf:
    """The model store of `index`, in a subdirectory of the models directory `models`."""

    def __init__(self, models: Path, index: str) -> None:
        self.index = index
        # Index names come from requests, so the directory name is a hash and not the name itself.
        self.path = models / hashlib.sha256(index.encode(errors="replace")).hexdigest()[:16]
        self._state_path = self.path / _STATE_FILE_NAME
        self._versions_path = self.path / "versions"
        self.rules_path = self.path / "rules.txt"
        # The rules before their last change, for `rules undo`.
        self.previous_rules_path = self.path / "rules.previous"
        # The most frequent queries of the last log that `suggest` read. Readable by the file's owner only.
        self.queries_path = self.path / "queries.json"
        # The options of the last build. They are stored outside the model, so that neither a damaged model
        # nor a rollback can lose a filter.
        self.settings_path = self.path / "settings.json"
        # Recovery records that an interrupted build leaves for the next build. See `ingest.index`.
        self.unfinished_path = self.path / "unfinished.txt"
        self.replacing_path = self.path / "replacing.txt"
        self.change_path = self.path / "change.json"
        self._scratch_path = self.path / "scratch"
        self._build_lock_path = self.path / "build.lock"
        self._edit_lock_path = self.path / "edit.lock"
        self._versions_lock_path = self.path / "switch.lock"

    def read_state(self) -> State:
        """Return the content of `state.json`, or the default state if the file does not exist."""
        return _read_state_file(self._state_path) if self._state_path.exists() else State(self.index)

    def get_change_token(self) -> tuple[object, ...]:
        """Return the inode, ctime and size of `state.json` and `rules.txt`, for change detection."""
        return _get_file_stats([self._state_path, self.rules_path])

    def get_rules_change_token(self) -> tuple[object, ...]:
        """Return the inode, ctime and size of `rules.txt`, for change detection."""
        return _get_file_stats([self.rules_path])

    def get_versions_change_token(self) -> tuple[object, ...]:
        """Return the inode, ctime and size of every model file, to detect a copy that is in progress."""
        return _get_file_stats(sorted(self._versions_path.glob("*/*")))

    def get_current_version(self) -> str:
        """Return the version being served. Raises `NoModelError` if there is none."""
        if versions := self.read_state().versions:
            return versions[0]
        raise NoModelError(
            f"no model for index {self.index!r} in {self.path.parent}: "
            f"run `expander build --index {self.index}`"
        )

    def get_staged_version(self) -> str:
        """Return the staged version. Raises `NoModelError` if there is none."""
        if staged_version := self.read_state().staged:
            return staged_version
        raise NoModelError(
            f"no staged model for index {self.index!r} in {self.path.parent}: "
            f"run `expander build --index {self.index} --stage`"
        )

    def load_model(self, version: str | None = None, *, verify: bool = True) -> Model:
        """Load `version` (default: the current one) from a private copy, and check every array's checksum.

        Without `verify`, this is `map_model` without the check.
        """
        if not verify:
            return self.map_model(version, verify=False)
        return load_private_copy(self.get_version_path(version or self.get_current_version()))

    def map_model(self, version: str | None = None, *, verify: bool = True) -> Model:
        """Memory-map the stored files of `version` (default: the current one), for a short-lived read.

        This needs no temporary file, but reading an array raises SIGBUS once its file has been truncated.
        """
        return load_model(self.get_version_path(version or self.get_current_version()), verify=verify)

    def get_version_path(self, version: str) -> Path:
        return self._versions_path / version

    @contextmanager
    def lock_for_edit(self) -> Iterator[None]:
        """Hold the lock for a read-modify-write of the state or the rules."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self._edit_lock_path):
            yield

    def update_state(self, **changes: Any) -> None:
        """Set the `State` fields named in `changes`, and write `state.json`."""
        with self.lock_for_edit():
            self._write_state(replace(self.read_state(), **changes))

    def read_query_counts(self) -> dict[str, int]:
        """Return the stored queries and their counts, in descending order of count."""
        try:
            return msgspec.json.decode(self.queries_path.read_bytes(), type=dict[str, int])
        except FileNotFoundError:
            return {}
        except (msgspec.DecodeError, PermissionError) as error:
            raise ModelError(
                f"cannot read {self.queries_path} ({error}): delete it to continue without stored queries"
            ) from error

    def read_repeated_queries(self) -> list[str]:
        """Return the stored queries with a count of at least `MIN_LEARNED_QUERY_COUNT`."""
        return [
            query for query, count in self.read_query_counts().items() if count >= MIN_LEARNED_QUERY_COUNT
        ]

    def save_query_counts(self, counts: Mapping[str, int]) -> None:
        """Replace the stored queries with the `MAX_STORED_QUERIES` most frequent in `counts`."""
        with self.lock_for_edit():
            top_counts = dict(Counter(counts).most_common(MAX_STORED_QUERIES))
            write_atomically(self.queries_path, msgspec.json.encode(top_counts), permissions=0o600)

    @contextmanager
    def lock_for_build(self) -> Iterator[Path]:
        """Hold the build lock, and yield an empty scratch directory on the store's file system.

        Raises `ExpanderError` without waiting if another build holds the lock.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        scratch_directory = self._scratch_path
        try:
            lock = FileLock(self._build_lock_path, blocking=False).acquire()
        except Timeout:
            raise ExpanderError(f"another build of {self.index!r} is running") from None
        with lock:
            shutil.rmtree(scratch_directory, ignore_errors=True)  # a killed build may have left it behind
            scratch_directory.mkdir(mode=0o700)  # private, because it will contain document text
            try:
                yield scratch_directory
            finally:
                shutil.rmtree(scratch_directory, ignore_errors=True)

    @contextmanager
    def lock_versions(self) -> Iterator[None]:
        """Hold the lock for changing the version list.

        Its holder may wait for the engine, so changes to other state, such as the mode, do not take it.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self._versions_lock_path):
            yield

    def publish_model(self, model_directory: Path) -> str:
        """Move `model_directory` into the store, make it the current model, and return its version."""
        with self.lock_versions():
            versions = self.add_version(model_directory)
            self.set_versions(versions)
        return versions[0]

    def stage_model(self, model_directory: Path) -> str:
        """Move `model_directory` into the store, make it the staged model, and return its version."""
        with self.lock_versions():
            self.update_state(staged=(version := self.add_version(model_directory)[0]))
        return version

    def discard_staged_version(self) -> None:
        with self.lock_versions():
            if self.read_state().staged:
                self.update_state(staged=None)
                self.set_versions(self.read_state().versions)

    def add_version(self, model_directory: Path) -> list[str]:
        """Move `model_directory` into the store, without changing the state.

        Returns the list to pass to `set_versions` to publish it. The first element is the new version.
        """
        version = load_model(model_directory, verify=False).version
        version_path = self.get_version_path(version)
        version_path.parent.mkdir(exist_ok=True)
        if model_directory != version_path:
            self._restrict_permissions(model_directory)
            if version_path.exists():  # the same version again: replace the old copy, which may be damaged
                shutil.rmtree(version_path)
            model_directory.rename(version_path)
        return list(dict.fromkeys([version, *self.read_state().versions]))[:MAX_RETAINED_VERSIONS]

    def set_versions(self, versions: list[str]) -> None:
        """Make `versions[0]` current, and delete every version that is neither in `versions` nor staged."""
        state = self._read_state_with_versions(versions)
        if state != self.read_state():
            self.update_state(versions=versions, staged=state.staged)
        for version_path in self._versions_path.glob("*"):
            if version_path.name not in (*versions, state.staged):
                shutil.rmtree(version_path)

    def prepare_versions(self, versions: list[str]) -> AbstractContextManager[None]:
        """Return `prepare_write` for the `state.json` that `set_versions(versions)` writes."""
        state = self._read_state_with_versions(versions)
        return prepare_write(self._state_path, codec.dumps(state, pretty=True))

    def _read_state_with_versions(self, versions: list[str]) -> State:
        state = self.read_state()
        return replace(state, versions=versions, staged=None if state.staged in versions else state.staged)

    def _restrict_permissions(self, model_directory: Path) -> None:
        """Make a model private, because it contains words of the documents and of the query log.

        The group retains its access if the store's directory is shared with it by the setgid bit.
        """
        is_shared = self.path.stat().st_mode & stat.S_ISGID
        mask = stat.S_IRWXO if is_shared else stat.S_IRWXO | stat.S_IRWXG
        for path in (*model_directory.iterdir(), model_directory):
            with suppress(PermissionError):  # On some network file systems, mount options set the modes.
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~mask)

    def _write_state(self, state: State) -> None:
        content = codec.dumps(state, pretty=True)
        try:
            write_atomically(self._state_path, content)
        except OSError as error:
            if error.errno not in DISK_FULL_ERRNOS or not self._state_path.exists():
                raise
            # `mode off` must work on a full disk, so overwrite the file within its allocated block.
            _write_and_sync(self._state_path, "r+b", content.ljust(self._state_path.stat().st_size))


def list_model_stores(models_directory: Path) -> list[Shelf]:
    """Return the stores in `models_directory`, sorted by index name."""
    model_stores = map(open_model_store, list_store_directories(models_directory))
    return sorted(model_stores, key=lambda model_store: model_store.index)


def list_store_directories(models_directory: Path) -> list[Path]:
    return [path.parent for path in models_directory.glob(f"*/{_STATE_FILE_NAME}")]


def open_model_store(store_directory: Path) -> Shelf:
    """Return the store in `store_directory`, whose `state.json` gives the index name."""
    return Shelf(store_directory.parent, _read_state_file(store_directory / _STATE_FILE_NAME).index)


def write_atomically(path: Path, content: bytes, *, permissions: int = 0o666) -> None:
    """Replace `path` so that a crash leaves the old or the new content. The caller must hold a lock."""
    prepared_path = _get_prepared_path(path)
    with suppress(FileNotFoundError):
        if prepared_path.read_bytes() == content:
            prepared_path.replace(path)
            return
    temporary_path = path.with_name(f"{path.name}.tmp")
    with _write_temporary_file(temporary_path, path, content, permissions):
        temporary_path.replace(path)


def prepare_write(path: Path, content: bytes) -> AbstractContextManager[None]:
    """Write `content` to a temporary file, so that `write_atomically(path, content)` only has to rename it.

    A change with several steps calls this first: a full disk or a file size limit then fails before any step.
    """
    return _write_temporary_file(_get_prepared_path(path), path, content, 0o666)


def _get_prepared_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.prepared")


@contextmanager
def _write_temporary_file(
    temporary_path: Path, path: Path, content: bytes, permissions: int
) -> Iterator[None]:
    """Write `content` to `temporary_path`, and delete that file on exit. A write error names `path`."""
    try:
        try:
            temporary_path.unlink(missing_ok=True)
            temporary_path.touch(permissions)
            _write_and_sync(temporary_path, "wb", content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        yield
    finally:
        temporary_path.unlink(missing_ok=True)


def _write_and_sync(path: Path, mode: str, content: bytes) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _get_file_stats(paths: list[Path]) -> tuple[object, ...]:
    results = [path.stat() for path in paths if path.exists()]
    return tuple((result.st_ino, result.st_ctime_ns, result.st_size) for result in results)


def _read_state_file(path: Path) -> State:
    try:
        return msgspec.json.decode(path.read_bytes(), type=State)
    except msgspec.DecodeError as error:
        raise ModelError(
            f"{path} is damaged ({error}). Restore it, or delete it and build again, which resets the mode"
        ) from error

"""The models that one worker serves. Background threads reload them, so no request waits for disk I/O.

One thread polls the model stores and applies mode changes directly. Each load runs in its own thread, so a
large model delays neither a mode change nor the rules of another index.
"""

import gc
import logging
import os
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakSet

from expander.errors import ModelError
from expander.expand.planner import Planner
from expander.model.store import Shelf, State, list_store_directories, open_model_store
from expander.proxy.index_resolver import IndexResolver, ModelResolutionError
from expander.proxy.loading import LoadedModel, load_index_model
from expander.proxy.logs import describe_exception, log_event
from expander.proxy.settings import Settings

POLL_INTERVAL_SECONDS = 0.25
_LOAD_RETRY_INTERVAL_SECONDS = 60
_MIN_COLLECTION_INTERVAL_SECONDS = 2
_MAX_CONCURRENT_COPIES = 2


class ModelRegistry:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # These four are keyed by the directory of the model store.
        self._model_stores: dict[Path, Shelf] = {}
        self._change_tokens: dict[Path, object] = {}
        self._loaded_models: dict[Path, LoadedModel] = {}
        self._load_threads: dict[Path, threading.Thread] = {}
        # Requests read this without a lock. It is replaced as a pair, so a resolved name always has a model.
        self._routing: tuple[IndexResolver, dict[str, LoadedModel]] = (IndexResolver({}, ()), {})
        self._lock = threading.RLock()
        self._copy_semaphore = threading.Semaphore(_MAX_CONCURRENT_COPIES)
        self._closed = threading.Event()
        self._watcher_pid: int | None = None
        self._retired_planners: WeakSet[Planner] = WeakSet()
        self._needs_collection = False
        self.refresh()

    def list_models(self) -> list[LoadedModel]:
        return list(self._routing[1].values())

    def resolve_model(self, target: str) -> LoadedModel:
        """Return the model for `target`. Raise `ModelResolutionError` unless there is exactly one."""
        resolver, models_by_index = self._routing
        return models_by_index[resolver.resolve_model(target)]

    def can_match_unknown_indices(self, target: str) -> bool:
        return self._routing[0].can_match_unknown_indices(target)

    def find_model(self, target: str) -> LoadedModel | None:
        try:
            return self.resolve_model(target)
        except ModelResolutionError:
            return None

    def start_watching(self) -> None:
        """Start polling the models directory. Call this in each process: threads do not survive a fork."""
        if self._watcher_pid != os.getpid():
            with self._lock:
                if self._watcher_pid == os.getpid():
                    return
                self._watcher_pid = os.getpid()
                self._load_threads = {
                    directory: thread for directory, thread in self._load_threads.items() if thread.is_alive()
                }
            self.refresh()
            threading.Thread(target=self._poll, name="expander-reload", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def refresh(self) -> None:
        """Block until the current content of the models directory is being served."""
        for _ in range(2):  # A load that was already running may have read an older state.
            for thread in self._scan_stores():
                thread.join()

    def _poll(self) -> None:
        next_collection_time = 0.0
        while not self._closed.wait(POLL_INTERVAL_SECONDS):
            try:
                self._scan_stores()
            except OSError as error:
                log_event("models unreadable", logging.ERROR, **describe_exception(error))
            if self._needs_collection and time.monotonic() > next_collection_time:
                self._collect_retired_models()
                next_collection_time = time.monotonic() + _MIN_COLLECTION_INTERVAL_SECONDS

    def _collect_retired_models(self) -> None:
        """Unmap replaced models with a full garbage collection, since their method caches form cycles.

        It must run even if no retired planner is alive: an automatic collection can free a planner and
        leave its model, which is in an older generation. It is repeated while a request holds a planner.
        """
        with self._lock:
            self._needs_collection = False
        gc.collect()
        with self._lock:
            self._needs_collection |= bool(self._retired_planners)

    def _scan_stores(self) -> list[threading.Thread]:
        """Start a load for each model store that has changed, and return all running load threads."""
        directories = list_store_directories(self._settings.models)
        with self._lock:
            for directory in self._loaded_models.keys() - set(directories) - self._load_threads.keys():
                self._retire_planner(self._loaded_models.pop(directory).planner)
                self._change_tokens.pop(directory, None)
                self._rebuild_routing()
            for directory in sorted(directories):
                try:
                    self._check_store(directory)
                except Exception as error:  # One damaged store must not affect the others.
                    self._install_model(directory, self._build_failed_model(directory, error))
            return list(self._load_threads.values())

    def _check_store(self, directory: Path) -> None:
        previous = self._loaded_models.get(directory)
        model_store = self._model_stores.get(directory) or open_model_store(directory)
        self._model_stores[directory] = model_store
        change_token: object = model_store.get_change_token()
        if previous and previous.error:  # Retry: the model may have been incomplete, or the disk full.
            retry_period = time.monotonic() // _LOAD_RETRY_INTERVAL_SECONDS
            change_token = (change_token, model_store.get_versions_change_token(), retry_period)
        if change_token == self._change_tokens.get(directory):
            return
        if previous:
            self._install_model(directory, _apply_current_mode(previous, model_store))
        if directory not in self._load_threads:
            self._change_tokens[directory] = change_token
            thread = threading.Thread(
                target=self._load_store, args=(directory, model_store), name="expander-load", daemon=True
            )
            thread.start()
            self._load_threads[directory] = thread

    def _load_store(self, directory: Path, model_store: Shelf) -> None:
        try:
            loaded_model = load_index_model(
                model_store, self._loaded_models.get(directory), self._settings, self._copy_semaphore
            )
        except Exception as error:
            loaded_model = self._build_failed_model(directory, error)
        with self._lock:
            del self._load_threads[directory]
            self._install_model(directory, _apply_current_mode(loaded_model, model_store))

    def _build_failed_model(self, directory: Path, error: Exception) -> LoadedModel:
        previous = self._loaded_models.get(directory) or LoadedModel(State(directory.name))
        return replace(previous, error=str(error))

    def _install_model(self, directory: Path, loaded_model: LoadedModel) -> None:
        previous = self._loaded_models.get(directory)
        if loaded_model == previous:
            return
        self._loaded_models[directory] = loaded_model
        self._rebuild_routing()
        if previous and previous.planner != loaded_model.planner:
            self._retire_planner(previous.planner)
        index, model_name, state = loaded_model.index, loaded_model.model_name, loaded_model.state
        if not loaded_model.error:
            log_event("loaded", index=index, model=model_name, mode=state.mode, percent=state.percent)
        elif not (previous and previous.error == loaded_model.error):
            log_event(
                "load failed", logging.ERROR, index=index, serving=model_name, reason=loaded_model.error
            )

    def _retire_planner(self, planner: Planner | None) -> None:
        if planner:
            self._retired_planners.add(planner)
            self._needs_collection = True

    def _rebuild_routing(self) -> None:
        models_by_index = {loaded_model.index: loaded_model for loaded_model in self._loaded_models.values()}
        alternative_names = {}
        for index, loaded_model in models_by_index.items():
            mapping = loaded_model.planner.model.mapping if loaded_model.planner else None
            alternative_names[index] = (*mapping.indices, *mapping.aliases) if mapping else ()
        self._routing = (IndexResolver(alternative_names, self._settings.aliases), models_by_index)


def _apply_current_mode(loaded_model: LoadedModel, model_store: Shelf) -> LoadedModel:
    """Return `loaded_model` with the mode and rollout percentage that `model_store` has now."""
    with suppress(ModelError, OSError):  # `load_index_model` reports an unreadable state.
        if (state := model_store.read_state()).versions:
            updated_state = replace(loaded_model.state, mode=state.mode, percent=state.percent)
            return replace(loaded_model, state=updated_state)
    return loaded_model

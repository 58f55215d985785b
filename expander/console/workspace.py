"""The models that the console displays. Each is reopened when its model store changes."""

import threading
from functools import cached_property
from pathlib import Path

from expander.engine.client import Engine
from expander.engine.search_template import SearchTemplate
from expander.errors import NoModelError
from expander.model.store import Shelf, list_model_stores
from expander.search.rewriter import Rewriter
from expander.search.snapshot import ModelSnapshot


class ModelHandle(ModelSnapshot):
    """A serving or staged model, opened for an operator who may read every document."""

    @cached_property
    def rewriter(self) -> Rewriter:
        return Rewriter.from_snapshot(self, public=True)

    @property
    def is_staged(self) -> bool:
        return self.planner.model.version not in self.state.versions[:1]

    @property
    def index(self) -> str:
        """The index to search. After a staged `--replace`, the alias does not point to it yet."""
        return (self.is_staged and self.planner.model.metadata.concrete_index) or self.model_store.index


class Workspace:
    def __init__(
        self, engine: Engine, models: Path, index: str | None = None, template: SearchTemplate | None = None
    ) -> None:
        """`models` is the models directory. If `index` is set, the console is restricted to that index."""
        self.engine = engine
        self.template = template
        self._models_directory = models
        self._only_index = index
        # (index, staged) -> (change token of the model store, handle)
        self._cache: dict[tuple[str, bool], tuple[object, ModelHandle]] = {}
        self._lock = threading.Lock()

    def list_indices(self) -> list[str]:
        """Return the indices that have a serving or a staged model."""
        model_stores = (
            [Shelf(self._models_directory, self._only_index)]
            if self._only_index
            else list_model_stores(self._models_directory)
        )
        return [
            store.index for store in model_stores if (state := store.read_state()).versions or state.staged
        ]

    def open_model(self, index: str, *, staged: bool = False) -> ModelHandle:
        """Open the serving model of `index`, or the staged one if `staged` is set or no model serves."""
        if self._only_index not in (None, index):
            raise NoModelError(f"cannot open {index!r}: this console is restricted to {self._only_index!r}")
        model_store = Shelf(self._models_directory, index)
        with self._lock:
            change_token = model_store.get_change_token()
            previous_token, previous = self._cache.get((index, staged), (None, None))
            if previous and previous_token == change_token:
                return previous
            state = model_store.read_state()
            is_staged = staged or (state.staged and not state.versions)
            version = model_store.get_staged_version() if is_staged else model_store.get_current_version()
            if previous and previous.planner.model.version == version:
                model = previous.planner.model
            else:
                model = model_store.load_model(version)
            handle = ModelHandle.open(model_store, model, previous=previous)
            self._cache[index, staged] = change_token, handle
            return handle

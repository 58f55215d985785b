"""Store chunks on disk between passes, and stream them through an executor with bounded memory."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path


class SpillFiles[T]:
    """An append-only list of pickle files. They are private to one build and never part of a model."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700)
        self._directory = directory
        self._length = 0

    def get_sibling_path(self, name: str) -> Path:
        """Return a path next to this directory, for other spill files of the same build."""
        return self._directory.with_name(name)

    def append(self, item: T) -> None:
        (self._directory / str(self._length)).write_bytes(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        self._length += 1

    def __iter__(self) -> Iterator[T]:
        for index in range(self._length):
            yield pickle.loads((self._directory / str(index)).read_bytes())


@dataclass(frozen=True, slots=True)
class TaskPool:
    # None runs tasks in the calling thread.
    executor: Executor | None
    worker_count: int

    def map[T, R](self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield `task(item)` in order, with at most `worker_count + 2` of `items` pending."""
        if self.executor is None:
            yield from map(task, items)
            return
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(self.executor.submit(task, item))
            if len(pending) > self.worker_count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

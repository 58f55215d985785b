"""Progress reporting for builds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """A reporter that discards all output. The command line overrides both methods."""

    def report(self, message: str) -> None:
        pass

    @contextmanager
    def track_stage(
        self, label: str, total: int | None = None, unit: str = "documents"
    ) -> Iterator[Callable[[int], None]]:
        """Yield a callback that takes the number of items processed since its previous call."""
        yield lambda _: None
